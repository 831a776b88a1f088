import { Button, Text, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useDebouncedValue } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import type { Attestation, AuditRow } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useGet, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DataTable } from "../ui/data-table.tsx";
import { ErrorMessage } from "../ui/errors.tsx";
import { asText, moment } from "../ui/format.ts";
import { Captioned, Empty, Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Banner } from "../ui/status.tsx";

const TYPING_PAUSE_MS = 300;

export function AuditPage() {
  const form = useForm({ initialValues: { type: "", actor: "", subject: "", day: "" } });
  const [wanted] = useDebouncedValue(form.values, TYPING_PAUSE_MS);
  const has = (text: string, part: string) => text.toLowerCase().includes(part.trim().toLowerCase());
  const keeps = ({ type, actor, subject, at }: AuditRow) =>
    has(type, wanted.type) &&
    has(actor, wanted.actor) &&
    has(subject, wanted.subject) &&
    (!wanted.day || new Date(at).toDateString() === new Date(`${wanted.day}T00:00`).toDateString());
  const filter = Object.values(wanted).some(Boolean) ? { key: wanted, keeps } : undefined;
  const rows = usePages("/v1/audit", { query: { order: "desc" } }, { filter });
  return (
    <Page title="Audit" about="Every change in this workspace, newest first. Each row is bound to the one before it.">
      <Verification />
      <search className="fields" aria-label="Filters">
        <TextInput label="Event" placeholder="Such as approval" {...form.getInputProps("type")} />
        <TextInput label="Actor" placeholder="Any" {...form.getInputProps("actor")} />
        <TextInput label="Subject's id" placeholder="Any" {...form.getInputProps("subject")} />
        <TextInput label="Day" type="date" {...form.getInputProps("day")} />
      </search>
      <Paged query={rows} empty={<Empty title="No such rows">Try another filter.</Empty>}>
        {(shown) => (
          <DataTable
            name="Audit log"
            rows={shown}
            rowKey={({ seq }) => seq}
            columns={[
              { title: "Event", cell: ({ type, seq }) => <Captioned caption={`Row ${seq}`}>{type}</Captioned> },
              { title: "When", cell: ({ at, actor }) => <Captioned caption={actor}>{moment(at)}</Captioned> },
              { title: "Subject", cell: subjectOf },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

function subjectOf({ type, subject, data, hash, prev_hash }: AuditRow) {
  // A model's or a log's name is the user's own, and may look like an id.
  const isId = !/^(model|log)/.test(type);
  return (
    <div className="audit-subject">
      {isId ? <NamedLink id={subject} /> : subject}
      {type.startsWith("key.") && ` of ${data.actor}`}
      <details>
        <summary className="caption">Data and hashes</summary>
        <code>{asText({ subject, data, hash, prev_hash })}</code>
      </details>
    </div>
  );
}

function Verification() {
  const { api } = useSession();
  const keys = useGet("/v1/audit/key", {});
  // It rehashes the whole log, so it waits to be asked.
  const verify = useMutation({ mutationFn: () => api.get("/v1/audit/verify") });
  const button = (
    <Button loading={verify.isPending} onClick={() => verify.mutate()}>
      Verify the log
    </Button>
  );
  return (
    <Section
      title="Verification"
      about="The server rehashes every row, and compares the result with its last signed checkpoint."
      actions={button}
    >
      <ErrorMessage error={verify.error} />
      {verify.data && (
        <div role="status">
          <Outcome {...verify.data} />
        </div>
      )}
      <Loaded query={keys}>
        {({ verifier_key, previous_keys }) => (
          <Facts
            facts={{
              "Verifier key": <code>{verifier_key}</code>,
              "Earlier keys": previous_keys.length > 0 && <code>{previous_keys.join("\n")}</code>,
              "Check evidence offline": <code>assay verify FILE --key VERIFIER_KEY</code>,
            }}
          />
        )}
      </Loaded>
    </Section>
  );
}

function Outcome({ ok, reason, checked_rows, chain_head }: Attestation) {
  return (
    <Banner name="Result" tone={ok ? "good" : "bad"} label={ok ? "The log is intact" : "The log did not verify"}>
      <Text>{reason ?? `${counted(checked_rows, "row")} checked.`}</Text>
      {ok && chain_head && <code>{chain_head.last_hash}</code>}
    </Banner>
  );
}
