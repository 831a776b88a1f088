import { Textarea, TextInput } from "@mantine/core";
import { Link, useLocation } from "wouter";
import type { Criterion } from "../../client/index.ts";
import { type Once, readForEdit, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form, useEditForm } from "../ui/form.tsx";
import { Figure } from "../ui/intervals.tsx";
import { Captioned, Page } from "../ui/layout.tsx";
import { EmptyProject, Paged } from "../ui/loaded.tsx";
import { ModelPicker } from "../ui/pickers.tsx";
import { Notice, Status } from "../ui/status.tsx";
import { TRUST } from "./calibration.ts";

export function JudgesPage() {
  const { projectId } = useSession();
  const judges = usePages(
    "/v1/criteria",
    { query: { project_id: projectId } },
    { isBusy: ({ calibrating }) => calibrating },
  );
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

interface JudgeFormProps {
  judge?: Criterion;
  /** Default: go to its page. */
  onCreated?(id: string): void;
  onDone(): void;
}

/** Creates a judge, or edits the one that it is given. */
export function JudgeForm({ judge, onCreated, onDone }: JudgeFormProps) {
  const { api, projectId } = useSession();
  const [, navigate] = useLocation();
  const { form, body, changesFrom } = useEditForm(judge, {
    draftOf: (stored) => ({
      name: stored?.name ?? "",
      judge_prompt: stored?.judge_prompt ?? "",
      judge_model: stored?.judge_model ?? "",
      population: stored?.population ?? "",
    }),
    bodyOf: (draft) => ({ ...draft, population: draft.population || null }),
  });
  async function submit(once: Once) {
    if (!judge) {
      const { id } = await api.post("/v1/criteria", { body: { ...body, project_id: projectId }, ...once });
      return onCreated ? onCreated(id) : navigate(`/judges/${id}`);
    }
    const params = { id: judge.id };
    const { current, headers } = await readForEdit(api, "/v1/criteria/{id}", { params });
    await api.patch("/v1/criteria/{id}", { params, headers, body: changesFrom(current) });
  }
  const voidsCalibration = judge?.calibration && ["judge_prompt", "judge_model", "population"].some(form.isDirty);
  return (
    <Form label={judge ? "Save" : "Create the judge"} form={form} submit={submit} onDone={onDone}>
      <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
      <Textarea
        label="Prompt"
        description="What makes an answer pass? Ask one thing."
        required
        rows={5}
        resize="vertical"
        {...form.getInputProps("judge_prompt")}
      />
      <div className="fields">
        <ModelPicker label="Model" required {...form.getInputProps("judge_model")} />
        <TextInput label="Tag of its traffic" placeholder="Any" {...form.getInputProps("population")} />
      </div>
      {voidsCalibration && <Notice>This change voids the calibration. The labels stay.</Notice>}
    </Form>
  );
}
