import type { HonoRequest } from "hono";
import { digestOf } from "../../core/digest.ts";
import type { Idempotency } from "../../engine/launch.ts";
import { validate } from "../http/parse.ts";
import { IdempotencyHeader } from "./schema.ts";

export function idempotencyOf(request: HonoRequest, body: unknown): Idempotency | null {
  const key = validate(IdempotencyHeader, { "idempotency-key": request.header("idempotency-key") })["idempotency-key"];
  return key === undefined ? null : { key, requestDigest: digestOf([request.path, body]) };
}
