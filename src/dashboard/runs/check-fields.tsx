import { Checkbox, Group, MultiSelect, Stack, Text, Textarea } from "@mantine/core";
import type { Criterion, Dataset } from "../../client/index.ts";
import { MAX_CRITERIA } from "../../core/limits.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { JudgeForm } from "../judges/judges-page.tsx";
import { thresholdName } from "../report/wording.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { FieldGroup, PercentInput } from "../ui/form.tsx";
import { choicesOf, ModelPicker } from "../ui/pickers.tsx";
import { AssertionFields } from "./assertion-fields.tsx";
import {
  boundsFor,
  isJudged,
  isPairwise,
  JUDGE_THRESHOLDS,
  judgeName,
  type Known,
  METRICS,
  needsJudgeModel,
  thresholdsFor,
} from "./run-draft.ts";
import type { Fields } from "./run-form.tsx";

export function CheckFields({ form, judges, fields }: Fields & { judges: Criterion[]; fields: Dataset["fields"] }) {
  const draft = form.values;
  const offered = METRICS.filter(({ name, needs }) => !needs || fields.includes(needs) || draft.metrics.includes(name));
  return (
    <FieldGroup legend="Checks">
      <Group gap="xs" align="flex-start">
        <MultiSelect
          label="Judges"
          placeholder={draft.criterion_ids.length > 0 ? undefined : "Models that pass or fail each answer"}
          flex="1 1 16rem"
          miw={0}
          data={choicesOf(judges)}
          maxValues={MAX_CRITERIA}
          hidePickedOptions
          nothingFoundMessage={judges.length > 0 ? undefined : "There is none yet. Choose New judge."}
          {...form.getInputProps("criterion_ids")}
        />
        <DialogButton label="New judge" scope="evals:write" variant="default" size="xs" mt={{ xs: 26 }}>
          {(close) => <JudgeForm onCreated={(id) => form.insertListItem("criterion_ids", id)} onDone={close} />}
        </DialogButton>
      </Group>
      {isPairwise(draft) && (
        <Textarea
          label="Or compare pairs by a rubric"
          placeholder="Which answer is more helpful?"
          rows={1}
          resize="vertical"
          {...form.getInputProps("rubric")}
        />
      )}
      <Checkbox.Group aria-label="Metrics" {...form.getInputProps("metrics")}>
        <Stack gap="xs">
          {offered.map(({ name, label }) => (
            <Checkbox key={name} value={name} label={label} />
          ))}
        </Stack>
      </Checkbox.Group>
      {needsJudgeModel(draft) && (
        <ModelPicker
          label="Model that judges by a rubric"
          placeholder="The project's"
          {...form.getInputProps("judge_model")}
        />
      )}
      <AssertionFields form={form} />
    </FieldGroup>
  );
}

const MEANINGS: Record<keyof GateParameters, string> = {
  min_pass_rate: "Allows for the judge's mistakes. Needs a trusted judge, or a spot check.",
  min_observed_pass_rate: "Takes the judge's word, mistakes included.",
  min_win_rate: "Against the baseline. 50% is even.",
  min_assertion_pass_rate: "Answers that pass every assertion.",
  noninferiority_margin: "How much worse than the baseline a candidate may be.",
};

export function ThresholdFields({ form, known }: Fields & { known: Known }) {
  const draft = form.values;
  const names = thresholdsFor(draft, known);
  const bounds = boundsFor(draft, known);
  const { criterion_ids, judge_gates } = draft;
  if (criterion_ids.length + names.length + bounds.length === 0) return null;
  return (
    <FieldGroup legend="Thresholds">
      <Text size="xs" c="dimmed">
        Fill in those that a pass must meet. Without one, the run measures but does not decide.
      </Text>
      <div className="fields thresholds">
        {criterion_ids.flatMap((id) =>
          JUDGE_THRESHOLDS.map((name) => (
            <PercentInput
              key={`${id} ${name}`}
              label={thresholdName(name) + (criterion_ids.length > 1 ? `: ${judgeName(id, known)}` : "")}
              description={MEANINGS[name]}
              placeholder="At least"
              value={judge_gates[id]?.[name]}
              onChange={(percent) =>
                form.setFieldValue("judge_gates", { ...judge_gates, [id]: { ...judge_gates[id], [name]: percent } })
              }
            />
          )),
        )}
        {names.map((name) => (
          <PercentInput
            key={name}
            label={thresholdName(name)}
            description={MEANINGS[name]}
            inPoints={name === "noninferiority_margin"}
            placeholder={name === "noninferiority_margin" ? "At most" : "At least"}
            {...form.getInputProps(`gate.${name}`)}
          />
        ))}
        {bounds.map((each, position) => (
          <PercentInput
            key={each.score}
            label={`${each.score} ${each.bound === "min" ? "at least" : "at most"}`}
            value={each.percent}
            onChange={(percent) => form.setFieldValue("bounds", bounds.with(position, { ...each, percent }))}
          />
        ))}
      </div>
      {draft.slice_by.length > 0 && (
        <Checkbox
          label="In every slice"
          description="Each threshold but a win rate must also hold in each slice."
          {...form.getInputProps("gate.each_slice", { type: "checkbox" })}
        />
      )}
      {isJudged(draft) && (
        <Checkbox
          label="Require a spot check"
          description="When the run ends, you label a random sample of its answers. The decision waits for those labels, so the judge need not be calibrated."
          {...form.getInputProps("gate.spot_check", { type: "checkbox" })}
        />
      )}
    </FieldGroup>
  );
}
