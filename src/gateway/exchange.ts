import { createParser } from "eventsource-parser";
import {
  KB,
  MAX_CALL_SECONDS,
  MAX_ERROR_DETAIL_CHARS,
  MAX_REPLY_EVENT_CHARS,
  MAX_REPLY_WIRE_BYTES,
} from "../core/limits.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import {
  type Diagnosis,
  diagnoseEvent,
  diagnoseResponse,
  type FailureCode,
  ProviderError,
  type Sent,
} from "./provider-error.ts";

const WATCH_INTERVAL_MS = 250;
const ERROR_BODY_CHARS = 16 * KB;

export type Send = (url: RequestInfo | URL, init: RequestInit) => Promise<Response>;

export interface Transport {
  /** Stands in for `fetch`. */
  send?: Send | undefined;
  signal?: AbortSignal | undefined;
}

/** Times and aborts the exchanges that share a signal. A timer and a listener for each are costly in workerd. */
class Watch {
  static readonly #bySignal = new WeakMap<AbortSignal, Watch>();
  readonly #exchanges = new Set<Exchange>();
  #timer: ReturnType<typeof setInterval> | null = null;

  static of(signal: AbortSignal | undefined): Watch {
    const known = signal && Watch.#bySignal.get(signal);
    const watch = known ?? new Watch();
    if (signal && !known) {
      Watch.#bySignal.set(signal, watch);
      signal.addEventListener("abort", () => watch.#each("abort"));
    }
    return watch;
  }

  add(exchange: Exchange): void {
    if (this.#exchanges.size === 0) this.#timer = setInterval(() => this.#each("checkClock"), WATCH_INTERVAL_MS);
    this.#exchanges.add(exchange);
  }

  delete(exchange: Exchange): void {
    this.#exchanges.delete(exchange);
    if (this.#exchanges.size === 0 && this.#timer !== null) clearInterval(this.#timer);
  }

  #each(method: "abort" | "checkClock"): void {
    for (const exchange of this.#exchanges) exchange[method]();
  }
}

/**
 * One HTTP request to a provider. An adapter sends it through `fetch`, and the reply is read here, because the makers'
 * SDKs' own readers bound neither its size nor its silences, hide keep-alives, and log what they cannot parse.
 */
export class Exchange {
  readonly pin: ModelPin;
  readonly params: Sent["params"];
  readonly apiKey: string | undefined;
  readonly #send: Send;
  readonly #controller = new AbortController();
  readonly #watch: Watch;
  readonly #startedAt = Date.now();
  #heardAt = this.#startedAt;
  #wasSent = false;
  #endedAt: number | undefined;
  #response: Response | undefined;
  #failure: ProviderError | undefined;

  constructor({ pin, params }: Sent, apiKey: string | undefined, { send, signal }: Transport) {
    this.pin = pin;
    this.params = params;
    this.apiKey = apiKey;
    this.#send = send ?? ((url, init) => fetch(url, init));
    this.#watch = Watch.of(signal);
    this.#watch.add(this);
  }

  /** The first thing that went wrong. What an SDK or a stream throws after it is only its echo. */
  get failure(): ProviderError | undefined {
    return this.#failure;
  }

  get wasAnswered(): boolean {
    return this.#response !== undefined;
  }

  /** Whether the provider accepted the request, or was still working on it when it was given up. */
  get mayBeBilled(): boolean {
    return this.#response?.ok ?? (this.#wasSent && this.#controller.signal.aborted);
  }

  get elapsedMs(): number {
    return (this.#endedAt ?? Date.now()) - this.#startedAt;
  }

  readonly fetch = async (url: RequestInfo | URL, { headers, body }: RequestInit = {}): Promise<Response> => {
    const { signal } = this.#controller;
    this.#wasSent = !signal.aborted;
    const response = await this.#send(url, { method: "POST", headers, body, redirect: "manual", signal }).catch(
      (error) => this.fail({ code: /certificate/i.test(String(error)) ? "untrusted_certificate" : "unreachable" }),
    );
    this.#heardAt = Date.now();
    this.#response = response;
    if (response.ok) return response;
    // The status stands even if the body then breaks off or hangs.
    const text = await this.#readUntilPast(ERROR_BODY_CHARS).catch(() => "");
    this.#failure = undefined;
    return this.fail(diagnoseResponse(this, response, text));
  };

  /** Gives each event of the reply to `onEvent`, parsed. Some servers ignore `stream` and send a single document. */
  async readEvents(onEvent: (event: never) => void): Promise<void> {
    const deliver = (data: string) => {
      if (data === "[DONE]") this.end();
      if (this.#endedAt !== undefined || data === "") return;
      const event = JSON.parse(data);
      if (event.error) this.fail(diagnoseEvent(this, event.error));
      onEvent(event as never);
    };
    const type = this.#response?.headers.get("content-type") ?? "";
    if (type.includes("json") || (this.pin.stream === false && !type.includes("event-stream"))) {
      return deliver(await this.readDocument(MAX_REPLY_EVENT_CHARS));
    }
    const parser = createParser({
      maxBufferSize: MAX_REPLY_EVENT_CHARS,
      onEvent: ({ data }) => deliver(data),
      onError: ({ type }) => type === "max-buffer-size-exceeded" && this.#tooLarge(),
    });
    await this.#readText((piece) => {
      parser.feed(piece);
      return true;
    });
    // A server may leave out the blank line after its last event.
    parser.feed("\n\n");
  }

  async readDocument(maxChars: number, tooLarge: FailureCode = "reply_too_large"): Promise<string> {
    const text = await this.#readUntilPast(maxChars);
    return text.length > maxChars ? this.fail({ code: tooLarge }) : text;
  }

  /** The reply is whole. Reading goes on briefly, because only a drained connection can be used again. */
  end(): void {
    this.#endedAt ??= Date.now();
  }

  fail({ code, detail, ...circumstances }: Diagnosis): never {
    const keyless = this.apiKey ? detail?.replaceAll(this.apiKey, "[api_key]") : detail;
    const shortened = keyless?.slice(0, MAX_ERROR_DETAIL_CHARS).toWellFormed() || null;
    this.#failure ??= new ProviderError(code, this.pin.name, { ...circumstances, detail: shortened });
    throw this.#failure;
  }

  abort(): void {
    this.#controller.abort();
  }

  close(): void {
    this.#watch.delete(this);
  }

  async #readUntilPast(maxChars: number): Promise<string> {
    let text = "";
    await this.#readText((piece) => {
      text += piece;
      return text.length <= maxChars;
    });
    return text;
  }

  /** Reads the body until it ends or `wantsMore` says no. */
  async #readText(wantsMore: (piece: string) => boolean): Promise<void> {
    const reader = this.#response?.body?.getReader();
    if (!reader) return;
    const decoder = new TextDecoder();
    for (let bytes = 0; ; ) {
      let chunk: Uint8Array | undefined;
      try {
        chunk = (await reader.read()).value;
      } catch {
        if (this.#endedAt === undefined) this.fail({ code: "unreachable" });
      }
      if (!chunk) return;
      this.#heardAt = Date.now();
      bytes += chunk.length;
      if (bytes > MAX_REPLY_WIRE_BYTES) this.#tooLarge();
      if (!wantsMore(decoder.decode(chunk, { stream: true }))) return;
    }
  }

  #tooLarge(): never {
    return this.fail({ code: "reply_too_large" });
  }

  checkClock(): void {
    const now = Date.now();
    const { name, timeout_seconds } = this.pin;
    const isSilent = now - this.#heardAt >= timeout_seconds * 1000;
    if (this.#endedAt !== undefined) {
      this.abort();
    } else if (isSilent || now - this.#startedAt >= MAX_CALL_SECONDS * 1000) {
      const note = isSilent ? `silent for ${timeout_seconds} s` : `a call may last ${MAX_CALL_SECONDS} s`;
      this.#failure ??= new ProviderError("timeout", name, { note });
      this.abort();
    }
  }
}
