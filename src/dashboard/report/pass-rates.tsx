import type { GateCheck, ModelResults } from "../../client/index.ts";
import { IntervalPlot, type PlotRow } from "../charts/interval-plot.tsx";
import { armName } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { Correction } from "./correction.tsx";
import type { FindingsProps } from "./findings.tsx";
import { thresholdsOf, toneOf } from "./plot-marks.ts";
import { whyNull } from "./wording.ts";

export function PassRates({ run: { criterion, arms }, results, checks }: FindingsProps) {
  if (!criterion) return null;
  const ofObserved = checks.filter(({ measure }) => measure === "observed_pass_rate");
  const ofCorrected = checks.filter(({ measure }) => measure === "corrected_pass_rate");
  const roleOf = (position: number) => (arms.length === 1 ? undefined : position === 0 ? "baseline" : "candidate");
  return (
    <Section title="Pass rate" about={`Judged on ${criterion.name}. Lines are 95% intervals.`}>
      <IntervalPlot
        rows={results.per_model.flatMap((arm, position) => [
          observedRow(arm, ofObserved),
          { ...correctedRow(arm, ofCorrected), note: roleOf(position) },
        ])}
        thresholds={thresholdsOf([...ofCorrected, ...ofObserved])}
      />
      <Correction criterion={criterion} arms={results.per_model} />
    </Section>
  );
}

function observedRow(arm: ModelResults, checks: GateCheck[]): PlotRow {
  const tone = toneOf(checks, arm.model);
  return {
    ...{ group: armName(arm.model), label: "Observed", tone, faint: !tone },
    ...{ value: arm.observed_pass_rate, ci: arm.observed_ci, missing: whyNull(arm.null_reasons.observed_pass_rate) },
  };
}

function correctedRow(arm: ModelResults, checks: GateCheck[]): PlotRow {
  return {
    ...{ group: armName(arm.model), label: "Corrected", tone: toneOf(checks, arm.model) },
    ...{ value: arm.corrected_pass_rate, ci: arm.corrected_ci, missing: whyNull(arm.correction_refused) },
  };
}
