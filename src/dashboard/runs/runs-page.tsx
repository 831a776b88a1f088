import { Link, useParams } from "wouter";
import { useGet } from "../data.ts";
import { useProjectOf, useSession } from "../session/session.ts";
import { Empty, Page } from "../ui/layout.tsx";
import { EmptyProject } from "../ui/loaded.tsx";
import { nameInHref } from "./address.ts";
import { NewRunButton, RunAgainButton } from "./run-form.tsx";
import { RunList } from "./run-list.tsx";

export function RunsPage() {
  const { projectId } = useSession();
  const empty = (
    <EmptyProject of="/v1/evals" noun="runs">
      <Link href="/datasets">Upload a spreadsheet</Link> of questions, with or without answers, then choose New run.
    </EmptyProject>
  );
  return (
    <Page title="Runs" about="Is a change of model, prompt or routing safe to ship?" actions={<NewRunButton />}>
      <RunList query={{ project_id: projectId }} empty={empty} />
    </Page>
  );
}

/** The runs of one name. */
export function HistoryPage({ id }: { id: string }) {
  const { project: project_id } = useParams<{ project: string }>();
  useProjectOf({ project_id });
  const name = nameInHref(id);
  const latest = useGet("/v1/evals", { query: { project_id, name, limit: 1 } }).data?.data[0];
  const actions = (
    <>
      {latest && <RunAgainButton run={latest} variant="default" />}
      <NewRunButton given={{ name }} />
    </>
  );
  const empty = <Empty title="No runs have this name">Give a new run this name to start its history.</Empty>;
  return (
    <Page title={name} back={["Runs", "/runs"]} actions={actions}>
      <RunList query={{ project_id, name }} empty={empty} />
    </Page>
  );
}
