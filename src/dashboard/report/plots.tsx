import type { GateCheck, Results, Run, Scorer } from "../../client/index.ts";
import { armName, count } from "../ui/format.ts";
import { IntervalPlot, type PlotRow } from "../ui/intervals.tsx";
import { Section } from "../ui/layout.tsx";
import { Checks } from "./checks.tsx";
import { Correction } from "./correction.tsx";
import { Differences, WinRates } from "./paired-plots.tsx";
import {
  type Basis,
  checksOn,
  criterionOf,
  figuresOf,
  intervalsNote,
  scoreIn,
  testsRate,
  thresholdsOf,
  toneOf,
  untestedScores,
} from "./scores.ts";

export interface PlotsProps {
  run: Run;
  results: Results;
  /** Their thresholds are drawn on the plots. */
  checks: GateCheck[];
}

/** The run's own checks one by one, and a plot for each of its scores. */
export function Plots(props: PlotsProps) {
  const { run } = props;
  const ownChecks = run.gate_result?.checks ?? [];
  return (
    <>
      {ownChecks.length > 1 && <Checks checks={ownChecks} />}
      {run.certified && <Differences {...props} />}
      {run.scorers.map(
        (scorer) => scorer.kind !== "pairwise" && <Rates key={scorer.name} {...props} scorer={scorer} />,
      )}
      {!run.certified && <Differences {...props} />}
      <WinRates {...props} />
    </>
  );
}

const ROW_LABELS: Record<Basis, string> = {
  exact: "",
  judge: "Observed",
  calibration: "Corrected",
  spot_check: "People",
};

function Rates({ run, results, checks, scorer }: PlotsProps & { scorer: Scorer }) {
  const criterion = criterionOf(scorer);
  const tests = checksOn(checks, scorer).filter((check) => testsRate(check, scorer));
  const ofSlices = checks.filter((check) => check.score === scorer.name && check.slice && testsRate(check, scorer));
  const isByPeople = tests.some(({ basis }) => basis === "spot_check");
  const scores = results.per_model.flatMap((arm) => scoreIn(arm.scores, scorer.name) ?? []);
  const rows = run.arms.flatMap(({ label }, position) => {
    // People's labels need no calibration, so its lack is then no news.
    const figures = figuresOf(run, scorer, label).filter(
      ({ basis, value, checks }) => !isByPeople || basis !== "calibration" || value !== null || checks.length > 0,
    );
    const role = run.suite || run.arms.length === 1 ? undefined : position === 0 ? "baseline" : "candidate";
    return figures.map(({ checks, basis, ...figure }, row): PlotRow => {
      const inSlices = ofSlices.filter((check) => check.model === label && check.basis === basis);
      const tone = toneOf([...checks, ...inSlices]);
      const faint = !tone && (isByPeople || figures.slice(row + 1).some(({ value }) => value !== null));
      return {
        ...figure,
        group: armName(label),
        label: ROW_LABELS[basis] || (role ?? ""),
        note: row === 1 ? role : undefined,
        tone,
        faint,
      };
    });
  });
  const notes = [
    meaningOf(scorer),
    run.lower_is_better.includes(scorer.name) && "Lower is better.",
    scores[0]?.left_out && `It does not apply to ${count(scores[0].left_out)} of the samples.`,
    untestedScores(run).includes(scorer.name) && "It has no threshold.",
    intervalsNote(tests),
    ofSlices.length > 0 && "It must hold in every slice too, and a colour is that of the worst.",
    isByPeople && "The gate goes by people's labels.",
  ];
  return (
    <Section title={titleOf(run, scorer)} about={notes.filter(Boolean).join(" ")}>
      <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} />
      {criterion && !isByPeople && <Correction criterion={criterion} scores={scores} />}
    </Section>
  );
}

function titleOf({ scorers }: Run, scorer: Scorer): string {
  if (scorer.metric) return scorer.name;
  if (scorer.kind === "assertions") return "Assertion pass rate";
  if (!criterionOf(scorer)) return scorer.name;
  return scorers.filter(criterionOf).length > 1 ? `Pass rate: ${scorer.name}` : "Pass rate";
}

const MEANINGS = {
  assertions: "Answers that pass every assertion.",
  exact_match: "Answers that equal the expected one.",
  pii_leak: "Answers that hold personal data.",
  supplied: "Verdicts that came with the answers, which Assay did not check.",
};

function meaningOf(scorer: Scorer): string {
  if (!("model" in scorer)) return MEANINGS[scorer.kind];
  const criterion = criterionOf(scorer);
  return criterion ? `Judged on ${criterion.name}.` : `Judged by ${scorer.model}, whose mistakes are not measured.`;
}
