import { Checkbox, Code, PasswordInput, Stack, Text, Title } from "@mantine/core";
import { useForm } from "@mantine/form";
import { Brand } from "../shell/brand.tsx";
import { ErrorMessage } from "../ui/error-message.tsx";
import { Form } from "../ui/form.tsx";
import { signIn } from "./key.ts";
import { clientFor } from "./session.ts";

export function SignIn({ refusal }: { refusal: Error | null }) {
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
