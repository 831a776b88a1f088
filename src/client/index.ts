import type { Case } from "./api.generated.ts";
import { type EvaluatedArm, type EvaluatedCase, type EvaluateOptions, type Evaluation, evaluate } from "./evaluate.ts";
import { criteria, evals, monitors } from "./groups.ts";
import { Routes } from "./routes.ts";

export type * from "./api.generated.ts";
export { type EvaluatedArm, type EvaluatedCase, type EvaluateOptions, type Evaluation, GateError } from "./evaluate.ts";
export type { DatasetUpload, GateQuestion, StartOptions, WaitOptions } from "./groups.ts";
export { ApplicationDown } from "./outputs.ts";
export type { BodyOf, ItemOf, QueryOf, ReplyOf } from "./routes.ts";
export type { ClientOptions } from "./transport.ts";
export { ApiError, AssayError, ConnectionError, orNull } from "./transport.ts";

/** A client of Assay's API, for Node, browsers and Workers. */
export class Assay extends Routes {
  readonly evals = evals(this);
  readonly criteria = criteria(this);
  readonly monitors = monitors(this);

  /** Calls each arm that is a function on every case, scores all arms, and waits for the gate. The first is the baseline. */
  evaluate<Input extends Case["input"]>(
    cases: EvaluatedCase<Input>[],
    arms: Record<string, EvaluatedArm<Input>> | EvaluatedArm<Input>[],
    options?: EvaluateOptions,
  ): Promise<Evaluation> {
    return evaluate(this, cases, arms, options);
  }
}
