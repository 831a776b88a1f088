import { CloseButton, Group, NativeSelect, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { randomId } from "@mantine/hooks";
import { Link, useLocation } from "wouter";
import type { Message, Template, TemplateSummary } from "../../client/index.ts";
import { type Once, readForEdit, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { AddButton, DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form, useEditForm } from "../ui/form.tsx";
import { moment } from "../ui/format.ts";
import { Page } from "../ui/layout.tsx";
import { EmptyProject, Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { SERVING } from "./serving.tsx";

export function TemplatesPage() {
  const { projectId } = useSession();
  const templates = usePages("/v1/templates", { query: { project_id: projectId } });
  const newTemplate = (
    <DialogButton label="New template" scope="evals:write">
      {(close) => <TemplateForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/templates" noun="templates">
      Choose New template to put a prompt under version control.
    </EmptyProject>
  );
  return (
    <Page
      title="Templates"
      about="Versioned prompts. Production uses only the published version."
      actions={newTemplate}
    >
      <Paged query={templates} empty={empty}>
        {(rows) => (
          <DataTable
            name="Templates"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Template", cell: ({ id, name }) => <Link href={`/templates/${id}`}>{name}</Link> },
              { title: "Published", cell: published },
              { title: "Latest", cell: ({ version, status }) => `Version ${version}, ${status}` },
              { title: "Created", cell: ({ created_at }) => moment(created_at) },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

function published({ published_version, serving }: TemplateSummary) {
  if (published_version === null) return <span className="dimmed">None yet</span>;
  return (
    <Group gap="xs">
      Version {published_version}
      {serving && <Status {...SERVING[serving.status]} />}
    </Group>
  );
}

const ROLES = ["system", "developer", "user", "assistant", "tool"];
const STARTER: Message[] = [{ role: "user", content: "{{ input }}" }];

const keyed = (message: Message) => ({ key: randomId(), message });

/** Creates a template, or the next version of the one that it is given. */
export function TemplateForm({ template, onDone }: { template?: Template; onDone(): void }) {
  const { api, projectId } = useSession();
  const [, navigate] = useLocation();
  const { form, body, changesFrom } = useEditForm(template, {
    draftOf: (stored) => ({ name: "", rows: (stored?.messages ?? STARTER).map(keyed) }),
    bodyOf: ({ rows }) => ({ messages: rows.map(({ message }) => message) }),
  });
  const { name, rows } = form.values;
  async function submit(once: Once) {
    if (!template) {
      const { id } = await api.post("/v1/templates", { body: { ...body, name, project_id: projectId }, ...once });
      return navigate(`/templates/${id}`);
    }
    const params = { id: template.id };
    const { current, headers } = await readForEdit(api, "/v1/templates/{id}", { params });
    // The newest version may be a colleague's. `changesFrom` refuses to bury it under one that was written without it.
    const messages = changesFrom(current).messages ?? current.messages ?? undefined;
    await api.post("/v1/templates/{id}/versions", {
      params,
      body: { messages },
      headers: { ...headers, ...once.headers },
    });
  }
  const pathOf = (param: string) => param.replace(/^messages\.(\d+).*/, "rows.$1.message.content");
  return (
    <Form label="Save as a draft" form={form} pathOf={pathOf} submit={submit} onDone={onDone}>
      {!template && <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />}
      <Text c="dimmed">
        <code>{"{{ name }}"}</code> inserts a variable. A case that is plain text is the variable <code>input</code>.
      </Text>
      {rows.map(({ key, message }, position) => {
        const label = `Message ${position + 1}`;
        const path = `rows.${position}.message`;
        return (
          <Stack key={key} gap={6}>
            <Group justify="space-between">
              <NativeSelect
                size="xs"
                aria-label={`${label}'s role`}
                data={ROLES}
                {...form.getInputProps(`${path}.role`)}
              />
              <CloseButton aria-label={`Remove ${label}`} onClick={() => form.removeListItem("rows", position)} />
            </Group>
            {typeof message.content === "string" ? (
              <Textarea
                aria-label={label}
                required
                rows={5}
                resize="vertical"
                {...form.getInputProps(`${path}.content`)}
              />
            ) : (
              <Text c="dimmed">This message is not plain text, and is kept as it is. Edit it through the API.</Text>
            )}
          </Stack>
        );
      })}
      <AddButton onClick={() => form.insertListItem("rows", keyed({ role: "user", content: "" }))}>
        Add a message
      </AddButton>
    </Form>
  );
}
