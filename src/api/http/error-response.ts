import { z } from "zod";
import { InputError } from "../../core/input.ts";
import { KB } from "../../core/limits.ts";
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

const READ_BYTES = 128 * KB;
const PATIENCE_MS = { perRead: 250, inAll: 3000 };

/**
 * Reads and drops what is left of a refused request. Closing the connection while a client is still sending shows
 * it a broken pipe in place of the refusal. A slow or silent client is not waited for.
 */
export async function discardBody({ body }: Request): Promise<void> {
  if (!body || body.locked) return;
  const deadline = Date.now() + PATIENCE_MS.inAll;
  try {
    const reader = body.getReader({ mode: "byob" });
    for (let isOver = false; !isOver && Date.now() < deadline; ) {
      const silence = setTimeout(() => reader.cancel().catch(() => {}), PATIENCE_MS.perRead);
      isOver = (await reader.read(new Uint8Array(READ_BYTES)).finally(() => clearTimeout(silence))).done;
    }
  } catch {
    // The client has gone or stalled, so nothing is left to spare it.
  }
}
