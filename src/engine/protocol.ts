import type { RunError } from "../platform/schema/runs.ts";
import type { Outcome, Spending } from "./outcome.ts";
import type { Stage } from "./plan.ts";
import type { RunRef } from "./run-row.ts";

// What passes between a run's coordinator and the queue consumers that work on it.

/** A queue message: one case and lane of a run, which is waiting and which no consumer is about to take. */
export interface TaskMessage extends RunRef {
  task: number;
}

/** Finished tasks, sent after their transcripts are stored under `id`. */
export interface Report {
  id: string;
  outcomes: Outcome[];
  spending: Spending;
}

export interface SlotUse {
  /** The most calls that the consumer may have in flight until it hears otherwise. */
  holding: number;
  /** How many it could keep in flight. */
  demand: number;
}

/**
 * A consumer's whole position, not a change to it. So a sync can be repeated, its answer can be lost, and a
 * coordinator that has restarted learns the leases again.
 */
export interface Sync {
  run: RunRef;
  lease: string;
  stage: Stage;
  /** The run's count of resumes when the consumer loaded its credentials. */
  resumes: number;
  report: Report | null;
  /** Leased tasks that are not in `report`. */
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
  /** The reports that hold the answers in the lane's `needs`. */
  answersIn: string[];
}

export interface Grant {
  /**
   * `drain`: finish what is held and ask for no more. `halt`: finish only the calls in flight, which are paid for.
   * `abort`: the run is over, and nothing more will be recorded.
   */
  order: "work" | "drain" | "halt" | "abort";
  assignments: Assignment[];
  /** By model, how many calls may be in flight. */
  slots: Map<string, number>;
}
