import type { ArmLineage } from "../run/lineage.ts";
import { type Arm, type RunSpec, STORED } from "../run/spec.ts";
import { correctedRate } from "../stats/calibration.ts";
import { observedRate } from "../stats/intervals.ts";
import { assertionVerdict, callFailed } from "./answer.ts";
import { MetricTally } from "./metric-tally.ts";
import type { ModelResults, NullReason } from "./schema.ts";

/** Costs are summed as whole picodollars, so that the total does not depend on the order of the samples. */
const PICO = 1e12;

/** One arm's figures. */
export class ArmTally {
  readonly #run: RunSpec;
  readonly #arm: Arm;
  readonly #metrics: MetricTally[];
  readonly #assertions: ModelResults["assertions"];
  readonly #worstCase = { judged_pass: 0, assertion_pass: 0 };
  readonly #latencies: number[] = [];
  #samples = 0;
  #failedCalls = 0;
  #passes = 0;
  #fails = 0;
  #truncated = 0;
  #assertionPasses = 0;
  #picodollars = 0n;
  #unpriced = false;

  constructor(run: RunSpec, arm: Arm) {
    this.#run = run;
    this.#arm = arm;
    this.#metrics = run.metrics.map((metric) => new MetricTally(metric));
    this.#assertions = run.assertions.map(({ type }) => ({ type, passed: 0, failed: 0 }));
  }

  add(entry: ArmLineage): void {
    this.#samples++;
    if (entry.truncated) this.#truncated++;
    if (entry.verdict === "fail") this.#fails++;
    if (entry.verdict === "pass") {
      this.#passes++;
      if (!entry.truncated) this.#worstCase.judged_pass++;
    }
    this.#addAssertions(entry);
    for (const metric of this.#metrics) metric.add(entry);

    if (callFailed(entry)) this.#failedCalls++;
    else if (entry.cost_usd === null) this.#unpriced = true;
    if (entry.cost_usd) this.#picodollars += BigInt(Math.round(entry.cost_usd * PICO));
    if (entry.latency_ms !== null) this.#latencies.push(entry.latency_ms);
  }

  #addAssertions(entry: ArmLineage): void {
    if (this.#assertions.length === 0) return;
    this.#assertions.forEach((counts, index) => {
      if (entry.assertions[index]) counts.passed++;
      else counts.failed++;
    });
    if (assertionVerdict(entry) !== "pass") return;
    this.#assertionPasses++;
    if (!entry.truncated) this.#worstCase.assertion_pass++;
  }

  results(): ModelResults {
    const { criterion } = this.#run;
    const scored = this.#passes + this.#fails;
    const observed = observedRate(this.#passes, scored);
    const corrected = correctedRate(this.#passes, scored, criterion?.calibration ?? null);
    const latencies = Float64Array.from(this.#latencies).sort();
    const null_reasons = this.#nullReasons();
    return {
      model: this.#arm.label,
      judged_pass: this.#passes,
      judged_fail: this.#fails,
      unscored: criterion ? this.#samples - scored : this.#failedCalls,
      truncated: this.#truncated,
      observed_pass_rate: observed?.value ?? null,
      observed_ci: observed?.ci ?? null,
      corrected_pass_rate: corrected.estimate?.value ?? null,
      corrected_ci: corrected.estimate?.ci ?? null,
      correction_refused: corrected.refused,
      assertions: this.#assertions.map((counts) => ({ ...counts })),
      assertion_pass_rate: null_reasons.assertion_pass_rate ? null : this.#assertionPasses / this.#samples,
      worst_case: { ...this.#worstCase },
      metrics: this.#metrics.map((metric) => metric.results()),
      cost_usd: null_reasons.cost_usd ? null : Number(this.#picodollars) / PICO,
      latency_ms: { p50: percentile(latencies, 50), p95: percentile(latencies, 95) },
      null_reasons,
    };
  }

  #nullReasons(): Record<string, NullReason> {
    const reasons: Record<string, NullReason> = {};
    const stored = this.#arm.model === STORED;
    if (this.#passes + this.#fails === 0)
      reasons.observed_pass_rate = this.#run.criterion ? "no_samples" : "no_criterion";
    if (this.#assertions.length === 0) reasons.assertion_pass_rate = "no_assertions";
    else if (this.#samples === 0) reasons.assertion_pass_rate = "no_samples";
    if (this.#unpriced) reasons.cost_usd = stored ? "stored_answers" : "no_price";
    else if (this.#failedCalls === this.#samples) reasons.cost_usd = "no_samples";
    if (this.#latencies.length === 0) reasons.latency_ms = stored ? "stored_answers" : "no_samples";
    return reasons;
  }
}

/** By nearest rank, so it is always a latency that was measured. */
function percentile(sorted: Float64Array, percent: number): number | null {
  return sorted[Math.ceil((percent * sorted.length) / 100) - 1] ?? null;
}
