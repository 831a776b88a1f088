import { criteria } from "./criteria.ts";
import { evals } from "./evals.ts";
import { Routes } from "./routes.ts";

export type * from "./api.generated.ts";
export type { DatasetUpload } from "./datasets.ts";
export { ApiError, AssayError, ConnectionError, orNull } from "./errors.ts";
export type { GateQuestion } from "./evals.ts";
export type { BodyOf, ItemOf, QueryOf, ReplyOf } from "./route-types.ts";
export type { ClientOptions } from "./transport.ts";
export type { StartOptions, WaitOptions } from "./waiting.ts";

/** A client of Assay's API, for Node, browsers and Workers. */
export class Assay extends Routes {
  readonly evals = evals(this);
  readonly criteria = criteria(this);
}
