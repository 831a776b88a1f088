import type { Env } from "../../platform/env.ts";
import type { RunRef } from "../run-row.ts";
import type { RunCoordinator } from "./coordinator.ts";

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
