// The Responses API and Anthropic's give a reply as a list of parts, each finished before the next begins. Whatever a
// provider must be shown again in a tool loop rides in a reasoning part, in the opaque field that clients send back.

import { z } from "zod";
import { parseJson } from "../../core/answers/values.ts";
import type { ContentPart, Message, ToolCall } from "../../core/chat.ts";
import { parseNullAsAbsent, sanitizeJson } from "../../core/input.ts";
import { limitPassed } from "../../core/json-text.ts";
import { MAX_JSON_DEPTH } from "../../core/limits.ts";
import { type BuiltCall, type Delta, REASONING_FIELDS } from "../../gateway/reply.ts";
import { invalid } from "../../platform/errors.ts";
import { contentOf } from "./codec.ts";

/** The fields of an assistant's message that the other APIs have no place for. */
const Kept = z.object({
  reasoning_content: z.string().optional(),
  reasoning: z.string().optional(),
  thinking_blocks: z.array(z.looseObject({ type: z.string() })).optional(),
  reasoning_details: z.array(z.unknown()).optional(),
  /** Of the call that follows. */
  extra_content: z.unknown().optional(),
});
export type Kept = z.infer<typeof Kept>;

/** A call's text is its arguments. */
export type Part = { text: string } & (
  | { kind: "text" | "refusal"; phase?: string; annotations?: unknown[] }
  | { kind: "reasoning"; kept: Kept }
  | { kind: "call"; id: string; name: string }
);

export interface PartListener {
  begin(part: Part, index: number): void;
  extend(part: Part, index: number, piece: string): void;
  finish(part: Part, index: number): void;
}

/** Turns deltas into parts. A call's arguments may go on after another has begun, so what follows a call waits for the end. */
export class PartStream {
  readonly parts: Part[] = [];
  readonly #listener: PartListener | undefined;
  readonly #calls: Part[] = [];
  #phase: string | undefined;
  /** Those of the latest text, or of the first if none has come yet. */
  #annotations: unknown[] = [];
  #hasText = false;
  /** The part that is being sent, and the text of it that is yet to go. */
  #current = 0;
  #hasBegun = false;
  #unsent = "";

  constructor(listener?: PartListener) {
    this.#listener = listener;
  }

  push(delta: Delta): void {
    if (typeof delta.phase === "string") this.#phase = delta.phase;
    for (const field of REASONING_FIELDS) if (delta[field]) this.#reason(field, String(delta[field]));
    for (const field of ["thinking_blocks", "reasoning_details"] as const) {
      const items = delta[field];
      if (!Array.isArray(items)) continue;
      const { kept } = this.#reasoningPart();
      kept[field] = append(kept[field], items);
    }
    if (delta.content) this.#say("text", String(delta.content));
    if (Array.isArray(delta.annotations)) append(this.#annotations, delta.annotations);
    if (delta.refusal) this.#say("refusal", String(delta.refusal));
    for (const call of (delta.tool_calls ?? []) as (BuiltCall & { index: number })[]) this.#call(call);
    this.#send(false);
  }

  end(): void {
    this.#send(true);
  }

  #reason(field: (typeof REASONING_FIELDS)[number], piece: string): void {
    const part = this.#reasoningPart();
    const { kept } = part;
    kept[field] = (kept[field] ?? "") + piece;
    // Some servers send the same text under both names.
    if (field === Object.keys(kept).find((name) => name === "reasoning" || name === "reasoning_content")) {
      this.#extend(part, piece);
    }
  }

  #reasoningPart(): Part & { kind: "reasoning" } {
    const last = this.parts.at(-1);
    return last?.kind === "reasoning" && !last.kept.thinking_blocks
      ? last
      : this.#add({ kind: "reasoning", text: "", kept: {} });
  }

  #say(kind: "text" | "refusal", piece: string): void {
    const last = this.parts.at(-1);
    const goesOn = last?.kind === kind && last.phase === this.#phase;
    if (goesOn) {
      this.#extend(last, piece);
      return;
    }
    const isText = kind === "text";
    if (isText && this.#hasText) this.#annotations = [];
    this.#hasText ||= isText;
    this.#extend(
      this.#add({ kind, text: "", phase: this.#phase, ...(isText && { annotations: this.#annotations }) }),
      piece,
    );
  }

  #call({ index, id, function: { name, arguments: piece }, extra_content }: BuiltCall & { index: number }): void {
    if (extra_content) this.#reasoningPart().kept.extra_content = extra_content;
    this.#calls[index] ??= this.#add({ kind: "call", text: "", id, name });
    this.#extend(this.#calls[index], piece);
  }

  #add<New extends Part>(part: New): New {
    this.parts.push(part);
    return part;
  }

  #extend(part: Part, piece: string): void {
    part.text += piece;
    if (part === this.parts[this.#current]) this.#unsent += piece;
  }

  #send(isOver: boolean): void {
    for (let part = this.parts[this.#current]; part; part = this.parts[this.#current]) {
      const isWhole = isOver || (part.kind !== "call" && this.#current < this.parts.length - 1);
      // Until reasoning has text or is whole, it is unknown whether it can be read.
      if (!isWhole && part.kind === "reasoning" && part.text === "") return;
      if (!this.#hasBegun) this.#listener?.begin(part, this.#current);
      this.#hasBegun = true;
      if (this.#unsent) this.#listener?.extend(part, this.#current, this.#unsent);
      this.#unsent = "";
      if (!isWhole) return;
      this.#listener?.finish(part, this.#current);
      this.#hasBegun = false;
      this.#unsent = this.parts[++this.#current]?.text ?? "";
    }
  }
}

function append<Item>(list: Item[] = [], items: Item[]): Item[] {
  for (const item of items) list.push(item);
  return list;
}

/** The parts of a whole message. */
export function partsOf({ thinking_blocks, tool_calls, ...fields }: Message): Part[] {
  const stream = new PartStream();
  const blocks: ContentPart[] = Array.isArray(thinking_blocks) ? thinking_blocks : [];
  for (const block of blocks) stream.push({ reasoning_content: block?.thinking, thinking_blocks: [block] });
  const calls = tool_calls?.map((call, index) => ({ ...call, index }));
  stream.push({ ...fields, ...(blocks.length > 0 && { reasoning_content: "" }), tool_calls: calls });
  return stream.parts;
}

const PACKED = "assay_";

/** As one opaque word. It holds nothing that its receiver may not read, and it is redacted again when it returns. */
export function pack(value: unknown): string {
  return PACKED + Buffer.from(JSON.stringify(value)).toString("base64url");
}

/** Undefined for a word that `pack` did not make. */
export function unpack<Value>(schema: z.ZodType<Value>, word: string): Value | undefined {
  if (!word.startsWith(PACKED)) return undefined;
  const json = Buffer.from(word.slice(PACKED.length), "base64url").toString();
  const value = limitPassed(json) ? undefined : sanitizeJson(parseJson(json), MAX_JSON_DEPTH);
  const parsed = parseNullAsAbsent(schema, value);
  if (parsed.success) return parsed.data;
  throw invalid("The reasoning of an earlier reply is damaged. Send it back as it came, or leave it out.");
}

/** Puts the parts of an earlier reply together again, as one assistant's message. */
export class AssistantTurn {
  phase: string | undefined;
  readonly #content: ContentPart[] = [];
  readonly #calls: ToolCall[] = [];
  readonly #kept: Kept = {};

  say(part: ContentPart): void {
    this.#content.push(part);
  }

  call(id: string, name: string, json: string): void {
    const { extra_content } = this.#kept;
    delete this.#kept.extra_content;
    this.#calls.push({
      id,
      type: "function",
      function: { name, arguments: json },
      ...(!!extra_content && { extra_content }),
    });
  }

  /** `word` is the opaque field of a reasoning part. If it is not Assay's, the part is a provider's own: `foreign`. */
  reason(word: string, foreign: Kept): void {
    const { thinking_blocks, reasoning_details, extra_content, ...texts } = unpack(Kept, word) ?? foreign;
    const kept = this.#kept;
    for (const field of REASONING_FIELDS) if (texts[field]) kept[field] = (kept[field] ?? "") + texts[field];
    if (thinking_blocks) kept.thinking_blocks = append(kept.thinking_blocks, thinking_blocks);
    if (reasoning_details) kept.reasoning_details = append(kept.reasoning_details, reasoning_details);
    if (extra_content) kept.extra_content = extra_content;
  }

  toMessage(): Message {
    const { extra_content, ...kept } = this.#kept;
    const hasCalls = this.#calls.length > 0;
    return {
      role: "assistant",
      content: this.#content.length > 0 ? contentOf(this.#content) : hasCalls ? null : "",
      ...kept,
      ...(hasCalls && { tool_calls: this.#calls }),
      ...(this.phase && { phase: this.phase }),
    };
  }
}
