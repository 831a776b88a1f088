import { Checkbox, NumberInput, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { type UseFormReturnType, useForm } from "@mantine/form";
import { useDebouncedValue } from "@mantine/hooks";
import { skipToken, useQuery } from "@tanstack/react-query";
import type { DryRun, NewRun } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { isRefusal } from "../data.ts";
import { thresholdName } from "../report/wording.ts";
import { useSession } from "../session/session.ts";
import { LoggingOffer } from "../settings/settings-page.tsx";
import { Warnings } from "../ui/errors.tsx";
import { FieldGroup, Form, PercentInput } from "../ui/form.tsx";
import { count, dollars } from "../ui/format.ts";
import { ModelPicker, ModelsPicker, Picker } from "../ui/pickers.tsx";
import { AssertionFields } from "./assertion-fields.tsx";
import { EMPTY_DRAFT, isPairwise, type RunDraft, requestOf, thresholdsFor } from "./run-draft.ts";

interface Fields {
  form: UseFormReturnType<RunDraft>;
}

export function RunForm({ onDone }: { onDone(): void }) {
  const { api, projectId } = useSession();
  const form = useForm({ initialValues: EMPTY_DRAFT });
  const request = requestOf(form.values, projectId);
  const estimate = useEstimate(request);
  return (
    <Form
      label="Start the run"
      form={form}
      pathOf={(param) => param.replace(/^sample_filters(\.|$)/, "") || "dataset_id"}
      submit={(once) => api.post("/v1/evals", { body: request, ...once })}
      onDone={onDone}
      refusal={isRefusal(estimate.error) ? estimate.error : null}
    >
      <div className="fields">
        <TextInput label="Name" placeholder="Optional" data-autofocus {...form.getInputProps("name")} />
        <NumberInput label="Cost cap, in USD" placeholder="None" {...form.getInputProps("max_cost_usd")} />
      </div>
      <SampleFields form={form} />
      <ModelFields form={form} />
      <CheckFields form={form} />
      <ThresholdFields form={form} />
      <LoggingOffer />
      {!isRefusal(estimate.error) && (
        <Stack className="well" gap="xs" role="status" aria-label="Estimate">
          {estimate.data ? <Figures {...estimate.data} /> : <Text c="dimmed">{estimate.placeholder}</Text>}
        </Stack>
      )}
    </Form>
  );
}

function SampleFields({ form }: Fields) {
  return (
    <FieldGroup legend="Samples">
      <div className="fields">
        <Picker label="From" of="/v1/evals/datasets" none="Logged traffic" {...form.getInputProps("dataset_id")} />
        {form.values.dataset_id ? (
          <Picker label="Template" of="/v1/templates" none="None" {...form.getInputProps("template_id")} />
        ) : (
          <TextInput label="Tag" placeholder="Any" {...form.getInputProps("tag")} />
        )}
        <NumberInput
          label="How many"
          placeholder="Automatic"
          allowDecimal={false}
          {...form.getInputProps("sample_count")}
        />
      </div>
    </FieldGroup>
  );
}

function ModelFields({ form }: Fields) {
  return (
    <FieldGroup legend="Models">
      <div className="fields">
        {!form.values.isStored && <ModelPicker label="Baseline" required {...form.getInputProps("baseline_model")} />}
        <ModelsPicker label="Candidates" placeholder="Optional" {...form.getInputProps("candidate_models")} />
      </div>
      <Checkbox
        label="Use the stored answers as the baseline"
        description="With a candidate, this is a certified switch test."
        {...form.getInputProps("isStored", { type: "checkbox" })}
      />
    </FieldGroup>
  );
}

function CheckFields({ form }: Fields) {
  return (
    <FieldGroup legend="Checks">
      <Picker label="Judge" of="/v1/criteria" none="None" {...form.getInputProps("criterion_id")} />
      {isPairwise(form.values) && (
        <div className="fields">
          <Textarea label="Or compare pairs by a rubric" rows={1} resize="vertical" {...form.getInputProps("rubric")} />
          <ModelPicker label="Model that compares" placeholder="The project's" {...form.getInputProps("judge_model")} />
        </div>
      )}
      <AssertionFields form={form} />
    </FieldGroup>
  );
}

function ThresholdFields({ form }: Fields) {
  const names = thresholdsFor(form.values);
  if (names.length === 0) return null;
  return (
    <FieldGroup legend="Thresholds">
      <Text size="xs" c="dimmed">
        Recorded before any result exists. Without one, the run measures but does not decide.
      </Text>
      <div className="fields">
        {names.map((name) => (
          <PercentInput
            key={name}
            label={thresholdName(name)}
            inPoints={name === "noninferiority_margin"}
            placeholder={name === "noninferiority_margin" ? "At most" : "At least"}
            {...form.getInputProps(`gate.${name}`)}
          />
        ))}
      </div>
    </FieldGroup>
  );
}

/** A dry run reads every sample, so it waits for a pause in the typing. */
const PAUSE_MS = 400;

/** What the run would cost as the form now stands, or why it would be refused. */
function useEstimate({ name: _, ...request }: NewRun) {
  const { api } = useSession();
  const { baseline_model, criterion_id, rubric, assertions = [] } = request;
  const isComplete = baseline_model && (criterion_id || rubric || assertions.length > 0);
  const current = isComplete ? JSON.stringify(request) : null;
  const [settled] = useDebouncedValue(current, PAUSE_MS);
  const { data, error } = useQuery({
    queryKey: ["dry run", settled],
    queryFn: settled ? () => api.evals.dryRun(JSON.parse(settled)) : skipToken,
    // A refusal is asked again when the user returns from mending its cause in another tab.
    staleTime: ({ state }) => (state.data ? "static" : 0),
    gcTime: 0,
  });
  if (!current) return { placeholder: "Choose a baseline and a check to see the size and cost." };
  if (current !== settled) return { placeholder: "Estimating…" };
  return { data, error, placeholder: error ? "No estimate: the server did not answer." : "Estimating…" };
}

function Figures({
  sample_count,
  required_samples,
  estimated_cost_usd: cost,
  null_reasons,
  certified,
  warnings,
}: DryRun) {
  return (
    <>
      <Text>
        <strong>
          {counted(sample_count, "sample")}, {cost === null ? "cost unknown" : `roughly ${dollars(cost)}`}.
        </strong>{" "}
        {null_reasons.estimated_cost_usd} {certified && "This is a certified switch test. "}
        {required_samples !== null &&
          `Equally good models need ${count(required_samples)} samples to pass four times in five.`}
      </Text>
      <Warnings warnings={warnings.filter(({ code }) => code !== "content_not_kept")} />
    </>
  );
}
