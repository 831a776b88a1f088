import { Button, Checkbox, CopyButton, Group, Stack, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useState } from "react";
import type { Key } from "../../client/index.ts";
import { usePages } from "../data.ts";
import { type Scope, useSession } from "../session/session.ts";
import { ConfirmButton, DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form } from "../ui/form.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";

export function Keys() {
  const { api } = useSession();
  const keys = usePages("/v1/keys", {});
  const issue = (
    <DialogButton label="Issue a key" scope="admin">
      {() => <KeyForm />}
    </DialogButton>
  );
  const revoke = ({ id, actor }: Key) => (
    <ConfirmButton
      label="Revoke"
      title={`Revoke this key of ${actor}?`}
      aria-label={`Revoke the key of ${actor}`}
      scope="admin"
      size="xs"
      consequence="It stops working within seconds, for good. If you are signed in with it, you will be signed out."
      perform={() => api.delete("/v1/keys/{id}", { params: { id } })}
    />
  );
  const empty = (
    <Empty title="No keys but the root key">
      Issue one for each person and service, so the log can tell them apart.
    </Empty>
  );
  return (
    <Section title="Keys" about="Each names its actor in the audit log." actions={issue}>
      <Paged query={keys} empty={empty}>
        {(rows) => (
          <DataTable
            name="Keys"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Actor", cell: ({ actor, id }) => <Captioned caption={id}>{actor}</Captioned> },
              { title: "Scopes", cell: ({ scopes }) => scopes.join(", ") },
              {
                title: "Issued",
                cell: (key) => <Captioned caption={`by ${key.issued_by}`}>{moment(key.created_at)}</Captioned>,
              },
              { title: "Actions", end: true, cell: revoke },
            ]}
          />
        )}
      </Paged>
    </Section>
  );
}

const SCOPES: Record<Scope, string> = {
  "evals:read": "Results, gates and evidence, but no prompts or answers. This is what CI needs.",
  "content:read": "Prompts, answers and judges' reasons.",
  "evals:write": "Start runs, label answers, and edit judges, suites and templates. Includes both reads.",
  label: "Read the answers that await a label, and label them. Nothing else.",
  approve: "Approve or reject a request to publish. Includes both reads.",
  inference: "Call models through the gateway.",
  admin: "All of these, and models, keys and projects.",
};

function KeyForm() {
  const { api } = useSession();
  const [secret, setSecret] = useState<string>();
  const form = useForm({ initialValues: { actor: "", scopes: ["evals:read"] as Scope[] } });
  if (secret) return <Secret secret={secret} />;
  return (
    <Form
      label="Issue the key"
      form={form}
      submit={(once) => api.post("/v1/keys", { body: form.values, ...once })}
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
