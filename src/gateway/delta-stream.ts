import type { Message } from "../core/chat.ts";
import type { Redactor, Restorer } from "../core/privacy/redactor.ts";
import { type BuiltCall, LIST_FIELDS, type ReplyListener, type TextField } from "./reply-builder.ts";

/** A piece of a message, as OpenAI streams it. */
export type Delta = Record<string, unknown>;

const UNCHANGED: Restorer = { push: (piece) => piece, flush: () => "" };

/** Passes a reply on as it arrives, holding back only what may be the start of a placeholder. */
export class DeltaStream implements ReplyListener {
  hasBegun = false;
  readonly #redactor: Redactor | null;
  readonly #onDelta: (delta: Delta) => void;
  readonly #texts: Partial<Record<TextField, Restorer>> = {};
  readonly #arguments: Restorer[] = [];

  constructor(redactor: Redactor | null, onDelta: (delta: Delta) => void) {
    this.#redactor = redactor;
    this.#onDelta = onDelta;
  }

  text(field: TextField, piece: string): void {
    this.#texts[field] ??= this.#redactor?.textRestorer() ?? UNCHANGED;
    this.#sendText(field, this.#texts[field].push(piece));
  }

  toolCall(index: number, call: BuiltCall): void {
    this.#arguments[index] = this.#redactor?.textRestorer() ?? UNCHANGED;
    this.#send({ tool_calls: [{ index, ...call }] });
  }

  toolArguments(index: number, piece: string): void {
    this.#sendArguments(index, this.#arguments[index]?.push(piece));
  }

  /** Sends what was held back, and the finished message's lists. */
  end(message: Message): void {
    for (const [field, restorer] of Object.entries(this.#texts)) this.#sendText(field, restorer.flush());
    for (const [index, restorer] of this.#arguments.entries()) this.#sendArguments(index, restorer.flush());
    for (const field of LIST_FIELDS) if (message[field]) this.#send({ [field]: message[field] });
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
