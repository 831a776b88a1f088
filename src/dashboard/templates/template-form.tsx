import { Button, CloseButton, Group, NativeSelect, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { randomId } from "@mantine/hooks";
import { Plus } from "lucide-react";
import { useLocation } from "wouter";
import type { Message, Template } from "../../client/index.ts";
import { useSession } from "../session/session.ts";
import { Form } from "../ui/form.tsx";

const ROLES = ["system", "developer", "user", "assistant", "tool"];
const STARTER: Message[] = [{ role: "user", content: "{{ input }}" }];

/** Creates a template, or the next version of the one that it is given. */
export function TemplateForm({ template, onDone }: { template?: Template; onDone(): void }) {
  const { api, projectId } = useSession();
  const [, navigate] = useLocation();
  const keyed = (message: Message) => ({ key: randomId(), message });
  const form = useForm({ initialValues: { name: "", rows: (template?.messages ?? STARTER).map(keyed) } });
  const { name, rows } = form.values;
  async function submit() {
    const messages = rows.map(({ message }) => message);
    if (template) await api.post("/v1/templates/{id}/versions", { params: { id: template.id }, body: { messages } });
    else
      navigate(
        `/templates/${(await api.post("/v1/templates", { body: { name, messages, project_id: projectId } })).id}`,
      );
  }
  return (
    <Form label="Save as a draft" submit={submit} onDone={onDone}>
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
      <Button
        variant="default"
        size="xs"
        mr="auto"
        leftSection={<Plus size={14} />}
        onClick={() => form.insertListItem("rows", keyed({ role: "user", content: "" }))}
      >
        Add a message
      </Button>
    </Form>
  );
}
