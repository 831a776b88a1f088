import { Button, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Link } from "wouter";
import type { Attestation, AuditRow } from "../../client/index.ts";
import { useGet, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DataTable } from "../ui/data-table.tsx";
import { ErrorMessage } from "../ui/error-message.tsx";
import { asText, moment, plural } from "../ui/format.ts";
import { Captioned, Empty, Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { Banner } from "../ui/status.tsx";

/** The page of a subject, by the prefix of its id. A run's report opens over this one. */
const PAGES = new Map(
  Object.entries({ evr: "audit", crt: "judges", ds: "datasets", evs: "suites", tpl: "templates", apr: "approvals" }),
);

export function AuditPage() {
  const rows = usePages("/v1/audit", { query: { order: "desc" } });
  return (
    <Page title="Audit" about="Every change in this workspace, newest first. Each row is bound to the one before it.">
      <Verification />
      <Paged query={rows} empty={<Empty title="The log is empty">The first change will add a row.</Empty>}>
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
  const page = /^(model|log)/.test(type) ? undefined : PAGES.get(subject.split("_")[0] ?? "");
  const id = <code>{subject}</code>;
  return (
    <div className="audit-subject">
      {page ? <Link href={`/${page}/${subject}`}>{id}</Link> : id}
      <details>
        <summary className="caption">Data and hashes</summary>
        <code>{asText({ data, hash, prev_hash })}</code>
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
      <Text>{reason ?? `${plural(checked_rows, "row")} checked.`}</Text>
      {ok && chain_head && <code>{chain_head.last_hash}</code>}
    </Banner>
  );
}
