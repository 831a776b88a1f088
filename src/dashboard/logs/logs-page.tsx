import { Anchor, Modal, Stack, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useDebouncedValue } from "@mantine/hooks";
import { useState } from "react";
import { Link } from "wouter";
import { ApiError, type Log, type QueryOf } from "../../client/index.ts";
import { messageText } from "../../core/chat.ts";
import { useGet, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { asText, count, moment } from "../ui/format.ts";
import { Captioned, Empty, Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { ModelPicker } from "../ui/pickers.tsx";
import { NeedsScope, Notice } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";

const TYPING_PAUSE_MS = 300;
const PREVIEW_CHARACTERS = 200;

export function LogsPage() {
  const isLogging = useSession().workspace.request_logging;
  return (
    <Page title="Logs" about="Production's calls. You can label them, run other models on them, and monitor them.">
      {!isLogging && (
        <Notice>
          Logging is off, so no new call is stored. An admin can turn it on in{" "}
          <Link href="/settings/logging">Settings</Link>.
        </Notice>
      )}
      <NeedsScope scope="content:read" what="the logs">
        <Browser />
      </NeedsScope>
    </Page>
  );
}

function Browser() {
  const { projectId } = useSession();
  const form = useForm({ initialValues: { tag: "", model: "", conversation_id: "", id: "", since: "", until: "" } });
  const [wanted] = useDebouncedValue(form.values, TYPING_PAUSE_MS);
  const [opened, setOpened] = useState<Log>();
  const given = (text: string) => text.trim() || undefined;
  const instant = (local: string) => new Date(local).toJSON() ?? undefined;
  const id = given(wanted.id);
  const query = {
    ...{ project_id: projectId, tag: given(wanted.tag), model: given(wanted.model) },
    ...{ conversation_id: given(wanted.conversation_id), since: instant(wanted.since), until: instant(wanted.until) },
  };
  const field = (name: keyof typeof wanted) => ({
    ...form.getInputProps(name),
    disabled: name !== "id" && id !== undefined,
  });
  return (
    <>
      <search className="fields log-filters" aria-label="Filters">
        <TextInput label="Tag" placeholder="Any" {...field("tag")} />
        <ModelPicker label="Model" placeholder="Any" {...field("model")} />
        <TextInput label="Conversation" placeholder="Any" {...field("conversation_id")} />
        <TextInput label="From" type="datetime-local" max="9999-12-31T00:00" {...field("since")} />
        <TextInput label="Until" type="datetime-local" max="9999-12-31T00:00" {...field("until")} />
        <TextInput label="Request id" placeholder="Any" {...field("id")} />
      </search>
      {id ? (
        <OneLog id={id} onOpen={setOpened} />
      ) : (
        <Logs query={query} isFiltered={Object.values(wanted).some(Boolean)} onOpen={setOpened} />
      )}
      <Modal
        opened={opened !== undefined}
        onClose={() => document.querySelectorAll("[role=dialog]").length <= 1 && setOpened(undefined)}
        title={opened && `Call of ${moment(opened.created_at)}`}
        size={1080}
        xOffset={8}
      >
        {opened && <Details log={opened} onErased={() => setOpened(undefined)} />}
      </Modal>
    </>
  );
}

interface Opens {
  onOpen(log: Log): void;
}

const NO_MATCH = <Empty title="No such logs">Try another filter. Names must match in full.</Empty>;
const NO_LOGS = (
  <Empty title="No logs in this project">
    Send calls through the gateway or as OpenTelemetry traces, or import them with <code>assay import</code>.
  </Empty>
);

function Logs({ query, isFiltered, onOpen }: Opens & { query: QueryOf<"get", "/v1/logs">; isFiltered: boolean }) {
  return (
    <Paged query={usePages("/v1/logs", { query })} empty={isFiltered ? NO_MATCH : NO_LOGS}>
      {(logs) => <LogTable logs={logs} onOpen={onOpen} />}
    </Paged>
  );
}

function OneLog({ id, onOpen }: Opens & { id: string }) {
  const query = useGet("/v1/logs/{id}", { params: { id } });
  if (query.error instanceof ApiError && query.error.status === 404) return NO_MATCH;
  return <Loaded query={query}>{(log) => <LogTable logs={[log]} onOpen={onOpen} />}</Loaded>;
}

function LogTable({ logs, onOpen }: Opens & { logs: Log[] }) {
  const call = (log: Log) => (
    <Anchor component="button" ta="left" aria-haspopup="dialog" onClick={() => onOpen(log)}>
      <Preview message={log.messages?.findLast(({ role }) => role === "user")} />
    </Anchor>
  );
  return (
    <DataTable
      name="Logs"
      rows={logs}
      rowKey={({ id }) => id}
      columns={[
        { title: "Prompt", cell: call },
        { title: "Answer", cell: ({ response }) => <Preview message={response} /> },
        { title: "Model", cell: source },
        { title: "When", cell: ({ created_at }) => <span className="unbroken">{moment(created_at)}</span> },
      ]}
    />
  );
}

const source = ({ model, tag }: Log) => (
  <div className="log-model">
    <Captioned caption={tag}>{model ?? "Unknown"}</Captioned>
  </div>
);

function Preview({ message }: { message: Log["response"] | undefined }) {
  const calls = message?.tool_calls?.map((call) => `${call.function.name}(…)`).join(", ");
  const text = (message && messageText(message).trim()) || calls || "(no text)";
  return (
    <span className="preview" dir="auto">
      {text.slice(0, PREVIEW_CHARACTERS)}
    </span>
  );
}

function Details({ log, onErased }: { log: Log; onErased(): void }) {
  const { api } = useSession();
  const { request_id: id, created_at, received_at, usage, messages, response, tools } = log;
  const exactly = (iso: string) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  const facts = {
    "Request id": <code>{id}</code>,
    Made: exactly(created_at),
    Received: received_at !== created_at && exactly(received_at),
    Model: log.model,
    Tag: log.tag,
    Conversation: log.conversation_id,
    "Tokens in": usage.input_tokens !== null && count(usage.input_tokens),
    "Tokens out": usage.output_tokens !== null && count(usage.output_tokens),
    "Finish reason": log.finish_reason,
    "Tools on offer": tools?.map((tool) => tool.function.name).join(", "),
  };
  const erase = (
    <ConfirmButton
      label="Erase"
      title="Erase this log?"
      scope="evals:write"
      size="xs"
      consequence="Its text and labels are erased for good, and so are its copies in runs. Those runs keep their results."
      perform={() => api.delete("/v1/logs/{id}", { params: { id } }).then(onErased)}
    />
  );
  return (
    <div className="with-aside">
      <Section title="Transcript">
        {messages === null && <Notice>An erasure of this log was interrupted. Erase it again to finish.</Notice>}
        <Transcript withInstructions messages={messages ?? []} />
        {response && (
          <div className="well">
            <Transcript messages={[response]} />
          </div>
        )}
      </Section>
      <Stack>
        <Section title="The call" actions={erase}>
          <Facts facts={facts} />
        </Section>
        <Fields title="Parameters" fields={log.params} />
        <Fields title="Metadata" fields={log.metadata} />
      </Stack>
    </div>
  );
}

function Fields({ title, fields }: { title: string; fields: Log["metadata"] }) {
  const entries = Object.entries(fields ?? {});
  if (entries.length === 0) return null;
  return (
    <Section title={title}>
      <Stack gap="xs" className="as-written">
        {entries.map(([name, value]) => (
          <Passage key={name} label={name} text={asText(value)} />
        ))}
      </Stack>
    </Section>
  );
}
