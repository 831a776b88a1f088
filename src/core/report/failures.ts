import type { PromotionCheck } from "../gate/schema.ts";
import type { Results } from "../results/schema.ts";
import type { ArmLineage, SampleLineage } from "../run/lineage.ts";
import type { SampleFailure } from "./schema.ts";

const MAX_PER_SCORE = 3;
const MAX_IN_ALL = 20;

/** For every other metric, holding is the good outcome. */
export const isLowerBetter = (metric: string) => metric === "pii_leak";

interface Shelf {
  arm: number;
  metric: string;
  missedThreshold: boolean;
  wanted: number;
  found: SampleFailure[];
}

/** Chooses a report's sample failures by a fixed rule, so that nobody picks flattering ones. Add samples in order. */
export class FailurePicker {
  readonly #shelves: Shelf[];

  constructor(results: Results, checks: PromotionCheck[]) {
    this.#shelves = results.per_model.flatMap(({ model, metrics }, arm) =>
      metrics.map(({ metric, scored, unscored, fewest_held, most_held }) => {
        const failures = isLowerBetter(metric) ? most_held : scored + unscored - fewest_held;
        const missedThreshold = checks.some((check) => check.model === model && check.metric === metric && !check.pass);
        return { arm, metric, missedThreshold, wanted: Math.min(failures, MAX_PER_SCORE), found: [] };
      }),
    );
  }

  /** Whether later samples can no longer change the choice. */
  get isComplete(): boolean {
    return this.#shelves.every(({ found, wanted }) => found.length === wanted);
  }

  add({ index, source_id, arms }: SampleLineage): void {
    for (const { arm, metric, found, wanted } of this.#shelves) {
      const answer = arms[arm];
      const outcome = answer && found.length < wanted && outcomeOf(answer, metric);
      if (!outcome) continue;
      const { model, served_by, error } = answer;
      found.push({ index, source_id, model, served_by, metric, outcome, error });
    }
  }

  /** Scores that missed a threshold come first. Within each group, every score has a turn before any has another. */
  failures(): SampleFailure[] {
    const ranked = this.#shelves.flatMap(({ found, missedThreshold }) =>
      found.map((failure, turn) => ({ failure, rank: turn + (missedThreshold ? 0 : MAX_PER_SCORE) })),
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
