import { waitUntil } from "cloudflare:workers";
import type { Completion } from "../../gateway/complete.ts";
import type { ProductionCall } from "../../gateway/production.ts";
import { ProviderError } from "../../gateway/provider-error.ts";
import { ApiError, type ErrorCode } from "../../platform/errors.ts";
import { errorResponse } from "../http/error-response.ts";

// Both kinds of reply run under `waitUntil`, so that a call whose caller hangs up is still metered.

const STREAM_HEADERS = { "content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no" };
const CALLER_HUNG_UP = 499;

export async function respondWhole(call: ProductionCall, signal: AbortSignal): Promise<Response> {
  try {
    const running = call.run(signal);
    waitUntil(running.catch(() => {}));
    const completion = await running;
    const choice = { ...ending(completion), message: { refusal: null, ...completion.reply.message } };
    const body = { ...heading(call, "chat.completion"), choices: [choice], usage: usageOf(completion) };
    return Response.json(call.logFailed ? { ...body, log_stored: false } : body);
  } catch (error) {
    return failureResponse(error, call, signal);
  }
}

/** The headers wait for the first words, so that until then a route can fall back and a failure has its own status. */
export function respondStreaming(call: ProductionCall, signal: AbortSignal, withUsage: boolean): Promise<Response> {
  const response = Promise.withResolvers<Response>();
  let events: EventWriter | undefined;
  let opening = "";

  function send(choices: object[], rest = ""): void {
    if (!events) {
      events = new EventWriter();
      opening = JSON.stringify(heading(call, "chat.completion.chunk")).slice(0, -1);
      response.resolve(new Response(events.body, { headers: STREAM_HEADERS }));
      send([{ index: 0, delta: { role: "assistant" }, finish_reason: null }]);
    }
    events.write(`${opening},"choices":${JSON.stringify(choices)}${rest}}`);
  }

  async function relay(): Promise<void> {
    try {
      const completion = await call.run(signal, (delta) => send([{ index: 0, delta, finish_reason: null }]));
      send([{ ...ending(completion), delta: {} }], call.logFailed ? `,"log_stored":false` : "");
      if (withUsage && completion.usage) send([], `,"usage":${JSON.stringify(usageOf(completion))}`);
      events?.write("[DONE]");
    } catch (error) {
      const failure = failureResponse(error, call, signal);
      if (events) events.write(await failure.text());
      else response.resolve(failure);
    }
    events?.close();
  }

  waitUntil(relay());
  return response.promise;
}

/** The id is the request's, so that a client that hides headers can still name the log. */
function heading({ requestId, model }: ProductionCall, object: string) {
  return { id: requestId, object, created: Math.floor(Date.now() / 1000), model };
}

function ending({ reply, extras }: Completion) {
  const logprobs = extras?.logprobs ? { content: extras.logprobs, refusal: null } : null;
  return { index: 0, finish_reason: reply.finish_reason, logprobs };
}

function usageOf({ usage, extras }: Completion) {
  if (!usage) return undefined;
  const { input_tokens: prompt_tokens, output_tokens: completion_tokens } = usage;
  return { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens, ...extras?.usageDetails };
}

function failureResponse(error: unknown, { requestId }: ProductionCall, signal: AbortSignal): Response {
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

  write(data: string): void {
    if (this.#pending === "") queueMicrotask(() => this.#flush());
    this.#pending += `data: ${data}\n\n`;
    this.#isSilent = false;
  }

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
