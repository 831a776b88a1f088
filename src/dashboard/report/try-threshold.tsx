import { Button, NativeSelect, NumberInput, Text } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useMutation } from "@tanstack/react-query";
import type { Gate, Run } from "../../client/index.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { useSession } from "../session/session.ts";
import { ErrorMessage } from "../ui/error-message.tsx";
import { rateOf } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { Banner } from "../ui/status.tsx";
import { DECISIONS, THRESHOLD_NAMES, testableThresholds } from "./wording.ts";

/** Asks the gate about a threshold that the run did not declare. */
export function TryThreshold({
  run,
  trial,
  onTrial,
}: {
  run: Run;
  trial: Gate | null;
  onTrial(gate: Gate | null): void;
}) {
  const { api } = useSession();
  const parameters = testableThresholds({
    hasCriterion: run.criterion !== null,
    hasPairs: Boolean(run.results?.per_candidate.length),
    hasAssertions: run.assertions.length > 0,
  });
  const form = useForm({
    initialValues: { parameter: parameters[0] as keyof GateParameters, percent: "" },
    onValuesChange: () => onTrial(null),
  });
  const ask = useMutation({
    mutationFn: ({ parameter, percent }: typeof form.values) =>
      api.evals.gate(run.id, { [parameter]: rateOf(percent) }),
    onSuccess: (gate) => onTrial(gate),
  });
  if (parameters.length === 0) return null;
  const isMargin = form.values.parameter === "noninferiority_margin";
  const choices = parameters.map((value) => ({ value, label: THRESHOLD_NAMES[value] }));
  return (
    <Section
      title="Try a threshold"
      about={`A trial ${run.gate_result ? "adds to the run's own thresholds, and " : ""}is not recorded. For evidence, set the threshold before a run starts.`}
    >
      <form className="fields" onSubmit={form.onSubmit((values) => ask.mutate(values))}>
        <NativeSelect label="Measure" data={choices} {...form.getInputProps("parameter")} />
        <NumberInput
          label={isMargin ? "At most, in points" : "At least, in percent"}
          placeholder={isMargin ? "5" : "80"}
          required
          {...form.getInputProps("percent")}
        />
        <Button type="submit" variant="default" loading={ask.isPending} mr="auto">
          Try it
        </Button>
      </form>
      <ErrorMessage error={ask.error} />
      {trial && (
        <div role="status">
          <Banner
            name="Trial"
            tentative
            tone={trial.pass ? "info" : DECISIONS[trial.decision].tone}
            label={`Trial only: the gate would say ${trial.decision}`}
          >
            <Text>{trial.reason}</Text>
          </Banner>
        </div>
      )}
    </Section>
  );
}
