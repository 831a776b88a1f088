import { deflateRawSync } from "node:zlib";
import { afterLeadingReasoning } from "../core/answers/reasoning.ts";
import { parseJson } from "../core/answers/values.ts";
import type { Message, Reply } from "../core/chat.ts";
import { normalizeFinishReason } from "../core/chat.ts";
import { sanitizeJson } from "../core/input.ts";
import { MAX_JSON_DEPTH, MAX_REPLY_CHARS } from "../core/limits.ts";
import type { Restorer } from "../core/privacy/placeholders.ts";
import type { Redactor } from "../core/privacy/redactor.ts";
import { newId } from "../platform/ids.ts";
import type { Exchange } from "./exchange.ts";

/** The fields of a message that arrive as pieces of text. */
export const TEXT_FIELDS = ["content", "refusal", "reasoning_content", "reasoning"] as const;
export const REASONING_FIELDS = ["reasoning_content", "reasoning"] as const;
export type TextField = (typeof TEXT_FIELDS)[number];

/** The fields that arrive as items of a list. */
export const LIST_FIELDS = ["annotations", "reasoning_details", "thinking_blocks"] as const;
export type ListField = (typeof LIST_FIELDS)[number];

export interface Usage {
  input_tokens: number;
  output_tokens: number;
}

/** How many of the input tokens were read from the provider's cache or written to it, and how many were reasoning. */
export interface TokenDetails {
  read: number;
  written: number;
  reasoning: number;
}

export const OPENAI_REASONING = "openai-responses-v1";

/** OpenAI's encrypted reasoning as one of a message's `reasoning_details`, in the form that OpenRouter gives it. */
export function encryptedReasoning(id: string | undefined, data: string) {
  return { type: "reasoning.encrypted", format: OPENAI_REASONING, id, data };
}

export type BuiltCall = {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
  /** Holds Gemini's thought signature, which must come back with the call's result. */
  extra_content?: unknown;
};

/** A call costs memory even if it holds no text. */
const CHARS_PER_CALL = 100;
const MAX_MODEL_NAME_CHARS = 200;
const LOOP_WINDOW_CHARS = 8000;
const LOOP_COMPRESSION = 20;

/** Gathers what any provider streams into one message in OpenAI's format. */
export class ReplyBuilder {
  readonly #exchange: Exchange;
  readonly #listener: DeltaStream | undefined;
  readonly #texts: Partial<Record<TextField, string>> = {};
  readonly #lists: Partial<Record<ListField, unknown[]>> = {};
  readonly #calls: BuiltCall[] = [];
  readonly #callIds = new Set<unknown>();
  #phase: string | undefined;
  #finishReason: string | undefined;
  #chars = 0;
  #nextLoopCheck: number;
  readonly #maxContentChars: number;
  /** The model's name in the reply. */
  model: string | null = null;
  usage: Usage | null = null;
  tokenDetails: TokenDetails = { read: 0, written: 0, reasoning: 0 };
  stopSequence: string | undefined;
  /** Breakdowns of the token counts, under OpenAI's names. */
  usageDetails: object | undefined;
  logprobs: unknown[] | undefined;

  constructor(exchange: Exchange, listener?: DeltaStream, runaway?: { maxChars: number | undefined }) {
    this.#maxContentChars = runaway?.maxChars ?? Number.POSITIVE_INFINITY;
    this.#nextLoopCheck = runaway ? LOOP_WINDOW_CHARS : Number.POSITIVE_INFINITY;
    this.#exchange = exchange;
    this.#listener = listener;
  }

  text(field: TextField, piece: unknown): void {
    if (piece === undefined || piece === null || piece === "") return;
    const text = this.#accept(asText(piece));
    this.#texts[field] = (this.#texts[field] ?? "") + text;
    this.#listener?.text(field, text);
    if (this.#chars < this.#nextLoopCheck) return;
    this.#nextLoopCheck = this.#chars + LOOP_WINDOW_CHARS / 2;
    // A reply that came whole has already ended by itself.
    if (text.length >= LOOP_WINDOW_CHARS) return;
    const whole = this.#texts[field];
    if (isLooping(whole) || (field === "content" && afterLeadingReasoning(whole).length > this.#maxContentChars))
      this.#exchange.fail({ code: "runaway_reply" });
  }

  items(field: ListField, items: unknown[]): void {
    this.#requireStorable(items);
    this.#lists[field] ??= [];
    for (const item of items) this.#lists[field].push(item);
    if (items.length > 0) this.#listener?.items(field, items);
  }

  /** Whether the text that follows is commentary or the final answer. OpenAI's models do worse if it is not sent back. */
  phase(phase: unknown): void {
    if (phase !== "commentary" && phase !== "final_answer") return;
    this.#phase = phase;
    this.#listener?.phase(phase);
  }

  /** Begins a tool call, and gives its index. */
  toolCall(id: unknown, name: unknown, extra_content?: unknown): number {
    this.#chars += CHARS_PER_CALL;
    const call: BuiltCall = {
      id: id && !this.#callIds.has(id) ? this.#accept(id) : newId("call"),
      type: "function",
      function: { name: this.#accept(name), arguments: "" },
    };
    this.#callIds.add(id);
    if (extra_content) call.extra_content = extra_content;
    const index = this.#calls.push(call) - 1;
    this.#listener?.toolCall(index, call);
    return index;
  }

  /** Takes a piece of JSON text, or the arguments whole as an object. */
  toolArguments(index: number, piece: unknown): void {
    const call = this.#calls[index];
    if (!call || piece === undefined || piece === null || piece === "") return;
    const text = this.#accept(typeof piece === "object" ? JSON.stringify(piece) : asText(piece));
    call.function.arguments += text;
    this.#listener?.toolArguments(index, text);
  }

  hasWholeArguments(index: number): boolean {
    const json = this.#calls[index]?.function.arguments ?? "";
    return json.trimEnd().endsWith("}") && parseJson(json) !== undefined;
  }

  finish(reason: unknown): void {
    if (reason) this.#finishReason = this.#accept(reason).toWellFormed();
  }

  name(model: unknown): void {
    if (typeof model === "string" && model) this.model ??= model.slice(0, MAX_MODEL_NAME_CHARS).toWellFormed();
  }

  count(input_tokens: unknown, output_tokens: unknown, details: { [name in keyof TokenDetails]?: unknown }): void {
    for (const [name, count] of Object.entries(details)) {
      if (isCount(count)) this.tokenDetails[name as keyof TokenDetails] = count;
    }
    if (isCount(input_tokens) && isCount(output_tokens)) this.usage = { input_tokens, output_tokens };
  }

  build(): Reply {
    if (this.#finishReason === undefined) this.#exchange.fail({ code: "incomplete_reply" });
    this.#requireStorable([this.#calls, this.usageDetails, this.logprobs]);
    const reason = normalizeFinishReason(this.#finishReason);
    const message: Message = { role: "assistant", content: null, ...this.#lists };
    if (this.#phase) message.phase = this.#phase;
    for (const field of TEXT_FIELDS) {
      const text = this.#texts[field];
      if (text !== undefined) message[field] = text.toWellFormed();
    }
    if (this.#calls.length === 0) {
      if (message.refusal === undefined) message.content ??= "";
      return { message, finish_reason: reason };
    }
    for (const [index, call] of this.#calls.entries()) {
      // Anthropic streams nothing for a tool that takes no arguments.
      if (call.function.arguments === "" && reason !== "length") this.toolArguments(index, "{}");
      if (isSeveralObjects(call.function.arguments))
        this.#exchange.fail({ code: "malformed_reply", note: "tool calls that run together" });
    }
    message.tool_calls = this.#calls;
    return { message, finish_reason: reason === "stop" ? "tool_calls" : reason };
  }

  /** For the parts of a reply that are passed on without being read. */
  #requireStorable(parts: unknown): void {
    try {
      sanitizeJson(parts, MAX_JSON_DEPTH);
    } catch {
      this.#exchange.fail({ code: "malformed_reply" });
    }
  }

  #accept(piece: unknown): string {
    if (typeof piece !== "string") this.#exchange.fail({ code: "malformed_reply" });
    this.#chars += piece.length;
    if (this.#chars > MAX_REPLY_CHARS) this.#exchange.fail({ code: "reply_too_large" });
    return piece;
  }
}

/** Prose and code compress about 4 times, and tables up to 15. */
function isLooping(text: string): boolean {
  const tail = text.slice(-2 * LOOP_WINDOW_CHARS);
  return tail.length >= LOOP_WINDOW_CHARS && tail.length > LOOP_COMPRESSION * deflateRawSync(tail).length;
}

/** Workers AI streams a token that reads as JSON, such as 0 or true, as that value. */
function asText(piece: unknown): unknown {
  return typeof piece === "number" || typeof piece === "boolean" ? String(piece) : piece;
}

/** A model may write arguments that are not JSON, but whole objects in a row are calls that a server ran together. */
function isSeveralObjects(json: string): boolean {
  const listed = json.replaceAll(/}\s*{/g, "},{");
  return listed !== json && parseJson(json) === undefined && parseJson(`[${listed}]`) !== undefined;
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

/** A piece of a message, as OpenAI streams it. */
export type Delta = Record<string, unknown>;

export type ReplyRestorer = Pick<Redactor, "restoreMessage" | "textRestorer">;

const UNCHANGED: Restorer = { push: (piece) => piece, flush: () => "" };

/** Passes a reply on as it arrives, holding back only what may be the start of a placeholder. */
export class DeltaStream {
  hasBegun = false;
  readonly #redactor: ReplyRestorer | null;
  readonly #onDelta: (delta: Delta) => void;
  readonly #texts: Partial<Record<TextField, Restorer>> = {};
  readonly #arguments: Restorer[] = [];

  constructor(redactor: ReplyRestorer | null, onDelta: (delta: Delta) => void) {
    this.#redactor = redactor;
    this.#onDelta = onDelta;
  }

  text(field: TextField, piece: string): void {
    if (field === "content") this.#flush(REASONING_FIELDS);
    this.#texts[field] ??= this.#redactor?.textRestorer() ?? UNCHANGED;
    this.#sendText(field, this.#texts[field].push(piece));
  }

  items(field: ListField, items: unknown[]): void {
    if (field === "thinking_blocks") this.#flush(REASONING_FIELDS);
    const holder: Message = { role: "assistant", [field]: items };
    this.#send({ [field]: (this.#redactor?.restoreMessage(holder) ?? holder)[field] });
  }

  phase(phase: string): void {
    this.#send({ phase });
  }

  /** A call begins, with no arguments yet. */
  toolCall(index: number, call: BuiltCall): void {
    this.#flush(TEXT_FIELDS);
    this.#arguments[index] = this.#redactor?.textRestorer() ?? UNCHANGED;
    this.#send({ tool_calls: [{ index, ...call }] });
  }

  toolArguments(index: number, piece: string): void {
    this.#sendArguments(index, this.#arguments[index]?.push(piece));
  }

  /** Sends what was held back. */
  end(): void {
    this.#flush(TEXT_FIELDS);
    for (const [index, restorer] of this.#arguments.entries()) this.#sendArguments(index, restorer.flush());
  }

  #flush(fields: readonly TextField[]): void {
    for (const field of fields) this.#sendText(field, this.#texts[field]?.flush() ?? "");
  }

  #sendText(field: string, text: string): void {
    if (text) this.#send({ [field]: text });
  }

  #sendArguments(index: number, text: string | undefined): void {
    if (text) this.#send({ tool_calls: [{ index, function: { arguments: text } }] });
  }

  #send(delta: Delta): void {
    this.hasBegun = true;
    this.#onDelta(delta);
  }
}
