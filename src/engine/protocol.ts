import type { Message } from "../core/chat.ts";
import type { Verdict } from "../core/run/criterion.ts";
import type { Answer, PairVerdict, SamplePlace } from "../core/run/lineage.ts";
import type { V1Outcome } from "../core/v1/lift.ts";
import type { Env } from "../platform/env.ts";
import type { RunError } from "../platform/schema/runs.ts";
import type { RunCoordinator } from "./coordinator/coordinator.ts";
import type { RunRef } from "./run-row.ts";
import type { Stage } from "./task-grid.ts";

// What passes between a run's coordinator and the queue consumers that work on it.

/** A queue message: one case and lane of a run, which is waiting and which no consumer is about to take. */
export interface TaskMessage extends RunRef {
  task: number;
  /** How often the run had been resumed when this was sent. 0.1.0 did not say. */
  resumes?: number;
}

/** Finished tasks, sent after their transcripts are stored under `id`. */
export interface OutcomeBatch {
  id: string;
  outcomes: Outcome[];
  spending: Spending;
}

export interface SlotUse {
  /** The most calls that the consumer may have in flight until it hears otherwise. */
  holding: number;
  /** How many it could keep in flight. */
  demand: number;
  /** Calls answered since the last sync. If a sync is repeated, this and `overloads` count twice, which does no harm. */
  successes: number;
  /** How often since then calls timed out or failed while the run was crowding the model's server. */
  overloads: number;
}

/**
 * A consumer's whole state, not a change to it. So a sync can be repeated, its answer can be lost, and a
 * coordinator that has restarted learns the leases again.
 */
export interface Sync {
  run: RunRef;
  lease: string;
  stage: Stage;
  /** The run's count of resumes when the consumer loaded its credentials. */
  resumes: number;
  batch: OutcomeBatch | null;
  /** Leased tasks that are not in `batch`. */
  held: number[];
  /** By model. */
  slots: Map<string, SlotUse>;
  /** How many more tasks it wants, by lane. Null once it is winding down. */
  wanted: Map<number, number> | null;
  /** A fault that ends the run. */
  fault: RunError | null;
  /** It met an error that was no provider's, and is giving its tasks back. */
  hasCrashed: boolean;
}

export interface Assignment {
  task: number;
  /** The batches that hold the answers in the lane's `needs`. */
  answersIn: string[];
}

export interface Grant {
  /**
   * `drain`: finish what is held and ask for no more. `halt`: finish only the calls in flight, which are paid for.
   * `abort`: the run is over, and nothing more will be recorded.
   */
  order: "work" | "drain" | "halt" | "abort";
  assignments: Assignment[];
  /** By model, how many calls may be in flight, and whether the run has others at the same server. */
  slots: Map<string, { count: number; isShared: boolean }>;
}

/** The code of a judge's reply that held no verdict, even when asked again. */
export const UNREADABLE = "unreadable_verdict";

export interface Failure extends RunError {
  /** The provider was unreachable or failing, as opposed to refusing this one request. */
  transient: boolean;
}

export type RecordedAnswer = SamplePlace & Omit<Answer, "model">;

/** What a task found, free of content. */
export interface Outcome {
  task: number;
  failure?: Failure;
  /** Read it with `TaskGrid.answerOf`. */
  answer?: RecordedAnswer | (SamplePlace & V1Outcome);
  verdict?: Verdict | PairVerdict;
  /** Of a judge's call, as an answer has them of its own. */
  reported_model?: string | undefined;
  redacted?: true | undefined;
  reused_from?: string;
}

/** An outcome as the coordinator keeps it. A judge reads the answer from this batch and no other. */
export interface RecordedOutcome extends Outcome {
  report: string;
}

/** A task's content: an answer or a judge's reason, or what the provider said when it failed. */
export interface Transcript {
  text?: string | null;
  /** What `reuse` needs beside an answer's text, to score it again. */
  tool_names?: string[] | undefined;
  refused?: true | undefined;
  error_detail?: string | null;
  /** What the exact scorers had to say of an answer, by score. */
  reasons?: Record<string, string> | undefined;
  /** The prompt as it went out, if redaction changed it. */
  sent?: Message[] | undefined;
}

export interface Spend {
  calls: number;
  input_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
  /** Beside `calls`, those that broke off, timed out or were aborted. They may be billed, at a price that is unknown. */
  cut_short?: number;
}

export const NO_SPEND: Spend = { calls: 0, input_tokens: 0, output_tokens: 0, cost_usd: 0 };

/** By model. */
export type Spending = Map<string, Spend>;

export function addSpend(spending: Spending, model: string, more: Spend): void {
  const sum = spending.get(model) ?? NO_SPEND;
  spending.set(model, {
    calls: sum.calls + more.calls,
    input_tokens: sum.input_tokens + more.input_tokens,
    output_tokens: sum.output_tokens + more.output_tokens,
    cost_usd: sum.cost_usd === null || more.cost_usd === null ? null : sum.cost_usd + more.cost_usd,
    cut_short: (sum.cut_short ?? 0) + (more.cut_short ?? 0),
  });
}

type Coordinator = Pick<
  RunCoordinator,
  "expect" | "wake" | "sync" | "needsConsumer" | "deadLetter" | "progress" | "untilSettled" | "outcomes" | "forget"
>;

/** Take a new stub for each call: one that has thrown may stay broken. */
export function coordinatorOf(env: Env, { workspace_id, id }: RunRef): Coordinator {
  return env.COORDINATOR.getByName(`${workspace_id}/${id}`) as unknown as Coordinator;
}

/** A row's identity alone, to send in place of the row. */
export function refOf({ workspace_id, id }: RunRef): RunRef {
  return { workspace_id, id };
}
