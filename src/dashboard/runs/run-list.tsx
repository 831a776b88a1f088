import type { ReactNode } from "react";
import { Link } from "wouter";
import type { QueryOf, Run } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { useReportHref } from "../report/address.ts";
import { runKind, runTitle, standingOf } from "../report/wording.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName, moment } from "../ui/format.ts";
import { Captioned } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { RunProgress } from "./run-controls.tsx";

export function RunList({ query, empty }: { query: QueryOf<"get", "/v1/evals">; empty: ReactNode }) {
  const runs = usePages("/v1/evals", { query }, ({ status }) => status === "RUNNING");
  const reportHref = useReportHref();
  const title = (run: Run) => (
    <Captioned caption={runKind(run)}>
      <Link href={reportHref(run.id)}>{runTitle(run)}</Link>
    </Captioned>
  );
  return (
    <Paged query={runs} empty={empty}>
      {(rows) => (
        <DataTable
          name="Runs"
          rows={rows}
          rowKey={({ id }) => id}
          columns={[
            { title: "Run", cell: title },
            { title: "Decision", cell: outcome },
            { title: "Models", cell: models },
            { title: "Started", cell: (run) => <Captioned caption={run.actor}>{moment(run.created_at)}</Captioned> },
          ]}
        />
      )}
    </Paged>
  );
}

const outcome = (run: Run) =>
  run.status === "RUNNING" ? <RunProgress {...run.progress} /> : <Status {...standingOf(run)} />;

function models({ suite, arms, baseline_model, candidate_models }: Run): ReactNode {
  if (suite || candidate_models.length === 0) return arms.map(({ label }) => armName(label)).join(", ");
  return <Captioned caption={`against ${armName(baseline_model)}`}>{candidate_models.join(", ")}</Captioned>;
}
