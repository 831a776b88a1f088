import type { PromotionCheck } from "../gate/schema.ts";
import type { Results } from "../results/schema.ts";
import type { ArmLineage, SampleLineage } from "../run/lineage.ts";
import type { RunSpec } from "../run/spec.ts";
import type { SampleFailure } from "./report.ts";

const MAX_PER_SCORE = 3;
const MAX_IN_ALL = 20;

/** For every other metric, holding is the good outcome. */
const isLowerBetter = (metric: string) => metric === "pii_leak";

/** Chooses a report's sample failures by a fixed rule, so that nobody picks flattering ones. Add samples in order. */
export class FailurePicker {
  readonly #scores: { arm: number; metric: string; found: SampleFailure[] }[];

  constructor({ arms, metrics }: RunSpec) {
    this.#scores = arms.flatMap((_, arm) => metrics.map(({ name }) => ({ arm, metric: name, found: [] })));
  }

  add({ index, source_id, arms }: SampleLineage): void {
    for (const { arm, metric, found } of this.#scores) {
      const answer = arms[arm];
      const outcome = answer && found.length < MAX_PER_SCORE && outcomeOf(answer, metric);
      if (!outcome) continue;
      const { model, served_by, error } = answer;
      found.push({ index, source_id, model, served_by, metric, outcome, error });
    }
  }

  /** Whether later samples can no longer change the choice. */
  isComplete({ per_model }: Results): boolean {
    return this.#scores.every(({ arm, metric, found }) => {
      const counts = per_model[arm]?.metrics.find((each) => each.metric === metric);
      if (!counts) return false;
      const failures = isLowerBetter(metric) ? counts.most_held : counts.scored + counts.unscored - counts.fewest_held;
      return found.length === Math.min(failures, MAX_PER_SCORE);
    });
  }

  /** Scores that missed a threshold come first. Within each group, every score has a turn before any has another. */
  failures(checks: PromotionCheck[]): SampleFailure[] {
    const missed = ({ model, metric }: SampleFailure) =>
      checks.some((check) => check.model === model && check.metric === metric && !check.pass);
    const ranked = this.#scores.flatMap(({ found }) =>
      found.map((failure, turn) => ({ failure, rank: turn + (missed(failure) ? 0 : MAX_PER_SCORE) })),
    );
    ranked.sort((a, b) => a.rank - b.rank);
    return ranked.slice(0, MAX_IN_ALL).map(({ failure }) => failure);
  }
}

function outcomeOf({ metrics, truncated }: ArmLineage, metric: string): SampleFailure["outcome"] | null {
  const held = metrics[metric];
  if (held === undefined) return null;
  if (held === null) return "unscored";
  if (truncated) return "truncated";
  return held === isLowerBetter(metric) ? "failed" : null;
}
