import { useSessionStorage } from "@mantine/hooks";
import { QueryClient, QueryClientProvider, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError } from "../../client/index.ts";
import { Spinner } from "../ui/loaded.tsx";
import { useKey } from "./key.ts";
import { clientFor, type Scope, SessionContext } from "./session.ts";
import { SignIn } from "./sign-in.tsx";

/** Shows its children to the holder of a valid key, and the sign-in form to everyone else. */
export function SignedIn({ children }: { children: ReactNode }) {
  const key = useKey();
  return (
    <OwnCache key={key}>{key ? <SessionOf apiKey={key}>{children}</SessionOf> : <SignIn refusal={null} />}</OwnCache>
  );
}

/** Each key has a cache of its own, so nothing that one fetched is shown to the next. */
function OwnCache({ children }: { children: ReactNode }) {
  // The client has retried already, and the server may be on this very machine when the browser says it is offline.
  const once = { retry: false, networkMode: "always" } as const;
  const [cache] = useState(() => new QueryClient({ defaultOptions: { queries: once, mutations: once } }));
  return <QueryClientProvider client={cache}>{children}</QueryClientProvider>;
}

function SessionOf({ apiKey, children }: { apiKey: string; children: ReactNode }) {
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
  });
  const isRevoked = error instanceof ApiError && error.status === 401;
  if (error && (isRevoked || !data)) return <SignIn refusal={error} />;
  if (!data) return <Spinner />;
  const can = (scope: Scope) => data.workspace.caller.scopes.includes(scope);
  return <SessionContext value={{ ...data, projectId, setProjectId, can }}>{children}</SessionContext>;
}
