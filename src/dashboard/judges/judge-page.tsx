import { Text } from "@mantine/core";
import { useLocation } from "wouter";
import type { Criterion } from "../../client/index.ts";
import { pollInterval, useGet } from "../data/queries.ts";
import { RunProgress } from "../runs/run-controls.tsx";
import { useProjectOf } from "../session/session.ts";
import { DialogButton, GuardedButton } from "../ui/buttons.tsx";
import { moment } from "../ui/format.ts";
import { Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NeedsScope } from "../ui/needs-scope.tsx";
import { Banner, Notice } from "../ui/status.tsx";
import { Accuracy } from "./accuracy.tsx";
import { CalibrateForm } from "./calibrate-form.tsx";
import { Disagreements } from "./disagreements.tsx";
import { JudgeForm } from "./judge-form.tsx";
import { useLabelCounts } from "./label-counts.ts";
import { MoreLabels } from "./more-labels.tsx";
import { TRUST } from "./trust.ts";

export function JudgePage({ id }: { id: string }) {
  const query = useGet(
    "/v1/criteria/{id}",
    { params: { id } },
    { refetchInterval: ({ state }) => pollInterval(state.data?.calibrating) },
  );
  useProjectOf(query.data);
  return (
    <Page
      title={query.data?.name ?? "Judge"}
      back={["Judges", "/judges"]}
      actions={query.data && <Actions judge={query.data} />}
    >
      <Loaded query={query}>{(judge) => <Record judge={judge} />}</Loaded>
    </Page>
  );
}

function Actions({ judge }: { judge: Criterion }) {
  const [, navigate] = useLocation();
  return (
    <>
      <DialogButton label="Edit" title="Edit the judge" scope="evals:write" variant="default">
        {(close) => <JudgeForm judge={judge} onDone={close} />}
      </DialogButton>
      <DialogButton
        label="Calibrate"
        scope="evals:write"
        variant="default"
        obstacle={judge.calibrating && "It is being calibrated now."}
      >
        {(close) => <CalibrateForm judge={judge} onDone={close} />}
      </DialogButton>
      <GuardedButton scope="evals:write" onClick={() => navigate(`/judges/${judge.id}/label`)}>
        Label answers
      </GuardedButton>
    </>
  );
}

function Record({ judge }: { judge: Criterion }) {
  const { calibration, calibration_error } = judge;
  const facts = {
    Prompt: judge.judge_prompt,
    Model: judge.judge_model,
    Traffic: judge.population ? `Tagged ${judge.population}` : "Any",
    Labels: useLabelCounts(judge.id),
    Calibrated: calibration && moment(calibration.calibrated_at),
    Id: <code>{judge.id}</code>,
  };
  return (
    <>
      <Banner name="Trust" {...TRUST[judge.trust]}>
        <Text>{TRUST[judge.trust].meaning}</Text>
      </Banner>
      {judge.calibrating && judge.calibration_run_id && <Calibrating runId={judge.calibration_run_id} />}
      {calibration_error && <Notice tone="bad">The latest calibration failed. {calibration_error.message}</Notice>}
      {calibration && <Accuracy calibration={calibration} />}
      <div className="columns">
        {calibration && <MoreLabels calibration={calibration} />}
        <Section title="Definition">
          <Facts facts={facts} />
        </Section>
      </div>
      {calibration && (
        <Section
          title="Disagreements"
          about="Tuning the prompt on these, then calibrating on them, flatters the judge."
        >
          <NeedsScope scope="content:read" what="the answers">
            <Disagreements key={calibration.calibrated_at} id={judge.id} />
          </NeedsScope>
        </Section>
      )}
    </>
  );
}

function Calibrating({ runId }: { runId: string }) {
  const { data: run } = useGet("/v1/evals/{id}", { params: { id: runId } }, { refetchInterval: pollInterval(true) });
  return <Notice tone="waiting">Calibrating…{run && <RunProgress {...run.progress} />}</Notice>;
}
