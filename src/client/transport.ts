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

export interface ClientOptions {
  /** Default: `ASSAY_URL`, or else `http://127.0.0.1:8787`. */
  url?: string;
  /** Default: `ASSAY_API_KEY`. */
  apiKey?: string;
  /** How often a request that is safe to repeat is sent again. Default 3. */
  maxRetries?: number;
  /** For each try of a request, other than an upload. Default 300,000. */
  timeoutMs?: number;
  /** Aborts every request and wait of this client. */
  signal?: AbortSignal;
  fetch?: typeof fetch;
}

export type Method = "get" | "post" | "put" | "patch" | "delete";

export interface CallOptions {
  signal?: AbortSignal;
  headers?: Record<string, string>;
  /** Lets the client retry a request that you know to have no further effect when it is sent again. */
  isRepeatable?: boolean;
}

export interface Call extends CallOptions {
  params?: Record<string, string | number>;
  query?: Record<string, unknown>;
  body?: unknown;
}

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 10_000;
const PASSING_FAULTS = [500, 502, 503, 504];

/** Browsers have no `process`. */
const environment = (globalThis as { process?: { env: Record<string, string | undefined> } }).process?.env ?? {};

/** Sends requests, repeats those that are safe to repeat, and turns every failure into an `AssayError`. */
export class Transport {
  readonly url: string;
  readonly #authorization: string;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.url = baseUrl(options.url ?? (environment.ASSAY_URL || "http://127.0.0.1:8787"));
    const apiKey = (options.apiKey ?? environment.ASSAY_API_KEY)?.trim();
    if (!apiKey) throw new AssayError("There is no API key. Set ASSAY_API_KEY.");
    // fetch's own complaint about a header would quote the key.
    if (!/^[!-~]+$/.test(apiKey)) throw new AssayError("The API key holds a space or a character that no key has.");
    this.#authorization = `Bearer ${apiKey}`;
    this.#options = options;
  }

  /** `read` takes a successful response, and counts as part of the try. */
  async send<T>(method: Method, path: string, call: Call, read: (response: Response) => Promise<T>): Promise<T> {
    const url = this.url + fillPath(path, call.params) + queryString(call.query);
    const isForm = call.body instanceof FormData;
    const headers = new Headers(call.headers);
    headers.set("authorization", this.#authorization);
    if (call.body !== undefined && !isForm) headers.set("content-type", "application/json");
    const body = isForm ? (call.body as FormData) : JSON.stringify(call.body);
    const isRepeatable = call.isRepeatable || method === "get" || method === "put" || headers.has("idempotency-key");
    const { maxRetries = 3, timeoutMs = 300_000, fetch: send = fetch } = this.#options;
    const aborted = AbortSignal.any([call.signal ?? [], this.#options.signal ?? []].flat());

    for (let retries = 0; ; retries++) {
      const timeout = new AbortController();
      const timer = isForm ? undefined : setTimeout(() => timeout.abort(new Error("it timed out")), timeoutMs);
      let response: Response | undefined;
      try {
        const signal = AbortSignal.any([aborted, timeout.signal]);
        // Following a redirect would turn a POST into a GET.
        response = await send(url, { method: method.toUpperCase(), headers, body, signal, redirect: "manual" });
        const isGateResult = response.status === 412 && path.endsWith("/gate");
        if (response.ok || isGateResult) return await read(response);
        throw await refusalOf(response);
      } catch (error) {
        aborted.throwIfAborted();
        const isLost = !(error instanceof ApiError) && (!response || response.ok) && !(error instanceof SyntaxError);
        // A 429 is sent before anything is done, so it is safe for every method.
        const status = response?.status ?? 0;
        const mayRetry = status === 429 || (isRepeatable && (isLost || PASSING_FAULTS.includes(status)));
        if (!mayRetry || retries >= maxRetries) throw this.#explain(error, isLost ? undefined : response);
      } finally {
        clearTimeout(timer);
      }
      const askedMs = Number(response?.headers.get("retry-after")) * 1000;
      await pause(Math.min(askedMs || FIRST_RETRY_MS * 2 ** retries, LONGEST_RETRY_MS), aborted);
    }
  }

  #explain(error: unknown, response: Response | undefined): AssayError {
    if (error instanceof ApiError) return error;
    if (response) {
      const location = response.headers.get("location");
      const what = location ? `a redirect to ${location}` : `${response.status}, but not as Assay does`;
      return new ConnectionError(`${this.url} answered with ${what}. Check the address.`, { cause: error });
    }
    const { message, cause } = error as Error & { cause?: { code?: string; message?: string } };
    return new ConnectionError(
      `Assay did not answer at ${this.url} (${cause?.code ?? cause?.message ?? message}). Check the address, and that the server is running.`,
      { cause: error },
    );
  }
}

async function refusalOf(response: Response): Promise<Error> {
  const { error } = (await response.json()) as { error: ConstructorParameters<typeof ApiError>[1] };
  return typeof error.message === "string" ? new ApiError(response.status, error) : new Error("No error envelope.");
}

function baseUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new AssayError("The server's address (ASSAY_URL) must be like https://assay.example.com, with nothing else.");
  }
  return url.href.replace(/(\/v1)?\/*$/, "");
}

function fillPath(path: string, params: Call["params"] = {}): string {
  return path.replace(/{(\w+)}/g, (_, name: string) => {
    const value = String(params[name] ?? "");
    // A URL drops these, and the request would reach another route.
    if (/^\.{0,2}$/.test(value)) throw new AssayError(`${JSON.stringify(value)} is not a valid ${name} for ${path}.`);
    return encodeURIComponent(value);
  });
}

function queryString(query: Call["query"] = {}): string {
  const given = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value !== undefined) given.set(name, String(value));
  return given.size > 0 ? `?${given}` : "";
}

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms);
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      reject(signal.reason);
    });
  });
}
