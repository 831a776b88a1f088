import type { ArmLineage } from "../run/lineage.ts";
import type { Metric } from "../run/spec.ts";
import { scoreOf } from "../stats/calibration.ts";
import type { MetricResults } from "./schema.ts";

/** One arm's counts on one of a suite's metrics. */
export class MetricTally {
  readonly #metric: Metric;
  readonly #counts = { scored: 0, unscored: 0, left_out: 0, held: 0, fewest_held: 0, most_held: 0 };

  constructor(metric: Metric) {
    this.#metric = metric;
  }

  add({ metrics, truncated }: ArmLineage): void {
    const counts = this.#counts;
    const held = metrics[this.#metric.name];
    if (held === undefined) {
      counts.left_out++;
      return;
    }
    if (held === null) counts.unscored++;
    else counts.scored++;
    if (held) counts.held++;
    if (held && !truncated) counts.fewest_held++;
    if (held !== false || truncated) counts.most_held++;
  }

  results(): MetricResults {
    const { estimate, refused } = scoreOf(this.#counts.held, this.#counts.scored, this.#metric.criterion);
    return {
      metric: this.#metric.name,
      ...this.#counts,
      score: estimate?.value ?? null,
      ci: estimate?.ci ?? null,
      score_refused: refused,
    };
  }
}
