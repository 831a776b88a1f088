import { Checkbox, Code, PasswordInput, Stack, Text, Title } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useSessionStorage } from "@mantine/hooks";
import { QueryClient, QueryClientProvider, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { AssayError } from "../../client/index.ts";
import { ErrorMessage } from "../ui/errors.tsx";
import { Form } from "../ui/form.tsx";
import { Brand } from "../ui/layout.tsx";
import { Spinner } from "../ui/loaded.tsx";
import { clientFor, type Scope, SessionContext, signIn, storedKey, useStored, wasKeyRevoked } from "./session.ts";

const KEY_CHECK_MS = 10_000;
const REVOKED = new AssayError("This API key is unknown or revoked, so you were signed out.");

/** Shows its children to the holder of a valid key, and the sign-in form to everyone else. */
export function SignedIn({ children }: { children: ReactNode }) {
  const key = useStored(storedKey);
  return (
    <CacheProvider key={key}>
      {key ? (
        <SessionProvider apiKey={key}>{children}</SessionProvider>
      ) : (
        <SignIn refusal={wasKeyRevoked() ? REVOKED : null} />
      )}
    </CacheProvider>
  );
}

/** Each key has a cache of its own, so nothing that one fetched is shown to the next. */
function CacheProvider({ children }: { children: ReactNode }) {
  // The client has retried already, and the server may be on this very machine when the browser says it is offline.
  const once = { retry: false, networkMode: "always" } as const;
  const [cache] = useState(() => new QueryClient({ defaultOptions: { queries: once, mutations: once } }));
  return <QueryClientProvider client={cache}>{children}</QueryClientProvider>;
}

function SessionProvider({ apiKey, children }: { apiKey: string; children: ReactNode }) {
  const [projectId, setProjectId] = useSessionStorage({
    key: "assay-project",
    defaultValue: "prj_default",
    getInitialValueInEffect: false,
  });
  const { data, error } = useQuery({
    queryKey: ["session"],
    async queryFn() {
      const api = clientFor(apiKey);
      return { api, workspace: await api.get("/v1/workspace") };
    },
    // A tab that asks for nothing else must still notice that its key was revoked.
    refetchInterval: KEY_CHECK_MS,
    refetchIntervalInBackground: true,
  });
  if (error && !data) return <SignIn refusal={error} />;
  if (!data) return <Spinner />;
  const can = (scope: Scope) => data.workspace.caller.scopes.includes(scope);
  return <SessionContext value={{ ...data, projectId, setProjectId, can }}>{children}</SessionContext>;
}

function SignIn({ refusal }: { refusal: Error | null }) {
  const form = useForm({ initialValues: { key: "", remember: false } });
  const { key, remember } = form.values;
  async function submit() {
    await clientFor(key).get("/v1/workspace");
    signIn(key.trim(), { remember });
  }
  return (
    <main className="sign-in">
      <Brand />
      <Stack className="card">
        <Title order={1}>Sign in</Title>
        {!form.isDirty() && <ErrorMessage error={refusal} />}
        <Form label="Sign in" submit={submit}>
          <PasswordInput label="API key" placeholder="assay_sk_…" required autoFocus {...form.getInputProps("key")} />
          <Checkbox label="Stay signed in on this device" {...form.getInputProps("remember", { type: "checkbox" })} />
        </Form>
      </Stack>
      <Text size="xs" c="dimmed" ta="center">
        An admin issues keys under Settings. On your own machine, <Code>assay serve</Code> prints a link that signs in
        to the demo, and where the admin key is.
      </Text>
    </main>
  );
}
