import type { Message, Tool } from "../chat.ts";
import { findPii } from "./detect.ts";
import { changeMessage, changeTool, mapStrings, VERBATIM_FIELDS } from "./fields.ts";
import type { Finding } from "./finding.ts";
import { fitToJson, isJson, readEscapes } from "./json-text.ts";
import { Placeholders, type Restorer } from "./placeholders.ts";
import { type TermFinder, termFinder } from "./terms.ts";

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
      const redacted = changeMessage(message, (text) => this.#redact(text));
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
      tools: tools?.map((tool) => changeTool(tool, (text) => this.#redact(text))),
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

  /** For one streamed field of text, or one tool call's arguments. */
  textRestorer(): Restorer {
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
