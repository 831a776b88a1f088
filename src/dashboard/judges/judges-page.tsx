import { Link } from "wouter";
import type { Criterion } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { EmptyProject } from "../ui/empty-project.tsx";
import { Figure } from "../ui/figure.tsx";
import { Captioned, Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { JudgeForm } from "./judge-form.tsx";
import { TRUST } from "./trust.ts";

export function JudgesPage() {
  const { projectId } = useSession();
  const judges = usePages("/v1/criteria", { query: { project_id: projectId } }, ({ calibrating }) => calibrating);
  const newJudge = (
    <DialogButton label="New judge" scope="evals:write">
      {(close) => <JudgeForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/criteria" noun="judges">
      Choose New judge, say what a good answer is, then label some answers.
    </EmptyProject>
  );
  return (
    <Page
      title="Judges"
      about="Models that grade answers, each measured against your labels. The API calls them criteria."
      actions={newJudge}
    >
      <Paged query={judges} empty={empty}>
        {(rows) => (
          <DataTable
            name="Judges"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Judge", cell: title },
              { title: "Trust", cell: trust },
              { title: "Passes good answers (TPR)", cell: rate("tpr") },
              { title: "Fails bad answers (TNR)", cell: rate("tnr") },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

const title = ({ id, name, judge_model }: Criterion) => (
  <Captioned caption={judge_model}>
    <Link href={`/judges/${id}`}>{name}</Link>
  </Captioned>
);

const trust = (judge: Criterion) => (
  <Captioned caption={judge.calibrating && "Calibrating…"}>
    <Status {...TRUST[judge.trust]} />
  </Captioned>
);

const rate =
  (name: "tpr" | "tnr") =>
  ({ calibration }: Criterion) => (
    <Figure value={calibration?.[name] ?? null} ci={calibration?.[`${name}_ci`] ?? null} />
  );
