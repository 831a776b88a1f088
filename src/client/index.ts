import { criteria, evals } from "./groups.ts";
import { Routes } from "./routes.ts";

export type * from "./api.generated.ts";
export type { DatasetUpload, GateQuestion, StartOptions, WaitOptions } from "./groups.ts";
export type { BodyOf, ItemOf, QueryOf, ReplyOf } from "./routes.ts";
export type { ClientOptions } from "./transport.ts";
export { ApiError, AssayError, ConnectionError, orNull } from "./transport.ts";

/** A client of Assay's API, for Node, browsers and Workers. */
export class Assay extends Routes {
  readonly evals = evals(this);
  readonly criteria = criteria(this);
}
