// A provider refuses its thinking unless it comes back as it was written: the same text, in the same place.

import { isJsonObject } from "../core/answers/values.ts";
import type { Message } from "../core/chat.ts";
import type { Redactor } from "../core/privacy/redactor.ts";
import { isSealed, seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";
import type { Params } from "./request.ts";

/** The lists of a message whose items may be signed, each with the field that holds an item's text. */
const SIGNED_TEXTS = { thinking_blocks: "thinking", reasoning_details: "text" };

/** The seal and the provider's text, which stand before the provider's own signature. */
const CARRIED = /^assay-([\da-f]{64})\.([\w-]*)\./;

/**
 * Restoring a text and redacting it again need not give the same text, so the provider's own travels in the signature.
 * It is sealed for one project, or a caller could send any text past redaction as the provider's.
 */
export class ThinkingSeal {
  readonly #env: Tenant["env"];
  readonly #context: string;

  constructor({ env, workspaceId }: Tenant, projectId: string) {
    this.#env = env;
    this.#context = `thinking ${workspaceId} ${projectId}`;
  }

  /** Takes a reply before it is restored. Text that redaction has no bearing on keeps its plain signature. */
  attach(reply: Message, redactor: Redactor): Message {
    return mapSigned(reply, (text, signature) => {
      if (!redactor.mayAlter(text)) return { text, signature };
      const carried = `${Buffer.from(text).toString("base64url")}.${signature}`;
      return { text, signature: `assay-${seal(this.#env, this.#context, carried)}.${carried}` };
    });
  }

  /** Takes a message after it is redacted. Under a seal that does not fit, the redacted text stays. */
  open(message: Message): Message {
    return mapSigned(message, (text, word) => {
      const [opening, claimed = "", written = ""] = CARRIED.exec(word) ?? [""];
      const signature = word.slice(opening.length);
      const isProviders = opening !== "" && isSealed(this.#env, this.#context, `${written}.${signature}`, claimed);
      return { text: isProviders ? Buffer.from(written, "base64url").toString() : text, signature };
    });
  }
}

function mapSigned(message: Message, change: (text: string, signature: string) => { text: string; signature: string }) {
  let changed = message;
  for (const [list, field] of Object.entries(SIGNED_TEXTS)) {
    changed = mapItems(changed, list, (item) => {
      if (typeof item[field] !== "string" || typeof item.signature !== "string") return item;
      const { text, signature } = change(item[field], item.signature);
      return { ...item, [field]: text, signature };
    });
  }
  return changed;
}

function mapItems(message: Message, list: string, change: (item: Params) => Params): Message {
  const items = message[list];
  if (!Array.isArray(items)) return message;
  return { ...message, [list]: items.map((item) => (isJsonObject(item) ? change(item) : item)) };
}

/**
 * A message keeps its thinking, text and calls apart. So a thinking block that does not open its turn notes in
 * `after_calls` how many calls came before it, which is 0 if only text did.
 */
export class ThinkingPlaces {
  #calls: number | undefined;

  /** Takes each block of a turn in order. */
  note<Block extends { type: string }>(block: Block): Block {
    if (block.type === "text") this.#calls ??= 0;
    else if (block.type === "tool_use") this.#calls = (this.#calls ?? 0) + 1;
    else if (this.#calls !== undefined) return { ...block, after_calls: this.#calls };
    return block;
  }
}

/** Anthropic's blocks of one turn, with each thinking block back in its place. */
export function inWrittenOrder(blocks: object[]): object[] {
  let calls = 0;
  const placed = (blocks as Params[]).map(({ after_calls, ...block }) => {
    if (block.type === "tool_use") return { block, place: ++calls };
    if (typeof after_calls === "number") return { block, place: after_calls + 0.5 };
    return { block, place: block.type === "thinking" || block.type === "redacted_thinking" ? -1 : 0 };
  });
  return placed.sort((a, b) => a.place - b.place).map(({ block }) => block);
}

/** For a server that passes thinking blocks on to Anthropic, which refuses a field that it does not know. */
export function withoutPlaces(message: Message): Message {
  return mapItems(message, "thinking_blocks", ({ after_calls, ...block }) => block);
}
