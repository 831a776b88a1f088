import type { Answer, Comparison, Incomplete } from "../run/lineage.ts";
import type { RunSpec } from "../run/spec.ts";
import { findScorer } from "../scorers/scorers.ts";

export interface ArmCounts {
  failed: number;
  incomplete: Partial<Record<Incomplete, number>>;
  truncated: number;
  redacted: number;
  /** For each of the run's assertions, the answers that met it. */
  assertions: number[];
  served_by: Record<string, number>;
  reported_models: Record<string, number>;
  left_out_params?: Record<string, number>;
  /** Set under `reuse`. */
  reused?: { answers: number; verdicts: number };
  /** Null if an answer has no price. */
  cost_usd: number | null;
  latency_ms: { p50: number | null; p95: number | null };
}

/** Costs are summed as whole picodollars, so that the total does not depend on the order of the samples. */
const PICO = 1e12;
/** A provider may put anything in a reply's name. The database holds this many of them. */
const MAX_NAMES = 20;

/** What one arm's answers add up to, apart from their scores. */
export class ArmTotals {
  readonly #counts = { failed: 0, truncated: 0, redacted: 0 };
  readonly #incomplete = new Map<Incomplete, number>();
  readonly #servedBy = new Map<string, number>();
  readonly #reported = new Map<string, number>();
  readonly #leftOutParams = new Map<string, number>();
  readonly #judges = new Map<string, Set<string>>();
  readonly #latencies: number[] = [];
  readonly #assertions: number[];
  readonly #reused: ArmCounts["reused"];
  #picodollars: bigint | null = 0n;

  constructor({ scorers, reused_runs }: RunSpec) {
    this.#assertions = Array(findScorer(scorers, "assertions")?.assertions.length ?? 0).fill(0);
    this.#reused = reused_runs && { answers: 0, verdicts: 0 };
  }

  add(answer: Answer, comparison: Comparison | undefined): void {
    const { status, cost_usd, latency_ms } = answer;
    if (this.#reused) {
      const pairwise = comparison?.orderings.filter(({ reused_from }) => reused_from) ?? [];
      this.#reused.verdicts += pairwise.length + Object.keys(answer.verdicts_reused_from ?? {}).length;
      if (answer.reused_from) this.#reused.answers++;
    }
    if (status === "failed") this.#counts.failed++;
    if (answer.truncated) this.#counts.truncated++;
    if (answer.redacted) this.#counts.redacted++;
    increment(this.#incomplete, answer.incomplete);
    increment(this.#servedBy, answer.served_by);
    increment(this.#reported, answer.reported_model);
    for (const name of answer.left_out_params ?? []) increment(this.#leftOutParams, name);
    for (const [score, names] of Object.entries(answer.judged_by ?? {})) {
      const seen = this.#judges.get(score) ?? new Set();
      this.#judges.set(score, seen);
      for (const name of names) seen.add(name);
    }
    this.#assertions.forEach((passed, position) => {
      if (answer.assertions[position]) this.#assertions[position] = passed + 1;
    });
    if (latency_ms !== null) this.#latencies.push(latency_ms);
    if (cost_usd === null && status !== "failed") this.#picodollars = null;
    if (cost_usd && this.#picodollars !== null) this.#picodollars += BigInt(Math.round(cost_usd * PICO));
  }

  judgesOf(score: string): string[] {
    return [...(this.#judges.get(score) ?? [])].sort().slice(0, MAX_NAMES);
  }

  result(): ArmCounts {
    const latencies = Float64Array.from(this.#latencies).sort();
    // By nearest rank, so it is always a latency that was measured.
    const percentile = (percent: number) => latencies[Math.ceil((percent * latencies.length) / 100) - 1] ?? null;
    return {
      ...this.#counts,
      incomplete: commonest(this.#incomplete),
      assertions: this.#assertions,
      served_by: commonest(this.#servedBy),
      reported_models: commonest(this.#reported),
      ...(this.#leftOutParams.size > 0 && { left_out_params: commonest(this.#leftOutParams) }),
      ...(this.#reused && { reused: { ...this.#reused } }),
      cost_usd: this.#picodollars === null ? null : Number(this.#picodollars) / PICO,
      latency_ms: { p50: percentile(50), p95: percentile(95) },
    };
  }
}

function increment<Name>(counts: Map<Name, number>, name: Name | null | undefined): void {
  if (name) counts.set(name, (counts.get(name) ?? 0) + 1);
}

function commonest(counts: Map<string, number>): Record<string, number> {
  return Object.fromEntries([...counts].sort(([a, m], [b, n]) => n - m || (a < b ? -1 : 1)).slice(0, MAX_NAMES));
}
