import { z } from "zod";
import { InputError } from "../../core/input.ts";
import { ApiError, ERROR_CODES, invalid, logFault } from "../../platform/errors.ts";

export const ErrorBody = z
  .object({
    error: z.object({
      code: z.enum(ERROR_CODES),
      message: z.string(),
      param: z.string().nullable(),
      request_id: z.string(),
      details: z
        .array(z.object({ line: z.int(), message: z.string() }))
        .optional()
        .describe("The faulty lines of an uploaded file."),
    }),
  })
  .meta({ id: "Error" });

export function errorResponse(error: unknown, requestId: string): Response {
  const { code, message, param, details, status } = asApiError(error, requestId);
  const headers = status === 429 ? { "retry-after": "1" } : undefined;
  return Response.json({ error: { code, message, param, request_id: requestId, details } }, { status, headers });
}

function asApiError(error: unknown, requestId: string): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof InputError) return invalid(error.message, error.param);
  logFault("request_failed", error, { request_id: requestId });
  return new ApiError(
    "internal_error",
    "The server failed. Retry, and if it fails again look up this request_id in its log.",
  );
}
