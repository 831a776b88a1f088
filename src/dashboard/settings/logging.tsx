import { Switch, Text } from "@mantine/core";
import { useAction } from "../data/action.ts";
import { useSession } from "../session/session.ts";
import { ErrorMessage } from "../ui/error-message.tsx";
import { Section } from "../ui/layout.tsx";

export function Logging() {
  const { api, workspace, can } = useSession();
  const change = useAction((request_logging: boolean) => api.patch("/v1/workspace", { body: { request_logging } }));
  return (
    <Section title="Logging" about="For the whole workspace.">
      <Switch
        label="Keep prompts and answers"
        description={!can("admin") && "Changing this needs a key with the scope admin."}
        disabled={!can("admin")}
        checked={workspace.request_logging}
        onChange={({ target }) => change.mutate(target.checked)}
      />
      <ErrorMessage error={change.error} />
      <Text maw="42rem">
        <strong>On:</strong> production calls are stored as logs, which you can label and replay, and runs keep their
        transcripts.
      </Text>
      <Text maw="42rem">
        <strong>Off:</strong> no call is stored, and a new run deletes its prompts and answers when it ends. What is
        already stored is not erased. Datasets are always kept.
      </Text>
    </Section>
  );
}
