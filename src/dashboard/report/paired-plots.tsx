// The plots that hold each candidate against the baseline.

import { Text } from "@mantine/core";
import type { GateCheck, PairedScore, Scorer } from "../../client/index.ts";
import { armName, count } from "../ui/format.ts";
import { IntervalPlot, type PlotRow } from "../ui/intervals.tsx";
import { Section } from "../ui/layout.tsx";
import type { PlotsProps } from "./plots.tsx";
import { checksOn, criterionOf, intervalsNote, isJudged, scoreIn, thresholdsOf, toneOf } from "./scores.ts";
import { whyNull } from "./wording.ts";

interface Pairing {
  model: string;
  scorer: Scorer;
  pairs: PairedScore;
  tests: GateCheck[];
  /** The same checks in each slice. */
  ofSlices: GateCheck[];
}

function pairingsOf({ run, results, checks }: PlotsProps, isTest: (check: GateCheck) => boolean): Pairing[] {
  return results.per_candidate.flatMap(({ model, scores }) =>
    run.scorers.flatMap((scorer) => {
      const pairs = scoreIn(scores, scorer.name);
      const all = checks.filter((check) => check.score === scorer.name && check.model === model && isTest(check));
      const ofSlices = all.filter(({ slice }) => slice);
      return pairs ? { model, scorer, pairs, tests: checksOn(all, scorer), ofSlices } : [];
    }),
  );
}

/** The gate's own figure, where it tested one. */
function rowOf(
  { model, scorer, tests: [test, ...others], ofSlices }: Pairing,
  untested: Pick<PlotRow, "value" | "ci">,
): PlotRow {
  const names = { group: armName(model), label: scorer.name };
  if (!test) return { ...names, ...untested, missing: whyNull("no_samples") };
  const missing = test.decision === "refused" ? "Refused" : "Awaits labels";
  return { ...names, value: test.actual, ci: test.ci, missing, tone: toneOf([test, ...others, ...ofSlices]) };
}

export function Differences(props: PlotsProps) {
  const { run } = props;
  const pairings = pairingsOf(props, ({ bound }) => bound === "margin").filter(
    ({ scorer }) => scorer.kind !== "pairwise",
  );
  const tests = pairings.flatMap((pairing) => pairing.tests);
  if (pairings.length === 0 || (run.suite && tests.length === 0)) return null;
  // A margin is drawn across a whole plot, so scores with different ones do not share a plot.
  const byMargins = Map.groupBy(pairings, ({ tests }) => tests.map(({ required }) => required).join());
  const unchecked = new Set(
    pairings.flatMap(({ scorer, tests }) =>
      tests.length === 0 && isJudged(scorer) && criterionOf(scorer)?.trust !== "trusted" ? scorer.name : [],
    ),
  );
  const notes = [
    `How much better each candidate is than the baseline (${armName(run.baseline_model)}), on the same samples.`,
    unchecked.size > 0 && `The gain on ${[...unchecked].join(" and ")} rests on a judge that is not trusted.`,
    tests.length > 0 && "To pass, its whole interval must stay out of the shade.",
    pairings.some(({ ofSlices }) => ofSlices.length > 0) && "So must each slice's, and a colour is that of the worst.",
    intervalsNote(tests),
  ];
  return (
    <Section
      title={tests.length > 0 ? "Noninferiority" : "Against the baseline"}
      about={notes.filter(Boolean).join(" ")}
    >
      {[...byMargins].map(([margins, group]) => (
        <IntervalPlot
          key={margins}
          rows={group.map((each) => rowOf(each, { value: each.pairs.difference, ci: each.pairs.ci }))}
          unit=" pts"
          thresholds={thresholdsOf(group.flatMap((each) => each.tests))}
          reference={0}
        />
      ))}
      <PairCounts pairings={pairings} />
    </Section>
  );
}

export function WinRates(props: PlotsProps) {
  const { run, results } = props;
  // The results have a win rate for this score alone. The gate may have tested others.
  const deciding = run.scorers.find(({ kind }) => kind === "pairwise") ?? run.scorers.find(criterionOf);
  const pairings = pairingsOf(props, ({ measure }) => measure === "win_rate").filter(
    ({ scorer, tests }) => tests.length > 0 || (scorer === deciding && run.eval_kind === "comparison"),
  );
  if (pairings.length === 0) return null;
  const tests = pairings.flatMap((pairing) => pairing.tests);
  const rows = pairings.map((pairing) => {
    const candidate = results.per_candidate.find(({ model }) => model === pairing.model);
    return rowOf(pairing, { value: candidate?.win_rate ?? null, ci: candidate?.win_rate_ci ?? null });
  });
  const notes = [
    `Against ${armName(run.baseline_model)}, with a tie as half a win, so 50% is even.`,
    tests.some(({ basis }) => basis === "spot_check")
      ? "The gate goes by people's labels."
      : "The judge's verdicts are taken as right.",
    intervalsNote(tests),
  ];
  return (
    <Section title="Win rate" about={notes.join(" ")}>
      <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} reference={0.5} />
      <PairCounts pairings={pairings} />
    </Section>
  );
}

function PairCounts({ pairings }: { pairings: Pairing[] }) {
  return (
    <div>
      {pairings.map(({ model, scorer, pairs: { wins, losses, ties, unscored } }) => (
        <Text key={`${model} ${scorer.name}`} c="dimmed">
          On {scorer.name}
          {isJudged(scorer) && ", by the judge's word"}, {model} won {count(wins)}, lost {count(losses)} and tied{" "}
          {count(ties)}
          {unscored > 0 && `, with ${count(unscored)} unscored`}.
        </Text>
      ))}
    </div>
  );
}
