import { Button, NativeSelect, Text } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useMutation } from "@tanstack/react-query";
import { AssayError, type GateCheck, type Run } from "../../client/index.ts";
import { gravest } from "../../core/gate/wording.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { useSession } from "../session/session.ts";
import { ErrorMessage } from "../ui/errors.tsx";
import { PercentInput } from "../ui/form.tsx";
import { rateOf } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { Banner } from "../ui/status.tsx";
import { Reason } from "./decision.tsx";
import { criterionOf, isJudged } from "./scores.ts";
import { DECISIONS, testableThresholds, thresholdName } from "./wording.ts";

interface TrialProps {
  run: Run;
  /** The checks of the threshold that was tried, one for each arm. */
  trial: GateCheck[];
  onTrial(checks: GateCheck[]): void;
}

/** Asks the gate about a threshold that the run did not declare. */
export function TryThreshold({ run, trial, onTrial }: TrialProps) {
  const { api } = useSession();
  const hasCandidates = !run.suite && run.arms.length > 1;
  const parameters = testableThresholds({
    hasCriterion: run.scorers.some(criterionOf),
    hasPairs: hasCandidates && (run.criterion !== null || run.rubric !== null),
    hasAssertions: run.scorers.some(({ kind }) => kind === "assertions"),
    hasExactPairs: hasCandidates && !run.scorers.every(isJudged),
  });
  const form = useForm({
    initialValues: { parameter: parameters[0] as keyof GateParameters, percent: "" },
    onValuesChange: () => onTrial([]),
  });
  const ask = useMutation({
    async mutationFn({ parameter, percent }: typeof form.values) {
      const rate = rateOf(percent);
      // The gate adds a requested threshold to the run's own, and decides on them all.
      const { checks, reason } = await api.evals.gate(run.id, { [parameter]: rate });
      const tried = checks.filter(({ check, required, slice }) => check === parameter && required === rate && !slice);
      if (tried.length === 0) throw new AssayError(reason);
      return tried;
    },
    onSuccess: (checks) => onTrial(checks),
  });
  const worst = gravest(trial);
  if (parameters.length === 0) return null;
  const isMargin = form.values.parameter === "noninferiority_margin";
  const choices = parameters.map((value) => ({ value, label: thresholdName(value) }));
  return (
    <Section
      title="Try a threshold"
      about="A trial is not recorded, and leaves the decision as it is. For evidence, set the threshold before a run starts."
    >
      <form className="fields" onSubmit={form.onSubmit((values) => ask.mutate(values))}>
        <NativeSelect label="Measure" data={choices} {...form.getInputProps("parameter")} />
        <PercentInput
          label={isMargin ? "At most" : "At least"}
          inPoints={isMargin}
          required
          {...form.getInputProps("percent")}
        />
        <Button type="submit" variant="default" loading={ask.isPending} mr="auto">
          Try it
        </Button>
      </form>
      <ErrorMessage error={ask.error} />
      {worst && (
        <div role="status">
          <Banner
            name="Trial"
            tentative
            tone={worst.decision === "pass" ? "info" : DECISIONS[worst.decision].tone}
            label={`Trial only: this threshold alone would say ${worst.decision}`}
          >
            {trial.map(({ reason }) => (
              <Text key={reason}>
                <Reason text={reason} />
              </Text>
            ))}
          </Banner>
        </div>
      )}
    </Section>
  );
}
