// The counts from which a run's results and its gate follow. They are all that the database holds of its outcomes.

import type { Confusion, Verdict } from "../run/criterion.ts";
import type { Answer, SampleLineage } from "../run/lineage.ts";
import { FORMAT, failingValue, named, type RunSpec, type Slice } from "../run/spec.ts";
import { preferenceOf } from "../scorers/pairwise.ts";
import { findScorer, type Scorer } from "../scorers/scorers.ts";
import type { Count } from "../stats/groups.ts";
import { GroupCounter } from "../stats/groups.ts";
import { sum } from "../stats/sum.ts";
import { type ArmCounts, ArmTotals } from "./arm-totals.ts";

export interface ScoreTally {
  left_out: number;
  scored: Count;
  /** Over every sample that it applies to, were each unscored or incomplete answer false, and were each true. */
  least: Count;
  most: Count;
  /** Against the baseline. In `worst`, all that is unknown goes against the candidate. */
  pairs: { scored: Count; worst: Count } | null;
  /** The names that its judge's provider gave in its replies. */
  judged_by: string[];
}

export interface ArmTally extends ArmCounts {
  /** In the order of the run's scorers. */
  scores: ScoreTally[];
}

export interface SamplesTally {
  sample_count: number;
  /** In the order of the run's arms. */
  per_model: ArmTally[];
}

export interface Tally extends SamplesTally {
  format: typeof FORMAT;
  slices: (Slice & SamplesTally)[];
  confusion: Confusion | null;
}

/** Over all of a run's arms. */
export function reusedIn({ per_model }: SamplesTally): { answers: number; verdicts: number } {
  const total = (kind: "answers" | "verdicts") => sum(per_model, ({ reused }) => reused?.[kind] ?? 0);
  return { answers: total("answers"), verdicts: total("verdicts") };
}

/** Counts one arm's outcomes on one score, over some of the samples. */
export type ScoreCounter = (indexes: number[], arm: number) => Omit<ScoreTally, "judged_by">;

// A byte says how one answer fared on one score. Under a pairwise judge, TRUE is a win, FALSE a loss and TIE a tie.
const LEFT_OUT = 0;
const FALSE = 1;
const TRUE = 2;
const UNSCORED = 3;
const TIE = 4;
const VALUE = 7;
const INCOMPLETE = 8;
const LIMIT_UNKNOWN = 16;
const FAILED = 32;

/** Tallies a run's lineage, a sample at a time and in any order. It keeps a byte for each score of each answer. */
export class Tallier {
  readonly #spec: RunSpec;
  /** By arm, score and sample. */
  readonly #codes: Uint8Array[][];
  readonly #groups: Int32Array;
  readonly #labels = new Map<number, Verdict>();
  readonly #all: SampleSet;
  readonly #slices: Map<string, SampleSet>[];

  constructor(spec: RunSpec) {
    this.#spec = spec;
    this.#codes = spec.arms.map(() => spec.scorers.map(() => new Uint8Array(spec.sample_count)));
    this.#groups = new Int32Array(spec.sample_count);
    this.#all = new SampleSet(spec);
    this.#slices = spec.slice_by.map(() => new Map());
  }

  /** Throws if the sample is not one of the run's. */
  add(sample: SampleLineage): void {
    const { id, arms, scorers, slice_by } = this.#spec;
    const { index, group = index, label } = sample;
    if (!this.#fits(sample))
      throw new Error(`Sample ${index} does not fit the size, arms and assertions of run ${id}.`);

    this.#groups[index] = group;
    if (label) this.#labels.set(index, label);
    for (const arm of arms.keys()) {
      for (const [score, scorer] of scorers.entries()) this.#column(arm, score)[index] = codeOf(sample, arm, scorer);
    }
    this.#all.add(sample);
    this.#slices.forEach((byValue, position) => {
      const value = named(sample.slices, slice_by[position] as string);
      if (value === undefined) return;
      const slice = byValue.get(value) ?? new SampleSet(this.#spec);
      byValue.set(value, slice);
      slice.add(sample);
    });
  }

  tally(): Tally {
    const slices = this.#spec.slice_by.flatMap((key, position) =>
      [...(this.#slices[position] ?? [])]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .map(([value, slice]) => ({ key, value, ...this.#tallyOf(slice) })),
    );
    return { format: FORMAT, ...this.#tallyOf(this.#all), slices, confusion: this.#confusion() };
  }

  /** The samples to which a score applies, in the whole run or in one slice. */
  samplesOf(score: number, slice?: Slice): number[] {
    const set = slice ? this.#slices[this.#spec.slice_by.indexOf(slice.key)]?.get(slice.value) : this.#all;
    const codes = this.#column(0, score);
    return set?.indexes.filter((index) => ((codes[index] as number) & VALUE) !== LEFT_OUT) ?? [];
  }

  /**
   * With `labels`, people's outcomes stand in for the judge's: 1 for a pass or a win, −1 for a fail or a loss, and 0
   * for a tie. An answer that has none is then unscored, and an incomplete one stays incomplete.
   */
  counter(score: number, labels?: { index: number; arm: number; outcome: number }[]): ScoreCounter {
    const scorer = this.#spec.scorers[score] as Scorer;
    const columns = this.#spec.arms.map((_, arm) => {
      const judged = this.#column(arm, score);
      if (!labels || (arm === 0 && scorer.kind === "pairwise")) return judged;
      const codes = judged.map((code) => (code & ~VALUE) | UNSCORED);
      for (const { index, outcome } of labels.filter((label) => label.arm === arm)) {
        const flags = (codes[index] as number) & ~VALUE;
        if (!(flags & FAILED)) codes[index] = flags | (outcome === 0 ? TIE : outcome > 0 ? TRUE : FALSE);
      }
      return codes;
    });
    return (indexes, arm) => this.#count(this.#byGroup([...indexes]), scorer, columns, arm);
  }

  #fits({ index, group = index, arms }: SampleLineage): boolean {
    const spec = this.#spec;
    const assertions = findScorer(spec.scorers, "assertions")?.assertions.length ?? 0;
    const isPlaced = group >= 0 && group <= index && index < spec.sample_count && arms.length === spec.arms.length;
    return (
      isPlaced &&
      arms.every((each, arm) => each.model === spec.arms[arm]?.label && each.assertions.length >= assertions)
    );
  }

  #column(arm: number, score: number): Uint8Array {
    return this.#codes[arm]?.[score] as Uint8Array;
  }

  #byGroup(indexes: number[]): number[] {
    return indexes.sort((a, b) => (this.#groups[a] as number) - (this.#groups[b] as number));
  }

  #tallyOf({ indexes, arms }: SampleSet): SamplesTally {
    this.#byGroup(indexes);
    const columns = this.#spec.scorers.map((_, score) => arms.map((_, arm) => this.#column(arm, score)));
    const per_model = arms.map((totals, arm) => ({
      scores: this.#spec.scorers.map((scorer, score) => ({
        ...this.#count(indexes, scorer, columns[score] as Uint8Array[], arm),
        judged_by: totals.judgesOf(scorer.name),
      })),
      ...totals.result(),
    }));
    return { sample_count: indexes.length, per_model };
  }

  /** `columns` has the score's codes by arm. */
  #count(indexes: number[], scorer: Scorer, columns: Uint8Array[], arm: number): Omit<ScoreTally, "judged_by"> {
    const [baselines, own] = [columns[0], columns[arm]] as [Uint8Array, Uint8Array];
    return {
      ...this.#rates(scorer.kind === "pairwise" ? [] : indexes, own),
      pairs: arm === 0 ? null : this.#pairs(indexes, scorer, baselines, own),
    };
  }

  #rates(indexes: number[], codes: Uint8Array): Omit<ScoreTally, "pairs" | "judged_by"> {
    const [scored, least, most] = [new GroupCounter(), new GroupCounter(), new GroupCounter()];
    let left_out = 0;
    for (const index of indexes) {
      const [code, group] = [codes[index] as number, this.#groups[index] as number];
      const value = code & VALUE;
      if (value === LEFT_OUT) {
        left_out++;
        continue;
      }
      const isKnown = value !== UNSCORED && !(code & INCOMPLETE);
      if (value !== UNSCORED) scored.add(group, Number(value === TRUE));
      least.add(group, Number(isKnown && value === TRUE));
      most.add(group, Number(!isKnown || value === TRUE));
    }
    return { left_out, scored: scored.count(), least: least.count(), most: most.count() };
  }

  #pairs(indexes: number[], scorer: Scorer, baselines: Uint8Array, candidates: Uint8Array): ScoreTally["pairs"] {
    const good = failingValue(this.#spec, scorer) ? FALSE : TRUE;
    // A stored baseline, whole or not, is what its user really got. A live one may have failed by the run's own limits.
    const baselineDoubt = this.#spec.arms[0]?.source.kind === "model" ? INCOMPLETE : 0;
    const [scored, worst] = [new GroupCounter(), new GroupCounter()];
    for (const index of indexes) {
      const [before, after] = [baselines[index] as number, candidates[index] as number];
      const group = this.#groups[index] as number;
      if ((after & VALUE) === LEFT_OUT) continue;
      if ((after & VALUE) === UNSCORED || (before & VALUE) === UNSCORED) {
        worst.add(group, -1);
        continue;
      }
      // The candidate was not held to the limit that cut the baseline off, so it earns no win.
      const best = before & LIMIT_UNKNOWN ? 0 : 1;
      const [isBaselineUnknown, isCandidateUnknown] = [before & baselineDoubt, after & INCOMPLETE];
      if (scorer.kind === "pairwise") {
        const outcome = Math.min(best, Number((after & VALUE) === TRUE) - Number((after & VALUE) === FALSE));
        scored.add(group, outcome);
        worst.add(group, isBaselineUnknown || isCandidateUnknown ? -1 : outcome);
      } else {
        const [was, is] = [Number((before & VALUE) === good), Number((after & VALUE) === good)];
        scored.add(group, Math.min(best, is - was));
        worst.add(group, Math.min(best, (isCandidateUnknown ? 0 : is) - (isBaselineUnknown ? 1 : was)));
      }
    }
    return { scored: scored.count(), worst: worst.count() };
  }

  /** A calibration has one arm and one score. Labels with the same prompt are a group, for TPR and for TNR apart. */
  #confusion(): Confusion | null {
    if (this.#labels.size === 0) return null;
    const [pass, fail] = (["pass", "fail"] as const).map((verdict) => {
      const labelled = [...this.#labels].flatMap(([index, label]) => (label === verdict ? index : []));
      return this.#rates(this.#byGroup(labelled), this.#column(0, 0)).scored;
    }) as [Count, Count];
    const counts = { tp: pass.wins, fn: pass.n - pass.wins, tn: fail.n - fail.wins, fp: fail.wins };
    const isGrouped = pass.size < pass.n || fail.size < fail.n;
    const unscored = this.#labels.size - pass.n - fail.n;
    return { ...counts, unscored, ...(isGrouped && { effective_labels: { pass: pass.size, fail: fail.size } }) };
  }
}

function codeOf({ arms, comparisons }: SampleLineage, arm: number, scorer: Scorer): number {
  const { model, scores, status, limit_unknown } = arms[arm] as Answer;
  const flags = { ok: 0, incomplete: INCOMPLETE, failed: FAILED }[status] | (limit_unknown ? LIMIT_UNKNOWN : 0);
  if (scorer.kind !== "pairwise") {
    const value = named(scores, scorer.name);
    return flags | (value === undefined ? LEFT_OUT : value === null ? UNSCORED : value ? TRUE : FALSE);
  }
  const preference = arm === 0 ? 0 : preferenceOf(comparisons.find((each) => each.model === model)?.orderings ?? []);
  return flags | (preference === null ? UNSCORED : preference === 0 ? TIE : preference > 0 ? TRUE : FALSE);
}

/** The samples of a run, or of one of its slices. */
class SampleSet {
  readonly indexes: number[] = [];
  readonly arms: ArmTotals[];

  constructor(spec: RunSpec) {
    this.arms = spec.arms.map(() => new ArmTotals(spec));
  }

  add({ index, arms, comparisons }: SampleLineage): void {
    this.indexes.push(index);
    for (const [arm, answer] of arms.entries()) this.arms[arm]?.add(answer, comparisons[arm - 1]);
  }
}
