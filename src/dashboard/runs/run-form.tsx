import {
  type ButtonProps,
  Checkbox,
  NativeSelect,
  NumberInput,
  Stack,
  TagsInput,
  Text,
  TextInput,
} from "@mantine/core";
import { type UseFormReturnType, useForm } from "@mantine/form";
import { useEffect, useEffectEvent, useState } from "react";
import { useLocation } from "wouter";
import type { Run } from "../../client/index.ts";
import { DEFAULT_OUTPUT_TOKENS, MAX_CANDIDATES, MAX_SLICE_KEYS, REUSE } from "../../core/limits.ts";
import { isRefusal, useAll } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { useProjectOf, useSession } from "../session/session.ts";
import { LoggingOffer } from "../settings/settings-page.tsx";
import { DialogButton } from "../ui/buttons.tsx";
import { FieldGroup, Form } from "../ui/form.tsx";
import { count } from "../ui/format.ts";
import { Picker } from "../ui/pickers.tsx";
import { isStored, newArm, STORED_ANSWERS } from "./arm-draft.ts";
import { ArmFields } from "./arm-fields.tsx";
import { CheckFields, ThresholdFields } from "./check-fields.tsx";
import { type DatasetContents, useDatasetContents } from "./dataset-contents.ts";
import { draftOfRun } from "./draft-of-run.ts";
import { Figures, useEstimate } from "./estimate.tsx";
import { emptyDraft, hasScore, type Known, pathOf, type RunDraft, requestOf } from "./run-draft.ts";

export interface Fields {
  form: UseFormReturnType<RunDraft>;
}

type Given = Partial<RunDraft>;

/** A page that lists no runs goes on to the new run's report. */
export function NewRunButton({ given = {} }: { given?: Given }) {
  const [location, navigate] = useLocation();
  return (
    <DialogButton label="New run" scope="evals:write">
      {(close) => (
        <RunForm
          given={given}
          onDone={({ id }) => (location.startsWith("/runs") ? close() : navigate(`/runs/${id}`))}
        />
      )}
    </DialogButton>
  );
}

export function RunAgainButton({ run, ...button }: { run: Run } & Pick<ButtonProps, "size" | "variant">) {
  const [, navigate] = useLocation();
  const reportHref = useReportHref();
  const draft = draftOfRun(run);
  if (run.suite) return null;
  return (
    <DialogButton
      label="Run again"
      scope="evals:write"
      disabledReason={
        !draft && "This run has settings that the form cannot show. Start it as it was started, or choose New run."
      }
      {...button}
    >
      {(close) => (
        <RunForm
          given={draft ?? {}}
          project={run}
          onDone={({ id }) => {
            close();
            navigate(reportHref(id));
          }}
        />
      )}
    </DialogButton>
  );
}

interface RunFormProps {
  given: Given;
  /** Default: the one in view. */
  project?: { project_id: string };
  onDone(run: Run): void;
}

function RunForm({ given, project, onDone }: RunFormProps) {
  useProjectOf(project);
  const { api, projectId } = useSession();
  const [initialValues] = useState(() => ({ ...emptyDraft(), ...given }));
  const form = useForm({ initialValues });
  const { dataset_id, arms } = form.values;
  const contents = useDatasetContents(dataset_id);
  useStoredArms(form, contents);
  const { data: judges = [] } = useAll("/v1/criteria", { query: { project_id: projectId } });
  const known: Known = {
    judges,
    hasOwnAssertions: contents.fields.includes("assertions"),
    // A model's answers come with no scores.
    suppliedScores: arms.every(isStored) ? contents.scoresOf(arms.map(({ source }) => source)) : [],
  };
  const request = requestOf(form.values, known, projectId);
  const estimate = useEstimate(request, arms.every(({ source }) => source.trim()) && hasScore(form.values, known));
  return (
    <Form
      label="Start the run"
      form={form}
      pathOf={pathOf}
      submit={(once) => api.post("/v1/evals", { body: request, ...once }) as Promise<Run>}
      onDone={onDone}
      isWaiting={contents.isLoading}
      refusal={isRefusal(estimate.error) ? estimate.error : null}
    >
      <div className="fields">
        <TextInput
          label="Name"
          description="Runs of one name share a chart."
          placeholder="Optional"
          data-autofocus
          {...form.getInputProps("name")}
        />
        <TextInput
          label="Revision"
          description="What changed since the last try."
          placeholder="Optional"
          {...form.getInputProps("revision")}
        />
      </div>
      <SampleFields form={form} sliceKeys={contents.sliceKeys} />
      <ArmFields form={form} stored={contents.stored} />
      <CheckFields form={form} judges={judges} fields={contents.fields} />
      <ThresholdFields form={form} known={known} />
      <CostFields form={form} />
      <LoggingOffer />
      {!isRefusal(estimate.error) && (
        <Stack className="well" gap="xs" role="status" aria-label="Estimate">
          {estimate.data ? <Figures {...estimate.data} /> : <Text c="dimmed">{estimate.placeholder}</Text>}
        </Stack>
      )}
    </Form>
  );
}

/** A dataset's own answers become the arms when it is chosen, unless a model was named or the form came filled in. */
function useStoredArms(form: Fields["form"], { isLoaded, stored }: DatasetContents) {
  const { dataset_id, arms } = form.values;
  const offer = useEffectEvent(() => {
    if (!form.isDirty() && arms.some(({ source }) => source)) return;
    if (!arms.every((arm) => isStored(arm) || (arm.source === "" && arm.system === ""))) return;
    const named = stored.filter((choice) => choice !== STORED_ANSWERS);
    const sources = named.length > 0 ? named : [stored[0] ?? ""];
    const wasDirty = form.isDirty();
    const offered = sources.slice(0, MAX_CANDIDATES + 1).map((source) => newArm(source));
    form.setFieldValue("arms", offered);
    if (!wasDirty) form.resetDirty({ ...form.getValues(), arms: offered });
  });
  useEffect(() => {
    if (dataset_id && isLoaded) offer();
  }, [dataset_id, isLoaded]);
}

const PERIODS = [
  { value: "", label: "Any time" },
  { value: "1d", label: "The last day" },
  { value: "7d", label: "The last 7 days" },
  { value: "30d", label: "The last 30 days" },
];

function SampleFields({ form, sliceKeys }: Fields & { sliceKeys: string[] }) {
  return (
    <FieldGroup legend="Samples">
      <div className="fields">
        <Picker label="From" of="/v1/evals/datasets" none="Logged traffic" {...form.getInputProps("dataset_id")} />
        {form.values.dataset_id ? (
          <Picker label="Template" of="/v1/templates" none="None" {...form.getInputProps("template_id")} />
        ) : (
          <>
            <TextInput label="Tag" placeholder="Any" {...form.getInputProps("tag")} />
            <NativeSelect label="Period" data={PERIODS} {...form.getInputProps("since")} />
          </>
        )}
        <NumberInput
          label="How many"
          placeholder={form.values.dataset_id ? "All" : "Automatic"}
          allowDecimal={false}
          {...form.getInputProps("sample_count")}
        />
      </div>
      <TagsInput
        label="Slice by"
        description="Each value of such a column, or key of metadata, gets results of its own."
        placeholder={sliceKeys.length > 0 ? `Such as ${sliceKeys[0]}` : "Optional"}
        data={sliceKeys}
        maxTags={MAX_SLICE_KEYS}
        {...form.getInputProps("slice_by")}
      />
    </FieldGroup>
  );
}

function CostFields({ form }: Fields) {
  return (
    <FieldGroup legend="Time and cost">
      <Checkbox
        label="Stop early"
        description="Ends the run once its thresholds are clearly met or missed, by a stricter test."
        {...form.getInputProps("stop_early", { type: "checkbox" })}
      />
      <Checkbox
        label="Reuse earlier answers"
        description={`Takes the answers and verdicts of the same calls in the last ${REUSE.days} days, at no cost. A model may have changed since.`}
        {...form.getInputProps("reuse", { type: "checkbox" })}
      />
      <div className="fields">
        <NumberInput label="Cost cap, in USD" placeholder="None" {...form.getInputProps("max_cost_usd")} />
        <NumberInput
          label="Answers to each case"
          placeholder="1"
          allowDecimal={false}
          {...form.getInputProps("repeats")}
        />
        <NumberInput
          label="Longest answer, in tokens"
          placeholder={count(DEFAULT_OUTPUT_TOKENS)}
          allowDecimal={false}
          {...form.getInputProps("max_output_tokens")}
        />
      </div>
    </FieldGroup>
  );
}
