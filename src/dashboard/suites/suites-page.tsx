import { Link } from "wouter";
import type { Suite } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { promotionLines } from "../report/wording.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { EmptyProject } from "../ui/empty-project.tsx";
import { Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { SuiteForm } from "./suite-form.tsx";

export function SuitesPage() {
  const { projectId } = useSession();
  const suites = usePages("/v1/evals/suites", { query: { project_id: projectId } });
  const newSuite = (
    <DialogButton label="New suite" scope="evals:write">
      {(close) => <SuiteForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/evals/suites" noun="suites">
      <Link href="/datasets">Upload a dataset</Link>, then choose New suite to set the scores that a template must
      reach.
    </EmptyProject>
  );
  return (
    <Page title="Suites" about="The tests that a template takes before it is published." actions={newSuite}>
      <Paged query={suites} empty={empty}>
        {(rows) => (
          <DataTable
            name="Suites"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Suite", cell: ({ id, name }) => <Link href={`/suites/${id}`}>{name}</Link> },
              { title: "Models", cell: ({ models }) => models.join(", ") },
              { title: "Thresholds", cell: thresholds },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

function thresholds({ promote_if }: Suite) {
  const lines = promotionLines(promote_if);
  return lines.length > 0 ? lines.map((line) => <div key={line}>{line}</div>) : "None, so it cannot pass";
}
