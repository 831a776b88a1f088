import type { Error as ErrorBody } from "./api.generated.ts";

type Fault = ErrorBody["error"];

/** All that the client throws, but for the reason of an aborted signal. */
export class AssayError extends Error {
  override name = "AssayError";
}

/** No answer came from Assay: it is down, it timed out, or something else answered at its address. */
export class ConnectionError extends AssayError {
  override name = "ConnectionError";
}

/** Assay refused the request. The message names the cause and the remedy. */
export class ApiError extends AssayError {
  override name = "ApiError";
  readonly status: number;
  readonly code: Fault["code"];
  /** The field or query parameter at fault, such as `candidate_models[1]`. */
  readonly param: string | null;
  readonly requestId: string;
  /** The faulty lines of an uploaded file. */
  readonly details: NonNullable<Fault["details"]>;

  constructor(status: number, fault: Fault) {
    super(fault.message);
    this.status = status;
    this.code = fault.code;
    this.param = fault.param;
    this.requestId = fault.request_id;
    this.details = fault.details ?? [];
  }
}

/** Null for an object that does not exist. For `.catch(orNull)`. */
export function orNull(error: unknown): null {
  if (error instanceof ApiError && error.code === "not_found") return null;
  throw error;
}
