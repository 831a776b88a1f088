import { IntervalPlot, type PlotRow } from "../charts/interval-plot.tsx";
import { armName, count } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import type { FindingsProps } from "./findings.tsx";
import { thresholdsOf, toneOf } from "./plot-marks.ts";
import { whyNull } from "./wording.ts";

/** A plot for each of a suite's metrics. */
export function Scores({ run, results, checks }: FindingsProps) {
  return run.metrics.map((metric) => {
    const tests = checks.filter(({ source, check }) => source === "suite" && check === metric.name);
    const scored = results.per_model.flatMap(({ model, metrics }) =>
      metrics.filter((each) => each.metric === metric.name).map((each) => ({ ...each, model })),
    );
    const rows = scored.map(
      ({ model, score, ci, score_refused }): PlotRow => ({
        label: armName(model),
        value: score,
        ci,
        missing: whyNull(score_refused),
        tone: toneOf(tests, model),
      }),
    );
    const notes = [
      meaningOf(metric),
      tests.length > 0 ? "The threshold tests the score itself, not its interval." : "It has no threshold.",
      ...scored.flatMap(({ model, unscored }) => (unscored > 0 ? `${count(unscored)} unscored for ${model}.` : [])),
      scored[0]?.left_out ? `It does not apply to ${count(scored[0].left_out)} of the cases.` : "",
    ];
    return (
      <Section key={metric.name} title={metric.name} about={notes.join(" ")}>
        <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} />
      </Section>
    );
  });
}

function meaningOf({ name, criterion, judge_model }: FindingsProps["run"]["metrics"][number]): string {
  if (criterion) return `Judged on ${criterion.name}, and corrected for that judge's mistakes.`;
  if (judge_model) return `Judged by ${judge_model}, whose mistakes are not measured.`;
  if (name === "pii_leak") return "Answers that hold personal data. Lower is better.";
  return name === "exact_match" ? "Answers that equal the expected one." : "Answers that pass every assertion.";
}
