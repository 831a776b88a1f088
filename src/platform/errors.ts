import type { LineFault } from "../core/cases/rows.ts";

const STATUS_BY_CODE = {
  invalid_request: 400,
  residency_violation: 400,
  judge_not_trusted: 400,
  population_mismatch: 400,
  provider_rejected: 400,

  unauthorized: 401,
  forbidden: 403,
  not_found: 404,

  conflict: 409,
  logging_disabled: 409,

  precondition_failed: 412,
  too_large: 413,
  rate_limited: 429,

  internal_error: 500,
  integrity_error: 500,
  provider_error: 502,
  not_configured: 503,
  storage_unavailable: 503,
  provider_timeout: 504,
} as const;

export type ErrorCode = keyof typeof STATUS_BY_CODE;
export const ERROR_CODES = Object.keys(STATUS_BY_CODE) as ErrorCode[];

/** An error whose message is meant for the caller: it names the cause and the remedy. */
export class ApiError extends Error {
  readonly code: ErrorCode;
  readonly param: string | null;
  /** The faulty lines of an uploaded file. */
  readonly details: LineFault[] | undefined;

  constructor(code: ErrorCode, message: string, param: string | null = null, details?: LineFault[]) {
    super(message);
    this.code = code;
    this.param = param;
    this.details = details;
  }

  get status() {
    return STATUS_BY_CODE[this.code];
  }
}

export function isConflict(error: unknown): boolean {
  return error instanceof ApiError && error.code === "conflict";
}

export function invalid(message: string, param: string | null = null): ApiError {
  return new ApiError("invalid_request", message, param);
}

export function notFound(noun: string, id: string, param: string | null = null): ApiError {
  return new ApiError("not_found", `This workspace has no ${noun} ${JSON.stringify(id)}. Check the id.`, param);
}

let faults = 0;

/** How many faults this isolate has logged. */
export const faultCount = () => faults;

/**
 * Reports a fault to the server log by its class and stack frames. The message is left out, because libraries
 * quote their input in it: bound SQL values, JSON that failed to parse, a provider's echo of the prompt.
 */
export function logFault(event: string, error: unknown, ids: Record<string, string | number> = {}): void {
  faults++;
  console.error(JSON.stringify({ event, ...ids, ...outline(error) }));
}

function outline(error: unknown): { error: string; frames: string[] } {
  if (!(error instanceof Error)) return { error: typeof error, frames: [] };
  const lines = (error.stack ?? "").replace(error.message, "").split("\n");
  return { error: error.name, frames: lines.flatMap((line) => (line.startsWith("    at ") ? line.trim() : [])) };
}

/** For `.catch`, where an error leaves the Worker's code. Cloudflare logs it there, so its message must stay behind. */
export function rethrowWithoutMessage(error: unknown): never {
  const { error: name, frames } = outline(error);
  const bare = new Error(`${name}, whose message is withheld.`);
  bare.stack = [String(bare), ...frames].join("\n    ");
  throw bare;
}

/** Does that for each method of a Durable Object. */
export function withholdErrorMessages({ prototype }: { prototype: object }): void {
  for (const name of Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor")) {
    const method: (...args: unknown[]) => unknown = Reflect.get(prototype, name);
    Reflect.set(prototype, name, async function (this: unknown, ...args: unknown[]) {
      try {
        return await method.apply(this, args);
      } catch (error) {
        rethrowWithoutMessage(error);
      }
    });
  }
}
