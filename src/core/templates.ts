import {
  Context,
  type Emitter,
  Liquid,
  Parser,
  type Template,
  type TopLevelToken,
  TypeGuards,
  toValueSync,
} from "liquidjs";
import type { Message } from "./chat.ts";
import { InputError } from "./input.ts";

const MAX_PROMPT_LENGTH = 2_000_000;
/** A step is a piece of text, a value, a tag or a turn of a loop. A time limit is no use where the clock stands still. */
const MAX_RENDER_STEPS = 20_000;
const MAX_TAG_DEPTH = 16;

// Everything else is left out because it reads files, evaluates values as expressions, or varies between renders.
const TAGS = ["if", "unless", "case", "for", "break", "continue", "raw", "comment"];
const FILTERS = ["default", "json"];

const liquid = new Liquid({
  strictVariables: true,
  strictFilters: true,
  ownPropertyOnly: true,
  // `{% if note %}` is false for a missing variable and for an empty cell.
  lenientIf: true,
  jsTruthy: true,
  memoryLimit: MAX_PROMPT_LENGTH,
});
for (const name of Object.keys(liquid.tags)) if (!TAGS.includes(name)) delete liquid.tags[name];
for (const name of Object.keys(liquid.filters)) if (!FILTERS.includes(name)) delete liquid.filters[name];

const PLAIN_NAME = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_ -]*$/u;

/** Takes a plain name for a variable, where Liquid would see a literal (`empty`, `2024`) or two names (`focus area`). */
class PromptParser extends Parser {
  #depth = 0;

  override parseToken(token: TopLevelToken, rest: TopLevelToken[]) {
    if (!TypeGuards.isOutputToken(token) || !PLAIN_NAME.test(token.content)) {
      if (this.#depth++ > MAX_TAG_DEPTH) throw new Error(`tags nest more than ${MAX_TAG_DEPTH} deep`);
      const template = super.parseToken(token, rest);
      this.#depth -= 1;
      return template;
    }
    const path = [token.content];
    const render = (context: Context, emitter: Emitter) => emitter.write(context.getSync(path));
    return { token, render } as ReturnType<Parser["parseToken"]>;
  }
}

/** The rendering of one prompt, whose texts share the limits. */
export class Rendering extends Context {
  #length = 0;
  #steps = 0;

  constructor(variables: Record<string, unknown>) {
    super(variables, liquid.options, { sync: true });
    this.renderLimit.check = () => {
      if (++this.#steps <= MAX_RENDER_STEPS) return;
      throw new InputError(`The template takes over ${MAX_RENDER_STEPS} steps. Loop over fewer items.`);
    };
  }

  /** Liquid would answer a missing `size` with the number of its globals. */
  override readProperty(...[holder, key]: Parameters<Context["readProperty"]>) {
    return holder === this.globals ? undefined : super.readProperty(holder, key);
  }

  render(templates: Template[]): string {
    const emitter = {
      buffer: "",
      write: (value: unknown) => {
        const text = typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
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
