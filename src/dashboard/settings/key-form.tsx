import { Button, Checkbox, CopyButton, Group, Stack, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useState } from "react";
import { type Scope, useSession } from "../session/session.ts";
import { Form } from "../ui/form.tsx";
import { Notice } from "../ui/status.tsx";

const SCOPES: Record<Scope, string> = {
  "evals:read": "Results, gates and evidence, but no prompts or answers. This is what CI needs.",
  "content:read": "Prompts, answers and judges' reasons.",
  "evals:write": "Start runs, label answers, and edit judges, suites and templates. Includes both reads.",
  approve: "Approve or reject a request to publish. Includes both reads.",
  inference: "Call models through the gateway.",
  admin: "All of these, and models, keys and projects.",
};

export function KeyForm() {
  const { api } = useSession();
  const [secret, setSecret] = useState<string>();
  const form = useForm({ initialValues: { actor: "", scopes: ["evals:read"] as Scope[] } });
  if (secret) return <Secret secret={secret} />;
  return (
    <Form
      label="Issue the key"
      submit={() => api.post("/v1/keys", { body: form.values })}
      onDone={(key) => setSecret(key.secret)}
    >
      <TextInput
        label="Actor"
        description="The person or service that will hold it."
        required
        data-autofocus
        {...form.getInputProps("actor")}
      />
      <Checkbox.Group label="Scopes" {...form.getInputProps("scopes")}>
        <Stack gap="xs" mt="xs">
          {Object.entries(SCOPES).map(([scope, meaning]) => (
            <Checkbox key={scope} value={scope} label={scope} description={meaning} />
          ))}
        </Stack>
      </Checkbox.Group>
    </Form>
  );
}

function Secret({ secret }: { secret: string }) {
  return (
    <Stack>
      <Notice role="alert">Copy it now. It is shown only this once.</Notice>
      <Group align="flex-end" gap="xs">
        <TextInput
          label="The new key"
          flex={1}
          readOnly
          autoFocus
          value={secret}
          onFocus={({ target }) => target.select()}
        />
        <CopyButton value={secret}>
          {({ copied, copy }) => <Button onClick={copy}>{copied ? "Copied" : "Copy"}</Button>}
        </CopyButton>
      </Group>
    </Stack>
  );
}
