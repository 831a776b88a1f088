import { isJsonObject } from "../answers/values.ts";
import type { Message, Tool } from "../chat.ts";
import { findPii, isJson, readEscapes } from "./detect.ts";
import { BRACKETED_NAME, PLACEHOLDER, PLACEHOLDER_NAME, Placeholders, type Restorer } from "./placeholders.ts";
import { matchAt, type PiiMatch } from "./scan.ts";
import { type TermFinder, termFinder } from "./terms.ts";

/** System prompts in which the same terms found nothing. A run sends each of its own thousands of times. */
export interface CleanPrompts {
  has(text: string): boolean;
  set(text: string, isClean: true): void;
}

/** Replaces personal data in one call's request with placeholders, and puts it back in that call's answer. */
export class Redactor {
  readonly #terms: TermFinder;
  readonly #placeholders = new Placeholders();
  readonly #clean: CleanPrompts | undefined;

  constructor(terms: readonly string[], clean?: CleanPrompts) {
    this.#clean = clean;
    this.#terms = termFinder(terms);
  }

  get redactedAnything(): boolean {
    return this.#placeholders.size > 0;
  }

  redactMessages(messages: Message[]): Message[] {
    this.#avoidIn(messages);
    return this.#redactEach(messages);
  }

  /** A model may write an issued name without its brackets. To avoid that name would renumber what it has seen. */
  #avoidIn(messages: Message[]): void {
    for (const message of messages) {
      this.#placeholders.avoid(message, message.role === "assistant" ? BRACKETED_NAME : PLACEHOLDER_NAME);
    }
  }

  #redactEach(messages: Message[]): Message[] {
    return messages.map((message) => {
      const { role, content } = message;
      const isPlainSystem = role === "system" && typeof content === "string" && Object.keys(message).length === 2;
      if (isPlainSystem && this.#clean?.has(content)) return message;
      const redacted = changeMessage(message, this);
      if (isPlainSystem && redacted.content === content) this.#clean?.set(content, true);
      // A speaker's name, unlike a tool's, is personal. Providers allow no brackets in it.
      if (message.role !== "tool" && typeof message.name === "string") {
        const name = this.redactText(message.name);
        if (name !== message.name) redacted.name = name.replace(/[^\w-]/g, "");
      }
      return redacted;
    });
  }

  /** Redacts the messages and the tools on offer together, so that no placeholder is text that either holds. */
  redactPrompt(messages: Message[], tools: Tool[] | undefined): { messages: Message[]; tools: Tool[] | undefined } {
    this.#avoidIn(messages);
    if (tools) this.avoid(tools);
    // Tools go first, so that their text stays the same as a conversation grows, and a provider's cache holds.
    return {
      tools: tools?.map((tool) => changeSchema(tool, this)),
      messages: this.#redactEach(messages),
    };
  }

  /** No placeholder issued from now on will be one that `input` already holds. */
  avoid(input: unknown): void {
    this.#placeholders.avoid(input, PLACEHOLDER_NAME);
  }

  redactSchema<Schema>(schema: Schema): Schema {
    return changeSchema(schema, this);
  }

  /** Redacts any JSON value, with its keys and numbers. `label` is the name that it stands under, and is only read. */
  redactValue(label: string, value: unknown): unknown {
    if (value === undefined || value === null || typeof value === "boolean") return value;
    const opening = `{${JSON.stringify(label)}:`;
    const json = `${opening}${JSON.stringify(value)}}`;
    const found = findPii(json, this.#terms)
      .filter(({ end }) => end > opening.length)
      .map((pii) => ({ ...pii, start: Math.max(pii.start, opening.length) }));
    return found.length === 0 ? value : JSON.parse(this.#replaceInJson(json, found).slice(opening.length, -1));
  }

  restoreMessage(message: Message): Message {
    if (!this.redactedAnything) return message;
    return mapStrings(message, (text, field) => (VERBATIM_FIELDS.has(field) ? text : this.restoreText(text)));
  }

  restoreText(text: string): string {
    const restorer = this.textRestorer();
    return restorer.push(text) + restorer.flush();
  }

  /** Whether a model's text might differ once it is restored, sent back and redacted. */
  mayAlter(text: string): boolean {
    return text.search(PLACEHOLDER) >= 0 || findPii(text, this.#terms).length > 0;
  }

  /** For one streamed field of text, or one tool call's arguments. */
  textRestorer(): Restorer {
    return this.#placeholders.restorer();
  }

  redactText(text: string): string {
    const found = findPii(text, this.#terms);
    if (found.length === 0) return text;
    if (isJson(text)) return this.#replaceInJson(text, found);
    return replaceEach(text, found, ({ kind, value }, written) => this.#placeholders.for(kind, written, value));
  }

  #replaceInJson(json: string, found: PiiMatch[]): string {
    return replaceEach(json, fitToJson(json, found), ({ kind, isNumber }, written) => {
      const placeholder = this.#placeholders.for(kind, readEscapes(written));
      return isNumber ? `"${placeholder}"` : placeholder;
    });
  }
}

function replaceEach<F extends PiiMatch>(text: string, found: F[], replace: (pii: F, written: string) => string) {
  let result = "";
  let copied = 0;
  for (const pii of found) {
    result += text.slice(copied, pii.start) + replace(pii, text.slice(pii.start, pii.end));
    copied = pii.end;
  }
  return result + text.slice(copied);
}

/** A provider needs a message's structure, media and signatures unchanged. Every other field is redacted, even a new one. */
const VERBATIM_FIELDS = new Set([
  ...["role", "type", "id", "tool_call_id", "name"],
  ...["url", "image_url", "detail", "data", "format", "file_data", "file_id", "file_url"],
  ...["index", "start_index", "end_index", "after_calls"],
  ...["signature", "thought_signature", "encrypted_content"],
]);

/** Only inside these do those names mean structure. In any other object, `name` or `data` is somebody's data. */
const MESSAGE_CONTAINERS = new Set([
  ...["content", "tool_calls", "function", "function_call", "annotations", "url_citation"],
  ...["images", "image_url", "video_url", "audio_url", "audio", "input_audio", "file", "source"],
  ...["reasoning_details", "thinking_blocks", "extra_content", "google", "provider_specific_fields"],
]);

/** These hold prose or JSON of their own, of which the field's name says nothing. */
const MESSAGE_TEXTS = new Set([
  "content",
  "text",
  "arguments",
  "refusal",
  "thinking",
  "reasoning",
  "reasoning_content",
]);

/** The keywords of a tool or a schema that name or constrain something, and would stop working if changed. */
const SCHEMA_STRUCTURE = new Set([
  ...["type", "name", "format", "pattern", "required", "dependentRequired", "propertyOrdering", "propertyName"],
  ...["$schema", "$id", "$ref", "$anchor"],
]);
/** Their keys are parameters' names, not keywords. */
const SCHEMAS_BY_NAME = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);
const SAMPLE_VALUES = new Set(["enum", "const", "default", "example", "examples"]);

/** More of a label than this is never read. */
const LABEL_CHARS = 80;

function changeMessage(message: Message, redactor: Redactor): Message {
  function walk(value: unknown): unknown {
    if (typeof value === "string") return redactor.redactText(value);
    return mapMembers(value, walk, (member, field, owner) => {
      if (typeof member === "object") {
        return MESSAGE_CONTAINERS.has(field) ? walk(member) : redactor.redactValue(field, member);
      }
      // Anthropic's documents hold plain text in the field where others hold base64.
      const isText = MESSAGE_TEXTS.has(field) || (field === "data" && owner.type === "text");
      if (isText && typeof member === "string") return walk(member);
      return VERBATIM_FIELDS.has(field) ? member : redactor.redactValue(field, member);
    });
  }
  return walk(message) as Message;
}

/** A copy of a tool or a schema with its prose and sample values redacted. A property's name stays, and labels its samples. */
function changeSchema<Schema>(schema: Schema, redactor: Redactor): Schema {
  let names: Set<unknown> | undefined;
  const under = (label: string, name: string) => `${label} ${name}`.slice(-LABEL_CHARS);

  function sample(value: unknown, label: string): unknown {
    if (Array.isArray(value)) return value.map((item) => sample(item, label));
    if (!isJsonObject(value)) return redactor.redactValue(label, value);
    names ??= propertyNames(schema);
    const members = Object.entries(value).map(([key, member]) => [
      names?.has(key) ? key : redactor.redactText(key),
      sample(member, under(label, key)),
    ]);
    return Object.fromEntries(members);
  }

  function walk(value: unknown, label: string): unknown {
    if (typeof value === "string") return redactor.redactText(value);
    const within = (inner: unknown) => walk(inner, label);
    const copy = mapMembers(value, within, (member, keyword) => {
      if (SCHEMA_STRUCTURE.has(keyword)) return member;
      if (SCHEMAS_BY_NAME.has(keyword))
        return mapMembers(member, within, (inner, name) => walk(inner, under(label, name)));
      if (keyword.startsWith("x-")) return sample(member, under(label, keyword));
      return SAMPLE_VALUES.has(keyword) ? sample(member, label) : within(member);
    });
    return isJsonObject(copy) ? admittingPlaceholders(copy) : copy;
  }
  return walk(schema, "") as Schema;
}

/** The names that a schema declares, which are sent as they are anyway. */
function propertyNames(schema: unknown, names = new Set<unknown>()): Set<unknown> {
  if (typeof schema !== "object" || schema === null) return names;
  for (const [keyword, member] of Object.entries(schema)) {
    if (SAMPLE_VALUES.has(keyword)) continue;
    if (keyword === "required" && Array.isArray(member)) for (const name of member) names.add(name);
    if (keyword === "properties" && isJsonObject(member)) for (const name of Object.keys(member)) names.add(name);
    propertyNames(member, names);
  }
  return names;
}

/** A number's placeholder is a string, so a numeric type would leave the model no way to choose it. */
function admittingPlaceholders(schema: Record<string, unknown>): Record<string, unknown> {
  if (!schema.type || !(schema.enum ?? schema.const)) return schema;
  const types = [schema.type].flat();
  const choices = [schema.enum ?? schema.const].flat();
  const replaced = choices.filter((choice) => typeof choice === "string" && choice.match(PLACEHOLDER));
  const isNumeric = types.includes("integer") || types.includes("number");
  if (replaced.length === 0 || !isNumeric || types.includes("string")) return schema;
  return { ...schema, type: replaced.length === choices.length ? "string" : [...types, "string"] };
}

/** A copy of a JSON value with each string changed. `field` is the nearest key above the string. */
function mapStrings<T>(value: T, change: (text: string, field: string) => string, field = ""): T {
  if (typeof value === "string") return change(value, field) as T;
  const within = (inner: unknown, key = field) => mapStrings(inner, change, key);
  return mapMembers(value, within, within) as T;
}

function mapMembers(
  value: unknown,
  ofList: (item: unknown) => unknown,
  ofObject: (member: unknown, key: string, owner: Record<string, unknown>) => unknown,
): unknown {
  if (Array.isArray(value)) return value.map((item) => ofList(item));
  if (typeof value !== "object" || value === null) return value;
  const owner = value as Record<string, unknown>;
  return Object.fromEntries(Object.entries(owner).map(([key, member]) => [key, ofObject(member, key, owner)]));
}

const STRING_OR_NUMBER = /"[^"]*"|-?\d[\d.eE+-]*/g;

/**
 * Fits ordered matches to valid JSON, so that replacing them leaves it valid: each becomes its parts inside strings,
 * and the whole of any number that it touches. Parsing and printing would round long numbers and move white space.
 */
function fitToJson(json: string, found: PiiMatch[]): (PiiMatch & { isNumber: boolean })[] {
  const masked = json.replace(/\\["\\]/g, "__");
  const fitted = [];
  let token = matchAt(STRING_OR_NUMBER, masked, 0);
  for (const pii of found) {
    for (; token && token.index < pii.end; token = STRING_OR_NUMBER.exec(masked)) {
      const tokenEnd = token.index + token[0].length;
      if (tokenEnd <= pii.start) continue;
      const isNumber = masked[token.index] !== '"';
      const start = isNumber ? token.index : Math.max(pii.start, token.index + 1);
      const end = isNumber ? tokenEnd : Math.min(pii.end, tokenEnd - 1);
      if (start < end) fitted.push({ ...pii, start, end, isNumber });
      // The next match may lie in the same string.
      if (!isNumber && tokenEnd > pii.end) break;
    }
  }
  return fitted;
}
