import type { Verdict } from "../core/run/criterion.ts";
import type { ArmLineage, PairVerdict } from "../core/run/lineage.ts";
import type { RunError } from "../platform/schema/runs.ts";

/** The code of a judge's reply that held no verdict, even when asked again. */
export const UNREADABLE = "unreadable_verdict";

export interface Failure extends RunError {
  /** The provider was unreachable or failing, as opposed to refusing this one request. */
  transient: boolean;
}

/** What a task found, free of content. */
export interface Outcome {
  task: number;
  failure?: Failure;
  answer?: Pick<ArmLineage, "served_by" | "truncated" | "assertions" | "metrics" | "cost_usd" | "latency_ms"> & {
    source_id: string;
    label?: Verdict | undefined;
  };
  verdict?: Verdict | PairVerdict;
}

/** An outcome as the coordinator keeps it. A judge reads the answer from this very report, and no other. */
export interface RecordedOutcome extends Outcome {
  report: string;
}

/** A task's content: an answer or a judge's reason, or what the provider said when it failed. */
export interface Transcript {
  text?: string | null;
  error_detail?: string | null;
}

export interface Spend {
  calls: number;
  input_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
}

/** By model. */
export type Spending = Map<string, Spend>;

export function addSpend(spending: Spending, model: string, more: Spend): void {
  const sum = spending.get(model) ?? { calls: 0, input_tokens: 0, output_tokens: 0, cost_usd: 0 };
  spending.set(model, {
    calls: sum.calls + more.calls,
    input_tokens: sum.input_tokens + more.input_tokens,
    output_tokens: sum.output_tokens + more.output_tokens,
    cost_usd: sum.cost_usd === null || more.cost_usd === null ? null : sum.cost_usd + more.cost_usd,
  });
}
