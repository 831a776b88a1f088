// What counts as a failure of a sample, for a report and for the filters of a run's samples.

import type { PromotionCheck } from "../gate/schema.ts";
import type { Tally } from "../results/tally.ts";
import type { Answer, SampleLineage } from "../run/lineage.ts";
import { failingValue, named, type RunSpec } from "../run/spec.ts";
import { preferenceOf } from "../scorers/pairwise.ts";
import type { Scorer } from "../scorers/scorers.ts";
import type { SampleFailure } from "./report.ts";

const MAX_PER_SCORE = 3;
const MAX_IN_ALL = 20;

function hasFailed(spec: RunSpec, { status, error, scores, score_errors }: Answer): boolean {
  if (status !== "ok" || error !== null || score_errors) return true;
  return spec.scorers.some((scorer) => named(scores, scorer.name) === failingValue(spec, scorer));
}

/** A candidate lost on some score, or it failed where the baseline had no failure at all. */
function hasRegressed(spec: RunSpec, { arms: [baseline, ...candidates], comparisons }: SampleLineage): boolean {
  if (!baseline) return false;
  const lostOn = (candidate: Answer, scorer: Scorer) => {
    const failing = failingValue(spec, scorer);
    return named(candidate.scores, scorer.name) === failing && named(baseline.scores, scorer.name) === !failing;
  };
  return (
    comparisons.some(({ orderings }) => preferenceOf(orderings) === -1) ||
    candidates.some((candidate) => spec.scorers.some((scorer) => lostOn(candidate, scorer))) ||
    (!hasFailed(spec, baseline) && candidates.some((candidate) => hasFailed(spec, candidate)))
  );
}

export const SAMPLE_FILTERS = {
  failures: (spec, sample) => sample.arms.some((answer) => hasFailed(spec, answer)) || hasRegressed(spec, sample),
  regressions: hasRegressed,
  unscored: (_, { arms, comparisons }) =>
    arms.some(({ status, scores }) => status === "failed" || Object.values(scores).includes(null)) ||
    comparisons.some(({ orderings }) => orderings.length > 0 && preferenceOf(orderings) === null),
} satisfies Record<string, (spec: RunSpec, sample: SampleLineage) => boolean>;

/** Whether it is a metric's being true that counts against a model. */
export type FailsWhen = (model: string, scorer: Scorer) => boolean;

/** A failure is what counts against the threshold. Of two bounds, that is the one that was missed. */
export function againstThresholds(spec: RunSpec, checks: PromotionCheck[]): FailsWhen {
  return (model, scorer) => {
    const {
      min = null,
      max = null,
      actual = null,
    } = checks.find((each) => each.model === model && each.metric === scorer.name) ?? {};
    if (actual !== null && max !== null && actual > max) return true;
    return actual !== null && min !== null && actual < min ? false : failingValue(spec, scorer);
  };
}

interface Candidates {
  model: string;
  arm: number;
  scorer: Scorer;
  /** The first few samples of each outcome, as it is not yet known whether true or false is the failure. */
  found: Record<"true" | "false" | "unknown", SampleFailure[]>;
}

/** Chooses a report's sample failures by a fixed rule, so that nobody picks flattering ones. Add samples in order. */
export class FailurePicker {
  readonly #scores: Candidates[];
  readonly #spec: RunSpec;

  constructor(spec: RunSpec) {
    const metrics = spec.scorers.filter(({ metric }) => metric);
    this.#spec = spec;
    this.#scores = spec.arms.flatMap(({ label: model }, arm) =>
      metrics.map((scorer) => ({ model, arm, scorer, found: { true: [], false: [], unknown: [] } })),
    );
  }

  add({ index, source_id, arms }: SampleLineage): void {
    for (const { model, arm, scorer, found } of this.#scores) {
      const { scores, incomplete, served_by, error, score_errors } = arms[arm] as Answer;
      const value = named(scores, scorer.name);
      if (value === undefined) continue;
      const outcome = value === null ? "unscored" : (incomplete ?? "failed");
      const list = found[outcome === "failed" ? (`${value === true}` as const) : "unknown"];
      const failure = { index, source_id, model, served_by, metric: scorer.name, outcome } as const;
      if (list.length < MAX_PER_SCORE) list.push({ ...failure, error: named(score_errors, scorer.name) ?? error });
    }
  }

  /** Whether later samples can no longer change the choice. */
  isComplete({ per_model }: Tally, failsWhen: FailsWhen): boolean {
    return this.#scores.every((score) => {
      const counts = per_model[score.arm]?.scores[this.#spec.scorers.indexOf(score.scorer)];
      if (!counts) return false;
      const failures = failsWhen(score.model, score.scorer) ? counts.most.wins : counts.least.n - counts.least.wins;
      return chosen(score, failsWhen).length === Math.min(failures, MAX_PER_SCORE);
    });
  }

  /** Scores that missed a threshold come first. Within each group, every score has a turn before any has another. */
  failures(checks: PromotionCheck[], failsWhen: FailsWhen): SampleFailure[] {
    const missed = ({ model, metric }: SampleFailure) =>
      checks.some((check) => check.model === model && check.metric === metric && !check.pass);
    const ranked = this.#scores.flatMap((score) =>
      chosen(score, failsWhen).map((failure, turn) => ({
        failure,
        rank: turn + (missed(failure) ? 0 : MAX_PER_SCORE),
      })),
    );
    ranked.sort((a, b) => a.rank - b.rank);
    return ranked.slice(0, MAX_IN_ALL).map(({ failure }) => failure);
  }
}

function chosen({ model, scorer, found }: Candidates, failsWhen: FailsWhen): SampleFailure[] {
  const failures = [...found.unknown, ...found[`${failsWhen(model, scorer)}`]];
  return failures.sort((a, b) => a.index - b.index).slice(0, MAX_PER_SCORE);
}
