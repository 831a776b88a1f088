import {
  Context,
  Drop,
  defaultOperators,
  Liquid,
  Parser,
  type Template,
  type TopLevelToken,
  TypeGuards,
  toValueSync,
  Value,
} from "liquidjs";
import type { Message } from "./chat.ts";
import { InputError, quoted } from "./input.ts";
import { limitPassed, parseKeepingDigits } from "./json-text.ts";

const MAX_PROMPT_LENGTH = 2_000_000;
/** A step is a piece of text, a value, a tag or a turn of a loop. A time limit is no use where the clock stands still. */
const MAX_RENDER_STEPS = 20_000;
const MAX_TAG_DEPTH = 16;

// Everything else is left out because it reads files, evaluates values as expressions, or varies between renders.
const TAGS = ["if", "unless", "case", "for", "break", "continue", "raw", "comment"];
const FILTERS = ["default", "json"];

const operate = (operator: string, left: unknown, right: unknown) =>
  toValueSync((defaultOperators[operator] as (left: unknown, right: unknown) => boolean)(left, right));

/**
 * Text that spells a boolean, a number, a list or an object, as every cell of a table is text. A condition or a loop
 * sees what it spells, unless it is compared with other text.
 */
class SpelledValue extends Drop {
  readonly text: string;
  readonly value: unknown;
  readonly #isCaseSubject: boolean;

  constructor(text: string, value: unknown, isCaseSubject: boolean) {
    super();
    this.text = text;
    this.value = value;
    this.#isCaseSubject = isCaseSubject;
  }

  /** `case` unwraps its subject before comparing it, and would lose one of the two readings. */
  override valueOf(): unknown {
    if (this.#isCaseSubject) return this;
    return !this.value || typeof this.value === "object" ? this.value : this.text;
  }

  equals = (other: unknown) => this.#compare("==", other);
  gt = (other: unknown) => this.#compare(">", other);
  geq = (other: unknown) => this.#compare(">=", other);
  lt = (other: unknown) => this.#compare("<", other);
  leq = (other: unknown) => this.#compare("<=", other);

  #compare(operator: string, other: unknown): boolean {
    if (other instanceof SpelledValue) {
      const side = operator === "==" ? "text" : "value";
      return operate(operator, this[side], other[side]);
    }
    // Liquid's `blank` is a drop, and would equal the value of FALSE.
    const isText = typeof other === "string" || (other instanceof Drop && typeof this.value !== "object");
    return operate(operator, isText ? this.text : this.value, other);
  }
}

const textOf = (value: unknown) => (value instanceof SpelledValue ? value.text : value);

function contains(whole: unknown, part: unknown): boolean {
  const list = whole instanceof SpelledValue ? whole.value : whole;
  return Array.isArray(list) ? operate("contains", list, part) : operate("contains", textOf(whole), textOf(part));
}

const liquid = new Liquid({
  operators: { ...defaultOperators, contains },
  strictVariables: true,
  strictFilters: true,
  ownPropertyOnly: true,
  // `{% if note %}` is false for a missing variable and for an empty cell.
  lenientIf: true,
  jsTruthy: true,
  memoryLimit: MAX_PROMPT_LENGTH,
  // Asking the system for its own loads the data of every locale, which slows each start.
  locale: "en-US",
});
for (const name of Object.keys(liquid.tags)) if (!TAGS.includes(name)) delete liquid.tags[name];
for (const name of Object.keys(liquid.filters)) if (!FILTERS.includes(name)) delete liquid.filters[name];

const PLAIN_NAME = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_ -]*$/u;

/** Takes a plain name for a variable, where Liquid would see a literal (`empty`, `2024`) or two names (`focus area`). */
class PromptParser extends Parser {
  #depth = 0;

  override parseToken(token: TopLevelToken, rest: TopLevelToken[]) {
    const isPlain = TypeGuards.isOutputToken(token) && PLAIN_NAME.test(token.content);
    if (this.#depth++ > MAX_TAG_DEPTH && !isPlain) throw new Error(`tags nest more than ${MAX_TAG_DEPTH} deep`);
    const template: Template = isPlain ? variable(token, token.content) : super.parseToken(token, rest);
    this.#depth -= 1;
    const render = template.render.bind(template);
    const tag = TypeGuards.isTagToken(token) ? token.name : null;
    const isValue = TypeGuards.isOutputToken(token);
    template.render = (context, emitter) => {
      (context as Rendering).tag = tag;
      (context as Rendering).isPrintingValue = isValue;
      return render(context, emitter);
    };
    return template as ReturnType<Parser["parseToken"]>;
  }
}

function variable(token: TopLevelToken, name: string): Template {
  return {
    token,
    render: (context, emitter) => emitter.write(context.getSync([name])),
    arguments: () => [new Value(`["${name}"]`, liquid)],
  };
}

/** A longer number could be an id, whose digits a double would round. */
const NUMBER = /^-?(0|[1-9]\d{0,14})(\.\d+)?$/;

/** The rendering of one prompt, whose texts share the limits. */
export class Rendering extends Context {
  /** The tag that is reading variables, or null while they are printed, which is always as they were typed. */
  tag: string | null = null;
  isPrintingValue = false;
  readonly #collections = new Map<string, unknown>();
  #length = 0;
  #steps = 0;

  constructor(variables: Record<string, unknown>) {
    super(variables, liquid.options, { sync: true });
    this.renderLimit.check = () => {
      if (++this.#steps <= MAX_RENDER_STEPS) return;
      throw new InputError(`The template takes over ${MAX_RENDER_STEPS} steps. Loop over fewer items.`);
    };
  }

  override readProperty(...[holder, key]: Parameters<Context["readProperty"]>) {
    // Liquid would answer a missing `size` with the number of its globals.
    if (holder === this.globals) return undefined;
    const given = textOf(holder);
    const source = typeof given === "string" ? (this.#collectionIn(given) ?? given) : given;
    const value = super.readProperty(source as typeof holder, key);
    if (this.tag === null || typeof value !== "string") return value;
    const spelled = this.#spelledBy(value);
    const isOneItem = this.tag === "for" && typeof spelled !== "object";
    return spelled === undefined || isOneItem ? value : new SpelledValue(value, spelled, this.tag === "case");
  }

  #spelledBy(text: string): unknown {
    const word = text.length > 40 ? "" : text.trim().toLowerCase();
    if (word === "true" || word === "false") return word === "true";
    return NUMBER.test(word) ? Number(word) : this.#collectionIn(text);
  }

  #collectionIn(text: string): unknown {
    if (!/^\s*[[{]/.test(text) || this.#collections.has(text)) return this.#collections.get(text);
    try {
      if (limitPassed(text)) throw new InputError("It is too large.");
      this.#collections.set(text, parseKeepingDigits(text));
    } catch (error) {
      // A loop would take a broken list for one item.
      if (this.tag === "for" && /^\s*\[\s*["'{]/.test(text)) {
        throw new InputError(
          `The template loops over ${quoted(text)}, which is not a JSON list. ${(error as Error).message}`,
        );
      }
      this.#collections.set(text, undefined);
    }
    return this.#collections.get(text);
  }

  /** `escaped` is applied to each value, and not to the template's own text. */
  render(templates: Template[], escaped = (text: string) => text): string {
    const emitter = {
      buffer: "",
      write: (value: unknown) => {
        const printed = typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
        const text = this.isPrintingValue ? escaped(printed) : printed;
        this.#length += text.length;
        if (this.#length > MAX_PROMPT_LENGTH) throw promptTooLong();
        emitter.buffer += text;
      },
    };
    try {
      return toValueSync(liquid.renderer.renderTemplates(templates, this, emitter)) as string;
    } catch (error) {
      throw explain(error as Error & { originalError?: Error });
    }
  }
}

export function parseText(text: string): Template[] {
  try {
    return new PromptParser(liquid).parse(text);
  } catch (error) {
    throw new InputError(
      `The template is not valid: ${(error as Error).message.slice(0, 200).toWellFormed()}. Write a variable as {{ name }}, and put literal {{ or {% between {% raw %} and {% endraw %}.`,
    );
  }
}

function promptTooLong(): InputError {
  return new InputError(
    `The rendered prompt is over ${MAX_PROMPT_LENGTH} characters. Shorten the template or its values.`,
  );
}

function explain(error: Error & { originalError?: Error }): InputError {
  const cause = error.originalError ?? error;
  if (cause instanceof InputError) return cause;
  if ("variableName" in cause) {
    return new InputError(
      `The template's variable ${cause.variableName} is missing. Supply it, or check its spelling and case.`,
    );
  }
  if (cause.message.includes("memory alloc")) return promptTooLong();
  return new InputError(`The template cannot be rendered: ${error.message}.`);
}

/** The names of the variables that a template's messages can read. */
export function variablesOf(messages: Message[]): Set<string> {
  const namesIn = (content: unknown): string[] =>
    typeof content === "string"
      ? liquid.globalVariablesSync(parseText(content))
      : Object.values(content ?? {}).flatMap(namesIn);
  return new Set(messages.flatMap(({ content }) => namesIn(content)));
}

export type Variables = Record<string, unknown>;

/** As `compileTemplate`, for one text. Null if it is plain text, which needs no rendering. */
export function compileText(
  text: string,
  escaped?: (value: string) => string,
): ((variables: Variables) => string) | null {
  if (!/\{[{%]/.test(text)) return null;
  const templates = parseText(text);
  return (variables) => new Rendering(variables).render(templates, escaped);
}

type Renderer = (rendering: Rendering) => unknown;

/** Parses a template once, for many renders. Both steps throw an `InputError` for what the user must mend. */
export function compileTemplate(messages: Message[]): (variables: Record<string, unknown>) => Message[] {
  const compiled = messages.map((message) => ({ message, content: compile(message.content) }));
  return (variables) => {
    const rendering = new Rendering(variables);
    return compiled.map(({ message, content }) =>
      message.content ? ({ ...message, content: content(rendering) } as Message) : message,
    );
  };
}

/** Every string in a message's content is a template: its text, or the text and URLs of its parts. */
function compile(content: unknown): Renderer {
  if (typeof content === "string") {
    const templates = parseText(content);
    return (rendering) => rendering.render(templates);
  }
  if (typeof content !== "object" || content === null) return () => content;
  if (Array.isArray(content)) {
    const items = content.map(compile);
    return (rendering) => items.map((item) => item(rendering));
  }
  const members = Object.entries(content).map(([key, value]) => [key, compile(value)] as const);
  return (rendering) => Object.fromEntries(members.map(([key, member]) => [key, member(rendering)]));
}
