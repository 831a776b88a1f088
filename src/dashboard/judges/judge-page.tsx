import { Group, Stack, Text } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useLocation } from "wouter";
import { AssayError, type Criterion, type Disagreement } from "../../client/index.ts";
import { distrustOf } from "../../core/gate/wording.ts";
import { pollInterval, useGet, usePages } from "../data.ts";
import { CancelButton, RunProgress } from "../report/decision.tsx";
import { useProjectOf, useSession } from "../session/session.ts";
import { LoggingOffer } from "../settings/settings-page.tsx";
import { DialogButton, GuardedButton } from "../ui/buttons.tsx";
import { ApiText } from "../ui/errors.tsx";
import { Form } from "../ui/form.tsx";
import { moment } from "../ui/format.ts";
import { Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { Picker } from "../ui/pickers.tsx";
import { Banner, NeedsScope, Notice, Status } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { Accuracy, MoreLabels } from "./accuracy.tsx";
import { TRUST } from "./calibration.ts";
import { JudgeForm } from "./judges-page.tsx";
import { useLabelCounts, useLabelTally } from "./label-page.tsx";
import { Labellers } from "./labellers.tsx";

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
      <Loaded query={query}>{(judge) => <JudgeDetails judge={judge} />}</Loaded>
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
        disabledReason={judge.calibrating && "It is being calibrated now."}
      >
        {(close) => <CalibrateForm judge={judge} onDone={close} />}
      </DialogButton>
      <GuardedButton scope="label" onClick={() => navigate(`/judges/${judge.id}/label`)}>
        Label answers
      </GuardedButton>
    </>
  );
}

function JudgeDetails({ judge }: { judge: Criterion }) {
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
        <Text>
          <ApiText
            text={
              distrustOf(judge) ??
              "Its mistakes are measured well enough to correct pass rates and to certify a switch."
            }
          />
        </Text>
      </Banner>
      {judge.calibrating && judge.calibration_run_id && <Calibrating runId={judge.calibration_run_id} />}
      {calibration_error && (
        <Notice tone="bad">
          The latest calibration failed. <ApiText text={calibration_error.message} />
        </Notice>
      )}
      {calibration && <Accuracy calibration={calibration} />}
      <div className="columns">
        {calibration && <MoreLabels calibration={calibration} />}
        <Section title="Definition">
          <Facts facts={facts} />
        </Section>
      </div>
      <Labellers judge={judge} />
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
  return (
    <Notice tone="waiting">
      Calibrating…{run && <RunProgress {...run.progress} />}
      <CancelButton runId={runId} noun="calibration" />
    </Notice>
  );
}

const NO_LABELS = new AssayError("No log has a label yet. Label some answers first, or choose a dataset.");

function CalibrateForm({ judge, onDone }: { judge: Criterion; onDone(): void }) {
  const { api } = useSession();
  const form = useForm({ initialValues: { dataset_id: "", template_id: "" } });
  const { dataset_id, template_id } = form.values;
  const body = dataset_id ? { dataset_id, template_id: template_id || undefined } : {};
  const tally = useLabelTally(judge.id);
  const logs = `The labelled logs (${useLabelCounts(judge.id) ?? "…"})`;
  return (
    <Form
      label="Start calibrating"
      form={form}
      submit={(once) => api.post("/v1/criteria/{id}/calibrate", { params: { id: judge.id }, body, ...once })}
      onDone={onDone}
      refusal={!dataset_id && tally && tally.pass + tally.fail === 0 ? NO_LABELS : null}
    >
      <Text>{judge.judge_model} grades each labelled answer once, and its verdicts are set against the labels.</Text>
      <Picker
        label="Labelled answers"
        description="A dataset needs the fields output and label."
        of="/v1/evals/datasets"
        projectId={judge.project_id}
        none={logs}
        {...form.getInputProps("dataset_id")}
      />
      {dataset_id && (
        <Picker
          label="Template"
          of="/v1/templates"
          projectId={judge.project_id}
          none="None"
          {...form.getInputProps("template_id")}
        />
      )}
      <LoggingOffer />
    </Form>
  );
}

function Disagreements({ id }: { id: string }) {
  const disagreements = usePages("/v1/criteria/{id}/disagreements", { params: { id }, query: { limit: 5 } });
  return (
    <Paged query={disagreements} empty={<Text c="dimmed">The judge agreed with every label.</Text>}>
      {(items) => items.map((item) => <Item key={item.source_id} {...item} />)}
    </Paged>
  );
}

function Item({ source_id, label, verdict, prompt, answer, reason, critique }: Disagreement) {
  const isLogging = useSession().workspace.request_logging;
  return (
    <Stack component="article" className="well" gap="xs" aria-label={source_id}>
      <Group justify="space-between" gap="xs">
        <span className="caption">{source_id}</span>
        <Status tone="warning" label={`Labelled ${label}, judged ${verdict}`} />
      </Group>
      {prompt === null && (
        <Text c="dimmed">
          {isLogging
            ? "Its text was erased, or logging was off for this calibration."
            : "Its text is shown only while logging is on."}
        </Text>
      )}
      <div className="columns">
        <Stack gap="xs">
          <Transcript messages={prompt ?? []} />
        </Stack>
        <Stack gap="xs">
          <Passage label="Answer" text={answer} />
          <Passage label="The judge's reason" text={reason} />
          <Passage label="The label's note" text={critique} />
        </Stack>
      </div>
    </Stack>
  );
}
