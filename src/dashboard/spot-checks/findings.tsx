import { Text } from "@mantine/core";
import type { GateCheck, Run, Scorer, SpotCheckResults } from "../../client/index.ts";
import { gravest } from "../../core/gate/wording.ts";
import { DECISIONS, requirement } from "../report/wording.ts";
import { armName, hundredths } from "../ui/format.ts";
import { IntervalPlot, type PlotRow, type Threshold } from "../ui/intervals.tsx";

interface FindingsProps {
  run: Run;
  scorer: Scorer;
  found: SpotCheckResults;
  /** The gate's checks of this score. */
  checks: GateCheck[];
}

/** People's figures beside the judge's. */
export function Findings({ run: { results }, scorer, found, checks }: FindingsProps) {
  const whole = checks.filter(({ slice }) => slice === null);
  const wins = whole.filter(({ measure }) => measure === "win_rate");
  const margins = whole.filter(({ bound }) => bound === "margin");
  const rates = whole.filter((check) => !wins.includes(check) && !margins.includes(check));
  const judgedPairs = (model: string) => results?.per_candidate.find((each) => each.model === model);

  const passRates = found.per_model.flatMap(({ model, pass_rate, ci }) => {
    const judged = results?.per_model.find((each) => each.model === model)?.scores[scorer.name];
    return rowsOf(model, rates, { value: pass_rate, ci }, { value: judged?.rate ?? null, ci: judged?.ci ?? null });
  });
  const differences = found.per_candidate.flatMap(({ model, difference, ci }) => {
    const judged = judgedPairs(model)?.scores[scorer.name];
    const byJudge = { value: judged?.difference ?? null, ci: judged?.ci ?? null };
    return rowsOf(model, margins, { value: difference, ci }, byJudge);
  });
  const winRates = found.per_candidate.flatMap(({ model, win_rate, win_rate_ci }) => {
    const judged = judgedPairs(model);
    const byJudge = { value: judged?.win_rate ?? null, ci: judged?.win_rate_ci ?? null };
    return rowsOf(model, wins, { value: win_rate, ci: win_rate_ci }, byJudge);
  });
  if (scorer.kind === "pairwise")
    return <Plot title="Win rate against the baseline" rows={winRates} checks={wins} reference={0.5} />;
  return (
    <>
      <Plot title="Pass rate" rows={passRates} checks={rates} />
      <Plot title="Pass rate minus the baseline's" rows={differences} checks={margins} reference={0} unit=" pts" />
      {found.per_model.map(({ model, judge_tpr, judge_tnr }) => (
        <Text key={model}>
          <strong>{armName(model)}:</strong> {agreement("passed", judge_tpr)} {agreement("failed", judge_tnr)}
        </Text>
      ))}
    </>
  );
}

function agreement(verdict: "passed" | "failed", rate: number | null): string {
  if (rate === null) return `People ${verdict} no answer that the judge graded.`;
  return `The judge ${verdict} ${hundredths(rate)}% of the answers that people ${verdict}.`;
}

type Estimate = Pick<PlotRow, "value" | "ci">;

function rowsOf(model: string, checks: GateCheck[], people: Estimate, judge: Estimate): PlotRow[] {
  const check = gravest(checks.filter((each) => each.model === model));
  // The gate's interval is wider where it has had more than one chance to pass.
  const decided = check?.basis === "spot_check" && check.ci ? { value: check.actual, ci: check.ci } : people;
  const group = armName(model);
  return [
    { group, label: "People", tone: check && DECISIONS[check.decision].tone, ...decided },
    { group, label: "The judge", faint: true, ...judge },
  ];
}

interface PlotProps {
  title: string;
  rows: PlotRow[];
  checks: GateCheck[];
  reference?: number;
  unit?: " pts";
}

function Plot({ title, checks, ...plot }: PlotProps) {
  if (plot.rows.length === 0) return null;
  const thresholds = [...new Map(checks.map((check) => [requirement(check), check]))].map(
    ([label, { bound, required }]): Threshold => ({
      label,
      value: bound === "margin" ? -required : required,
      failing: bound === "max" ? "above" : "below",
    }),
  );
  return (
    <div>
      <Text fw={600}>{title}</Text>
      <IntervalPlot {...plot} thresholds={thresholds} />
    </div>
  );
}
