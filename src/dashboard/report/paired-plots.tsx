// Each candidate against the baseline, on the same prompts.
import { Text } from "@mantine/core";
import type { CandidateResults } from "../../client/index.ts";
import { IntervalPlot } from "../charts/interval-plot.tsx";
import { armName, count } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import type { FindingsProps } from "./findings.tsx";
import { thresholdsOf, toneOf } from "./plot-marks.ts";
import { whyNull } from "./wording.ts";

export function Noninferiority({ run, results, checks }: FindingsProps) {
  const tests = checks.filter(({ bound }) => bound === "margin");
  if (tests.length === 0) return null;
  const measures = Map.groupBy(tests, ({ model, measure }) => `${measure} ${model}`);
  const rows = [...measures.values()].flatMap((group) =>
    group.slice(0, 1).map(({ model, measure, actual, ci }) => ({
      group: model,
      label: measure === "pass_rate_difference" ? "True rate" : "Assertions",
      value: actual,
      ci,
      missing: "Refused",
      tone: toneOf(group, model),
    })),
  );
  const about = `Each candidate minus the baseline (${armName(run.baseline_model)}). To pass, its whole interval must stay out of the shade.`;
  return (
    <Section title="Noninferiority" about={about}>
      <IntervalPlot rows={rows} unit=" pts" thresholds={thresholdsOf(tests)} reference={0} />
      <PairCounts
        pairs={results.per_candidate.flatMap(({ model, verdict_pairs }) =>
          verdict_pairs ? { model, ...verdict_pairs } : [],
        )}
      />
    </Section>
  );
}

export function WinRates({ run, results, checks }: FindingsProps) {
  const tests = checks.filter(({ measure }) => measure === "win_rate");
  if (results.per_candidate.length === 0 || (tests.length === 0 && run.eval_kind !== "comparison")) return null;
  const rows = results.per_candidate.map(({ model, win_rate, win_rate_ci, null_reasons }) => ({
    group: model,
    label: "Win rate",
    value: win_rate,
    ci: win_rate_ci,
    missing: whyNull(null_reasons.win_rate),
    tone: toneOf(tests, model),
  }));
  const about = `Against ${armName(run.baseline_model)}, with a tie as half a win, so 50% is even. The judge's verdicts are taken as right.`;
  return (
    <Section title="Win rate" about={about}>
      <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} reference={0.5} />
      <PairCounts pairs={results.per_candidate} />
    </Section>
  );
}

function PairCounts({ pairs }: { pairs: Pick<CandidateResults, "model" | "wins" | "losses" | "ties" | "unscored">[] }) {
  return pairs.map(({ model, wins, losses, ties, unscored }) => (
    <Text key={model} c="dimmed">
      {model} won {count(wins)}, lost {count(losses)} and tied {count(ties)}
      {unscored > 0 && `, with ${count(unscored)} unscored`}.
    </Text>
  ));
}
