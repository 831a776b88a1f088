import type { ReactNode } from "react";
import { Link } from "wouter";
import type { QueryOf, Run } from "../../client/index.ts";
import { usePages } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { RunProgress } from "../report/decision.tsx";
import { runKind, runStatus, runTitle } from "../report/wording.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { armName, moment } from "../ui/format.ts";
import { Captioned, Page } from "../ui/layout.tsx";
import { EmptyProject, Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { RunForm } from "./run-form.tsx";

export function RunsPage() {
  const { projectId } = useSession();
  const newRun = (
    <DialogButton label="New run" scope="evals:write">
      {(close) => <RunForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/evals" noun="runs">
      <Link href="/settings/models">Add a model</Link> and <Link href="/datasets">upload a dataset</Link>, then choose
      New run.
    </EmptyProject>
  );
  return (
    <Page title="Runs" about="Is a change of model, prompt or routing safe to ship?" actions={newRun}>
      <RunList query={{ project_id: projectId }} empty={empty} />
    </Page>
  );
}

export function RunList({ query, empty }: { query: QueryOf<"get", "/v1/evals">; empty: ReactNode }) {
  const runs = usePages("/v1/evals", { query }, { isBusy: ({ status }) => status === "RUNNING" });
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
  run.status === "RUNNING" ? <RunProgress {...run.progress} /> : <Status {...runStatus(run)} />;

function models({ suite, arms, baseline_model, candidate_models }: Run): ReactNode {
  if (suite || candidate_models.length === 0) return arms.map(({ label }) => armName(label)).join(", ");
  return <Captioned caption={`against ${armName(baseline_model)}`}>{candidate_models.join(", ")}</Captioned>;
}
