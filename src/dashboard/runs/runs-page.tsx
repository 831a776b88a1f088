import { Link } from "wouter";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { EmptyProject } from "../ui/empty-project.tsx";
import { Page } from "../ui/layout.tsx";
import { RunForm } from "./run-form.tsx";
import { RunList } from "./run-list.tsx";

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
