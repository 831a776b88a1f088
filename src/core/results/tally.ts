import type { Confusion, Verdict } from "../run/criterion.ts";
import type { SampleLineage } from "../run/lineage.ts";
import type { RunSpec } from "../run/spec.ts";
import { ArmTally } from "./arm-tally.ts";
import { CandidateTally } from "./candidate-tally.ts";
import type { MetricResults, ModelResults, NullReason, Results } from "./schema.ts";

/** Computes a run's results from its lineage, a sample at a time and in any order. It keeps counts and latencies. */
export class Tally {
  readonly #run: RunSpec;
  readonly #arms: ArmTally[];
  readonly #candidates: CandidateTally[];
  #confusion: Confusion | null = null;
  #samples = 0;

  constructor(run: RunSpec) {
    const judged = run.rubric !== null || run.criterion !== null;
    this.#run = run;
    this.#arms = run.arms.map((arm) => new ArmTally(run, arm));
    this.#candidates = judged ? run.arms.slice(1).map(({ label }) => new CandidateTally(run, label)) : [];
  }

  /** Throws if the sample's arms or assertions are not the run's. */
  add(sample: SampleLineage): void {
    const [baseline] = sample.arms;
    if (!baseline || !this.#fits(sample)) {
      throw new Error(`Sample ${sample.index} does not have the arms and assertions of run ${this.#run.id}.`);
    }
    this.#samples++;
    sample.arms.forEach((entry, index) => {
      this.#arms[index]?.add(entry);
      if (index > 0) this.#candidates[index - 1]?.add(baseline, entry, sample.comparisons);
    });
    if (sample.label) {
      this.#confusion ??= { tp: 0, fn: 0, tn: 0, fp: 0, unscored: 0 };
      this.#confusion[cellOf(sample.label, baseline.verdict)]++;
    }
  }

  #fits(sample: SampleLineage): boolean {
    const { arms, assertions } = this.#run;
    return (
      sample.arms.length === arms.length &&
      sample.arms.every(
        (entry, index) => entry.model === arms[index]?.label && entry.assertions.length === assertions.length,
      )
    );
  }

  results(): Results {
    const per_model = this.#arms.map((arm) => arm.results());
    const judge_youden = this.#run.criterion?.calibration?.youden ?? null;
    return {
      sample_count: this.#samples,
      judge_youden,
      per_model,
      per_candidate: this.#candidates.map((candidate) => candidate.results()),
      confusion: this.#confusion && { ...this.#confusion },
      scores: byModelAndMetric(per_model, ({ score }) => score),
      intervals: byModelAndMetric(per_model, ({ ci }) => ci),
      counts: byModelAndMetric(per_model, ({ scored, unscored, left_out }) => ({ scored, unscored, left_out })),
      null_reasons: judge_youden === null ? { judge_youden: whyNoYouden(this.#run) } : {},
    };
  }
}

function cellOf(label: Verdict, verdict: Verdict | null): keyof Confusion {
  if (verdict === null) return "unscored";
  if (label === "pass") return verdict === "pass" ? "tp" : "fn";
  return verdict === "fail" ? "tn" : "fp";
}

function whyNoYouden({ criterion }: RunSpec): NullReason {
  if (!criterion) return "no_criterion";
  return criterion.calibration ? "insufficient_labels" : "uncalibrated";
}

/** `Object.fromEntries` defines own keys, so a label such as `__proto__` is only a label. */
function byModelAndMetric<T>(models: ModelResults[], pick: (metric: MetricResults) => T) {
  return Object.fromEntries(
    models.map(({ model, metrics }) => [model, Object.fromEntries(metrics.map((each) => [each.metric, pick(each)]))]),
  );
}
