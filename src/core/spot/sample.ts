// Which of a run's samples a spot check draws, and what their labels add up to. The verifier does both again.

import { sha256Hex } from "../digest.ts";
import type { ScoreCounter, ScoreTally, Tallier, Tally } from "../results/tally.ts";
import { failingValue, named, type RunSpec, type Slice } from "../run/spec.ts";
import { kindOf, type Scorer } from "../scorers/scorers.ts";
import type { Count } from "../stats/groups.ts";
import { type Estimate, type Level, NORMAL, STRICT } from "../stats/intervals.ts";
import { type Labelled, STRATA, type StratifiedSample, stratified } from "../stats/stratified.ts";
import type { DrawnAnswer, DrawnSample, SpotLabel, SpotResults, SpotVerdict } from "./schema.ts";

export const judgedScorers = (scorers: Scorer[]) => scorers.filter((scorer) => kindOf(scorer).judging);

export const positionOf = ({ scorers }: RunSpec, score: string) => scorers.findIndex(({ name }) => name === score);

/** The `size` samples whose seeded hashes are lowest, of those that the score applies to and no earlier round drew. */
export function drawIndexes(eligible: number[], earlier: DrawnSample[], seed: string, size: number): number[] {
  const taken = new Set(earlier.map(({ index }) => index));
  const ranked = eligible.flatMap((index) => (taken.has(index) ? [] : { index, rank: sha256Hex(`${seed} ${index}`) }));
  ranked.sort((a, b) => (a.rank < b.rank ? -1 : 1));
  return ranked
    .slice(0, size)
    .map(({ index }) => index)
    .sort((a, b) => a - b);
}

/** The gate's worst cases: a rate with all that is unknown taken as false or as true, and the pairs. */
export type View = "least" | "most" | "pairs";

export const countOf = (score: Pick<ScoreTally, View>, view: View): Count | undefined =>
  view === "pairs" ? score.pairs?.worst : score[view];

export interface LabelledView extends Labelled {
  /** The drawn samples whose outcome is the worst case's, because an answer failed, is incomplete or was erased. */
  unknown: number;
}

/** By arm. One that is not covered has no views. */
type ArmViews = Partial<Record<View, LabelledView>>[];

export interface SpotTally {
  per_model: ArmViews;
  /** Only for a score that is tested in each slice. */
  slices: (Slice & { per_model: ArmViews })[];
}

/** What the gate reads of the spot checks of one score. */
export interface SpotSummary {
  score: string;
  /** By round. */
  ids: string[];
  /** Whether the last one awaits labels. */
  open: boolean;
  /** Of the rounds that are done. */
  tally: SpotTally | null;
}

/** Labelling on until the answer suits is another chance to pass. */
export const levelOfRounds = (rounds: number): Level => (rounds > 1 ? STRICT : NORMAL);

export function sampleOf(score: ScoreTally | undefined, views: ArmViews[number] | undefined, view: View) {
  const [run, labelled] = [score && countOf(score, view), views?.[view]];
  const kind: StratifiedSample["kind"] = view === "pairs" ? "difference" : "rate";
  return run && labelled && { kind, run, labelled };
}

export const asWinRate = ({ value, ci }: Estimate): Estimate => ({
  value: 0.5 + value / 2,
  ci: [0.5 + ci[0] / 2, 0.5 + ci[1] / 2],
});

/** A finished run, with all of its lineage counted. */
export interface TalliedRun {
  spec: RunSpec;
  tally: Tally;
  tallier: Tallier;
}

export interface Round {
  samples: DrawnSample[];
  labels: SpotLabel[];
}

/** Counts the labels of a score's rounds together. */
export function tallyRounds(
  { spec, tally, tallier }: TalliedRun,
  { score: name, arms }: { score: string; arms: number[] },
  rounds: Round[],
): { tally: SpotTally; results: SpotResults } {
  const score = positionOf(spec, name);
  const scorer = spec.scorers[score] as Scorer;
  const samples = rounds.flatMap((round) => round.samples);
  const verdicts = new Map(rounds.flatMap(({ labels }) => labels.map(({ item_id, verdict }) => [item_id, verdict])));
  const labels = samples.flatMap(({ index, answers }) =>
    answers.flatMap((answer) => {
      const verdict = verdicts.get(answer.item_id);
      return verdict ? { index, arm: answer.arm, outcome: outcomeOf(verdict, answer) } : [];
    }),
  );
  const counters = { judge: tallier.counter(score), people: tallier.counter(score, labels) };
  const drawn = samples.map(({ index }) => index);
  const viewsOf = (indexes: number[]): ArmViews =>
    spec.arms.map((_, arm) => {
      const rates: View[] = scorer.kind === "pairwise" ? [] : ["least", "most"];
      const views: View[] = arm > 0 && arms.includes(0) ? [...rates, "pairs"] : rates;
      const covered = arms.includes(arm) ? views : [];
      return Object.fromEntries(covered.map((view) => [view, labelledView(counters, indexes, arm, view)]));
    });

  const per_model = viewsOf(drawn);
  const slices = (named(spec.gate?.scores, name)?.each_slice ? tally.slices : []).map(({ key, value }) => {
    const members = new Set(tallier.samplesOf(score, { key, value }));
    return { key, value, per_model: viewsOf(drawn.filter((index) => members.has(index))) };
  });

  const { z, confidence } = levelOfRounds(rounds.length);
  const estimates = (view: View) =>
    spec.arms.flatMap(({ label: model }, arm) => {
      const sample = sampleOf(tally.per_model[arm]?.scores[score], per_model[arm], view);
      return sample ? { model, arm, estimate: stratified(sample, z) } : [];
    });
  const results = {
    sample_count: drawn.length,
    confidence,
    per_model: estimates(failingValue(spec, scorer) ? "most" : "least").map(({ model, arm, estimate }) => {
      return { model, pass_rate: estimate.value, ci: estimate.ci, ...judgeAccuracy(counters, drawn, arm) };
    }),
    per_candidate: estimates("pairs").map(({ model, estimate }) => {
      const { value: win_rate, ci: win_rate_ci } = asWinRate(estimate);
      return { model, difference: estimate.value, ci: estimate.ci, win_rate, win_rate_ci };
    }),
  };
  return { tally: { per_model, slices }, results };
}

function outcomeOf(verdict: SpotVerdict, { shown_as }: DrawnAnswer): number {
  if (shown_as === undefined) return verdict === "pass" ? 1 : -1;
  if (shown_as === "both" || verdict === "tie") return 0;
  return verdict === shown_as ? 1 : -1;
}

type Counters = Record<"judge" | "people", ScoreCounter>;

const net = ({ wins, losses }: Count) => wins - losses;

function labelledView({ judge, people }: Counters, indexes: number[], arm: number, view: View): LabelledView {
  const count = (counter: ScoreCounter, some: number[]) => countOf(counter(some, arm), view) as Count;
  const byOutcome = Map.groupBy(indexes, (index) => net(count(judge, [index])));
  const strata = STRATA.map((outcome) => {
    const { n, wins, losses } = count(people, byOutcome.get(outcome) ?? []);
    return { n, wins, losses };
  });
  const unknown = indexes.filter((index) => {
    const { least, most, pairs } = people([index], arm);
    if (view !== "pairs" || !pairs) return least.wins !== most.wins;
    return pairs.scored.n === 0 || net(pairs.scored) !== net(pairs.worst);
  });
  return { strata, size: count(people, indexes).size, unknown: unknown.length };
}

function judgeAccuracy({ judge, people }: Counters, indexes: number[], arm: number) {
  const byLabel = Map.groupBy(indexes, (index) => {
    const { n, wins } = people([index], arm).scored;
    return n === 0 ? null : wins === 1;
  });
  const [passed, failed] = [true, false].map((label) => judge(byLabel.get(label) ?? [], arm).scored) as [Count, Count];
  return {
    judge_tpr: passed.n > 0 ? passed.wins / passed.n : null,
    judge_tnr: failed.n > 0 ? (failed.n - failed.wins) / failed.n : null,
  };
}
