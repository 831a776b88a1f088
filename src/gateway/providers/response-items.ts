import { isDeepStrictEqual } from "node:util";
import type { ResponseOutputItem } from "openai/resources/responses/responses";
import { parseJson } from "../../core/answers/values.ts";
import { encryptedReasoning, type ReplyBuilder } from "../reply.ts";

/** An item of the response, and how much of it the reply has been given. */
interface SeenItem {
  type: string;
  id: string | undefined;
  /** Whether it was begun by an event of its own, and not by a piece of its text. */
  wasAnnounced?: boolean;
  isFinished?: boolean;
  hasText?: boolean;
  hasExtras?: boolean;
  call?: { index: number; id: string; name: string; json: string };
}

type ItemPlace = { item_id: string; output_index?: number };
type ItemDelta = ItemPlace & { delta: string };

/** Follows a response's items. Some servers give an item no index, some change its id, and some send it only whole. */
export class ItemReader {
  readonly #reply: ReplyBuilder;
  readonly #seen: SeenItem[] = [];
  readonly #open = new Map<string | number | undefined, SeenItem>();
  #hasContent = false;

  constructor(reply: ReplyBuilder) {
    this.#reply = reply;
  }

  begin(item: ResponseOutputItem, index?: number): SeenItem {
    const seen = this.#add({ type: item.type, id: item.id, wasAnnounced: true }, index);
    if (item.type === "function_call") {
      seen.call = { index: this.#reply.toolCall(item.call_id, item.name), id: item.call_id, name: item.name, json: "" };
    }
    if (item.type === "message") {
      this.#reply.phase(item.phase);
      this.#reply.text("content", this.#hasContent ? "\n\n" : "");
    }
    return seen;
  }

  text(field: "content" | "refusal" | "reasoning_content", { item_id, output_index, delta }: ItemDelta): void {
    if (delta === "") return;
    const type = field === "reasoning_content" ? "reasoning" : "message";
    const last = this.#seen.at(-1);
    const current = last?.type === type && last.wasAnnounced && !last.isFinished ? last : undefined;
    const seen = this.#find(type, item_id, output_index) ?? current ?? this.#add({ type, id: item_id }, output_index);
    this.#open.set(item_id, seen);
    this.#say(seen, field, delta);
  }

  toolArguments({ item_id, output_index, delta }: ItemDelta): void {
    const call = this.#find("function_call", item_id, output_index)?.call;
    if (!call) throw new Error("Arguments arrived for no call.");
    const piece = asJsonText(delta);
    call.json += piece;
    this.#reply.toolArguments(call.index, piece);
  }

  wholeArguments(event: ItemPlace & { arguments: string }): void {
    this.#completeCall(this.#find("function_call", event.item_id, event.output_index), event.arguments);
  }

  finish(item: ResponseOutputItem, index?: number): void {
    this.#complete(this.#find(item.type, item.id, index) ?? this.begin(item), item);
    for (const key of [item.id, index]) this.#open.delete(key);
  }

  /** Reads from the response's last form whatever its events left out. Items are matched by id, or else in order. */
  finishAll(output: ResponseOutputItem[] | null | undefined, isCompleted: boolean): void {
    if (!output && this.#seen.length === 0) throw new Error("The response has no output.");
    const items = output ?? [];
    const unmatched = new Set(this.#seen);
    const byId = Map.groupBy(this.#seen, ({ type, id, call }) => `${type} ${call?.id || id}`);
    const matches = items.map((item) => {
      const seen = byId.get(`${item.type} ${(item.type === "function_call" && item.call_id) || item.id}`)?.shift();
      if (seen) unmatched.delete(seen);
      return seen;
    });
    const byKind = Map.groupBy(unmatched, ({ type, call }) => `${type} ${call?.name ?? ""}`);
    for (const [position, item] of items.entries()) {
      const kind = `${item.type} ${item.type === "function_call" ? item.name : ""}`;
      this.#complete(matches[position] ?? byKind.get(kind)?.shift() ?? this.begin(item), item);
    }
    if (isCompleted && this.#seen.some(({ call, isFinished }) => call?.json === "" && !isFinished))
      throw new Error("A call's arguments never came.");
  }

  /** May be called again for the same item, and then adds only what is new. */
  #complete(seen: SeenItem, item: ResponseOutputItem): void {
    seen.isFinished = true;
    if (item.type === "function_call") this.#completeCall(seen, item.arguments);
    if (item.type === "reasoning") {
      const parts = item.summary?.length ? item.summary : (item.content ?? []);
      if (!seen.hasText) this.#say(seen, "reasoning_content", parts.map(({ text }) => text).join("\n\n"));
      if (seen.hasExtras || !item.encrypted_content) return;
      seen.hasExtras = true;
      this.#reply.items("reasoning_details", [encryptedReasoning(item.id, item.encrypted_content)]);
    }
    if (item.type !== "message") return;
    for (const part of seen.hasText ? [] : item.content) {
      if (part.type === "refusal") this.#say(seen, "refusal", part.refusal);
      else this.#say(seen, "content", part.text);
    }
    const annotations = (item.content ?? []).flatMap((part) => (part.type !== "refusal" && part.annotations) || []);
    if (seen.hasExtras || annotations.length === 0) return;
    seen.hasExtras = true;
    this.#reply.items(
      "annotations",
      annotations.map(({ type, ...fields }) => ({ type, [type]: fields })),
    );
  }

  #completeCall(seen: SeenItem | undefined, whole: unknown): void {
    const json = asJsonText(whole);
    const call = seen?.call;
    if (!call || json === "") return;
    if (json.startsWith(call.json)) {
      this.#reply.toolArguments(call.index, json.slice(call.json.length));
      call.json = json;
      return;
    }
    // A server may write the same arguments again with other spacing.
    const streamed = parseJson(call.json);
    if (streamed === undefined || !isDeepStrictEqual(streamed, parseJson(json)))
      throw new Error("A call's arguments changed.");
  }

  #say(seen: SeenItem, field: "content" | "refusal" | "reasoning_content", text: string): void {
    if (text === "") return;
    seen.hasText = true;
    this.#hasContent ||= field === "content";
    this.#reply.text(field, text);
  }

  #add(seen: SeenItem, index: number | undefined): SeenItem {
    this.#seen.push(seen);
    for (const key of [seen.id, index]) if (key !== undefined) this.#open.set(key, seen);
    return seen;
  }

  #find(type: string, ...keys: (string | number | undefined)[]): SeenItem | undefined {
    return keys.map((key) => this.#open.get(key)).find((seen) => seen?.type === type);
  }
}

/** Some servers send arguments as an object. */
function asJsonText(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}
