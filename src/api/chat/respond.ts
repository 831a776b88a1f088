import { waitUntil } from "cloudflare:workers";
import { KB } from "../../core/limits.ts";
import { ProviderError } from "../../gateway/provider-error.ts";
import { ApiError, type ErrorCode } from "../../platform/errors.ts";
import { errorResponse } from "../http/error-response.ts";
import type { Codec, Failure, ReplyContext, SharedBody, StreamEncoder, WriteEvent } from "./codec.ts";

// Both kinds of reply run under `waitUntil`, so that a call whose caller hangs up is still metered.

type Context = ReplyContext<SharedBody>;

const STREAM_HEADERS = { "content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no" };
const CALLER_HUNG_UP = 499;

export async function respondWhole(codec: Codec, context: Context, signal: AbortSignal): Promise<Response> {
  const { call } = context;
  try {
    const running = call.run(signal, (whole) => codec.encode(context, whole));
    waitUntil(running.catch(() => {}));
    return Response.json(codec.encode(context, await running), { headers: leftOutHeader(call.leftOut) });
  } catch (error) {
    return failureResponse(error, call, signal);
  }
}

/** The headers wait for the first words, so that until then a route can fall back and a failure has its own status. */
export function respondStreaming(codec: Codec, context: Context, signal: AbortSignal): Promise<Response> {
  const { call } = context;
  const response = Promise.withResolvers<Response>();
  let events: EventWriter | undefined;
  let encoder: StreamEncoder | undefined;

  function opened(): StreamEncoder {
    if (encoder) return encoder;
    events = new EventWriter();
    response.resolve(new Response(events.body, { headers: { ...STREAM_HEADERS, ...leftOutHeader(call.leftOut) } }));
    encoder = codec.stream(context, events.write);
    return encoder;
  }

  async function relay(): Promise<void> {
    try {
      const completion = await call.run(
        signal,
        (whole) => codec.encode(context, whole),
        (delta) => opened().delta(delta),
      );
      opened().end(completion);
    } catch (error) {
      const failure = failureResponse(error, call, signal);
      if (!encoder) response.resolve(failure);
      else if (failure.body)
        encoder.fail({ ...(await failure.json<{ error: Failure }>()).error, status: failure.status });
    } finally {
      events?.close();
    }
  }

  waitUntil(relay());
  return response.promise;
}

/** The names may be the caller's own, of any length and with any characters. */
export function leftOutHeader(names: string[]): Record<string, string> {
  const list = names.map(encodeURIComponent).join(", ").slice(0, KB);
  return list ? { "x-assay-left-out": list } : {};
}

export function failureResponse(error: unknown, { requestId }: { requestId: string }, signal: AbortSignal): Response {
  if (signal.aborted) return new Response(null, { status: CALLER_HUNG_UP });
  if (!(error instanceof ProviderError)) return errorResponse(error, requestId);
  const code = codeOf(error);
  // The provider's words help with a caller's own mistake. Otherwise they concern an account that is not the caller's.
  const quote = code === "provider_rejected" && error.detail ? ` The provider said: ${error.detail}` : "";
  const response = errorResponse(new ApiError(code, error.message + quote), requestId);
  if (error.retryAfterMs !== null) response.headers.set("retry-after", String(Math.ceil(error.retryAfterMs / 1000)));
  // OpenAI's clients would otherwise retry any 5xx.
  if (error.kind === "fatal") response.headers.set("x-should-retry", "false");
  return response;
}

function codeOf({ kind, code }: ProviderError): ErrorCode {
  if (kind === "rate_limited") return "rate_limited";
  if (kind === "rejected" || code === "parameter_refused") return "provider_rejected";
  return code === "timeout" ? "provider_timeout" : "provider_error";
}

/** The runtime learns that a caller has hung up only by writing, so a silence is filled with comments. */
const KEEP_ALIVE_MS = 500;

const utf8 = new TextEncoder();

/** A write fails once the caller has gone, which the request's signal also tells. */
const ignore = () => {};

/** A body of server-sent events. Those of one upstream read leave together, because each write has its cost. */
class EventWriter {
  readonly #pipe = new IdentityTransformStream();
  readonly #writer = this.#pipe.writable.getWriter();
  readonly body = this.#pipe.readable;
  readonly #keepAlive = setInterval(() => this.#fillSilence(), KEEP_ALIVE_MS);
  #pending = "";
  #isSilent = false;

  readonly write: WriteEvent = (data, name) => {
    if (this.#pending === "") queueMicrotask(() => this.#flush());
    this.#pending += `${name ? `event: ${name}\n` : ""}data: ${data}\n\n`;
    this.#isSilent = false;
  };

  close(): void {
    clearInterval(this.#keepAlive);
    this.#flush();
    this.#writer.close().catch(ignore);
  }

  #fillSilence(): void {
    if (this.#isSilent) this.#pending += ": keep-alive\n\n";
    this.#isSilent = true;
    this.#flush();
  }

  #flush(): void {
    if (this.#pending !== "") this.#writer.write(utf8.encode(this.#pending)).catch(ignore);
    this.#pending = "";
  }
}
