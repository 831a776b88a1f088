import { Link } from "wouter";
import type { AuditRow } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { DataTable } from "../ui/data-table.tsx";
import { asText, moment } from "../ui/format.ts";
import { Captioned, Empty, Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Verification } from "./verification.tsx";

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
