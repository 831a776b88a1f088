import type { Message, Tool } from "../chat/schema.ts";
import { findPii } from "./detect.ts";
import type { Finding } from "./finding.ts";
import { fitToJson, isJson, readEscapes } from "./json-text.ts";
import { Placeholders, type Restorer } from "./placeholders.ts";
import { type TermFinder, termFinder } from "./terms.ts";

/** A message's fields that a provider must get exactly: its structure, media and signatures. All others are text. */
const VERBATIM_FIELDS = new Set([
  ...["role", "type", "id", "tool_call_id", "name"],
  ...["url", "image_url", "detail", "data", "format", "file_data", "file_id"],
  ...["signature", "thought_signature", "encrypted_content"],
]);
/** A tool's fields that hold prose or sample values. Its name and its parameters' names must stay as they are. */
const TOOL_TEXT_FIELDS = new Set(["description", "title", "enum", "const", "default", "examples"]);

/** Replaces personal data in one call's request with placeholders, and puts it back in that call's answer. */
export class Redactor {
  readonly #terms: TermFinder;
  readonly #placeholders = new Placeholders();

  constructor(terms: readonly string[]) {
    this.#terms = termFinder(terms);
  }

  get redactedAnything(): boolean {
    return this.#placeholders.size > 0;
  }

  redactMessages(messages: Message[]): Message[] {
    this.#placeholders.avoid(messages);
    return messages.map((message) => {
      const redacted = mapStrings(message, (text, field) => (VERBATIM_FIELDS.has(field) ? text : this.#redact(text)));
      // A speaker's name, unlike a tool's, is personal. Providers allow no brackets in it.
      if (message.role !== "tool" && typeof message.name === "string") {
        const name = this.#redact(message.name);
        if (name !== message.name) redacted.name = name.replace(/[^\w-]/g, "");
      }
      return redacted;
    });
  }

  /** Redacts the messages and the tools on offer together, so that neither's placeholders collide with the other. */
  redactPrompt(messages: Message[], tools: Tool[] | undefined): { messages: Message[]; tools: Tool[] | undefined } {
    this.#placeholders.avoid([messages, tools]);
    // Tools go first, so that their text stays the same as a conversation grows, and a provider's cache holds.
    return {
      tools: mapStrings(tools, (text, field) => (TOOL_TEXT_FIELDS.has(field) ? this.#redact(text) : text)),
      messages: this.redactMessages(messages),
    };
  }

  restoreMessage(message: Message): Message {
    if (!this.redactedAnything) return message;
    return mapStrings(message, (text, field) => {
      if (VERBATIM_FIELDS.has(field)) return text;
      const restorer = this.textRestorer();
      return restorer.push(text) + restorer.flush();
    });
  }

  /** For one streamed field of text. */
  textRestorer(): Restorer {
    return this.#placeholders.restorer();
  }

  /** For one streamed tool call. */
  argumentsRestorer(): Restorer {
    return this.#placeholders.restorer();
  }

  #redact(text: string): string {
    const findings = findPii(text, this.#terms);
    if (findings.length === 0) return text;
    if (isJson(text)) {
      return replaceEach(text, fitToJson(text, findings), ({ kind, isNumber }, written) => {
        const placeholder = this.#placeholders.for(kind, readEscapes(written));
        return isNumber ? `"${placeholder}"` : placeholder;
      });
    }
    return replaceEach(text, findings, ({ kind, value }, written) => this.#placeholders.for(kind, written, value));
  }
}

function replaceEach<F extends Finding>(text: string, findings: F[], replace: (finding: F, written: string) => string) {
  let result = "";
  let copied = 0;
  for (const finding of findings) {
    result += text.slice(copied, finding.start) + replace(finding, text.slice(finding.start, finding.end));
    copied = finding.end;
  }
  return result + text.slice(copied);
}

/** A copy of a JSON value with each string changed. `field` is the nearest key above the string. */
function mapStrings<T>(value: T, change: (text: string, field: string) => string, field = ""): T {
  if (typeof value === "string") return change(value, field) as T;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change, field)) as T;
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapStrings(item, change, key)])) as T;
}
