// promptfoo's prompts are Nunjucks templates, and Assay's are Liquid. Each is rendered both ways for every test.
import { basename, extname } from "node:path";
import nunjucks from "nunjucks";
import { parse as parseYaml } from "yaml";
import { isJsonObject, parseJson } from "../../core/answers/values.ts";
import { Message } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import { compileText, type Variables, variablesOf } from "../../core/templates.ts";
import { isFile, type Omissions, type Part } from "./config.ts";
import type { Test } from "./tests.ts";

export interface Prompt {
  /** Its value is the template. */
  part: Part;
  label: string;
  /** Settings that replace the provider's. */
  config: Part;
}

export function readPrompts(config: Part, omissions: Omissions): Prompt[] {
  const given = config.get("prompts").or(config.with("{{prompt}}"));
  const entries = isJsonObject(given.value)
    ? given.keys.map((raw) => given.get(raw).with({ raw, label: given.get(raw).value }))
    : given.items;
  const prompts = omissions.each(entries, (entry) => {
    const source = entry.only("id raw label display config").get("raw").or(entry.get("id")).or(entry);
    const label = entry.get("label").value as string | undefined;
    return textsOf(source).map(([text, name]) => ({
      part: source.with(text),
      label: label ?? name,
      config: entry.get("config"),
    }));
  });
  return prompts.map((prompt, index) => ({ ...prompt, label: prompt.label ?? `prompt ${index + 1}` }));
}

function textsOf(source: Part): [text: string, name?: string][] {
  const raw = source.text;
  if (/^(exec:|(portkey|langfuse|helicone):\/\/)/.test(raw) || /^\S+\.(py|[cm]?[jt]s)(:[\w.]+)?$/.test(raw)) {
    source.refuse("A prompt that a program or a service makes has no counterpart. Write it as text.");
  }
  const isPath = isFile(raw) || /^[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv)$/.test(raw);
  if (!isPath) return [[raw]];
  return source
    .files(raw)
    .flatMap((path) => textsIn(source, path).map((text): [string, string] => [text, basename(path)]));
}

function textsIn(source: Part, path: string): string[] {
  const text = source.read(path);
  const lines = text.replace(/\r\n/g, "\n");
  switch (extname(path)) {
    case ".txt":
      return lines
        .split(/^[ \t]*---[ \t]*$/m)
        .map((each) => each.trim())
        .filter(Boolean);
    case ".jsonl":
      return lines.split("\n").filter(Boolean);
    case ".md":
    case ".j2":
      return [text];
    case ".json":
    case ".yaml":
    case ".yml": {
      // A file whose tags make it invalid is parsed after it is rendered.
      const data = path.endsWith(".json") ? parseJson(text) : parseYamlOrNot(text);
      return [data === undefined ? text : JSON.stringify(source.with(data).inlined)];
    }
    default:
      return source.refuse(`Prompts are not read from a ${extname(path)} file. Write them in the config.`);
  }
}

export function parseYamlOrNot(text: string): unknown {
  try {
    return parseYaml(text, { logLevel: "error", merge: true });
  } catch {
    return undefined;
  }
}

const environment = (throwOnUndefined: boolean) =>
  new nunjucks.Environment([], { autoescape: false, throwOnUndefined }).addFilter("load", (text) => JSON.parse(text));
const [LENIENT, STRICT] = [environment(false), environment(true)];
const TAG = /\{[{%#]/;
const compiled = new Map<string, nunjucks.Template>();

/** Renders a text as promptfoo does. A refusal blames `part`. */
export function render(part: Part, text: string, vars: Variables): string {
  if (!TAG.test(text)) return text;
  // The first would copy secrets into the cases, and the second depends on earlier answers.
  const [, name] = /\{[{%][^}]*?(?<![.\w])(env(?=[.[])|_conversation\b)/.exec(text) ?? [];
  if (name && !Object.hasOwn(vars, name)) part.refuse(`A template that reads ${name} has no counterpart.`);
  try {
    const template = compiled.get(text) ?? new nunjucks.Template(text, LENIENT);
    compiled.set(text, template);
    return template.render(vars);
  } catch (error) {
    return part.refuse(`The template cannot be rendered: ${(error as Error).message.split("\n").at(-1)?.trim()}`);
  }
}

/** Maps every string in a JSON value. `path` leads to the string. */
export function mapTexts(value: unknown, map: (text: string, path: string[]) => unknown, path: string[] = []): unknown {
  if (typeof value === "string") return map(value, path);
  if (typeof value !== "object" || value === null) return value;
  const members = Object.entries(value).map(([key, member]) => [key, mapTexts(member, map, [...path, key])] as const);
  return Array.isArray(value) ? members.map(([, member]) => member) : Object.fromEntries(members);
}

/** promptfoo takes a text with an unclosed tag literally. */
const isLiteral = (text: string) => /(\{%[^%]*|\{\{[^}]*|\{#[^#]*)$/m.test(text) && !/\{%\s*endraw\s*%\}/.test(text);

/** The text that promptfoo gives a provider. */
export function promptText({ part }: Prompt, { vars, option }: Test): string {
  const raw = `${option("prefix").value ?? ""}${part.text}${option("suffix").value ?? ""}`;
  const json = parseJson(raw);
  if (json !== undefined)
    return JSON.stringify(
      mapTexts(json, (text) => render(part, text, vars)),
      null,
      2,
    );
  const rendered = Object.entries(vars).map(([name, value]) => [name, renderedVariable(part, value, vars)]);
  return isLiteral(raw) ? raw : render(part, raw, Object.fromEntries(rendered));
}

/** A variable is a template too, unless it names one that is missing. */
function renderedVariable(part: Part, value: unknown, vars: Variables): unknown {
  if (typeof value !== "string" || !TAG.test(value) || isLiteral(value)) return value;
  const rendered = render(part, value, vars);
  try {
    STRICT.renderString(value, vars);
    return rendered;
  } catch {
    return value;
  }
}

function listIn(text: string): unknown {
  return text.trim().startsWith("- role:") ? parseYamlOrNot(text) : parseJson(text);
}

/** The messages that a chat provider makes of a prompt's text. */
export function messagesOf(part: Part, text: string): Message[] {
  const list = listIn(text);
  if (list === undefined && !/^\s*(- role:|\{.*\}\s*$|\[\s*["{[\d-].*\]\s*$)/s.test(text))
    return [{ role: "user", content: text }];
  return (
    Message.array().min(1).safeParse(list).data ??
    part.refuse("This prompt gives JSON or YAML that is no list of messages.")
  );
}

/** Builds each case's `input`, from the variables that the templates need. */
export class Inputs {
  readonly tests: Test[];
  readonly values: Variables[];

  constructor(tests: Test[]) {
    this.tests = tests;
    this.values = tests.map(() => ({}));
  }

  /** `template` if Assay renders it to each test's `wanted` text, and otherwise one that prints a new variable. */
  templateFor(name: string, template: string | undefined, wanted: string[]): string {
    if (template === undefined || !this.#gives(template, wanted)) return `{{ ${this.add(name, wanted)} }}`;
    for (const used of variablesOf([{ role: "user", content: template }])) {
      this.tests.forEach(({ vars }, index) => {
        if (Object.hasOwn(vars, used)) Object.assign(this.values[index] as Variables, { [used]: vars[used] });
      });
    }
    return template;
  }

  /** Assay refuses a template that reads nothing from a case, so such a prompt must go in a variable. */
  readsNothing(template: string): boolean {
    return this.tests.some(
      ({ vars }) => !Object.keys(vars).some((name) => TAG.test(template) && template.includes(name)),
    );
  }

  /** Gives the new variable's name. */
  add(name: string, values: unknown[]): string {
    const isTaken = (vars: Variables) => Object.hasOwn(vars, name);
    if (this.values.some(isTaken) || this.tests.some(({ vars }) => isTaken(vars))) return this.add(`${name}_`, values);
    this.values.forEach((input, index) => {
      input[name] = values[index];
    });
    return name;
  }

  #gives(template: string, wanted: string[]): boolean {
    try {
      const fill = compileText(template) ?? (() => template);
      return this.tests.every(({ vars }, index) => fill(vars) === wanted[index]);
    } catch (error) {
      if (error instanceof InputError) return false;
      throw error;
    }
  }
}

export type Template = { prompt: string } | { messages: { role: Message["role"]; content: string }[] };

/** A template that gives each test its messages. Null if they differ in more than their text. */
export function templateOf({ part }: Prompt, name: string, sent: Message[][], inputs: Inputs): Template | null {
  const shapeOf = (messages: Message[]) =>
    messages
      .map(({ role, content, ...rest }) => (typeof content === "string" && Object.keys(rest).length === 0 ? role : "?"))
      .join();
  const [first = []] = sent;
  if (shapeOf(first).includes("?") || sent.some((messages) => shapeOf(messages) !== shapeOf(first))) return null;

  const list = listIn(part.text);
  const written: unknown[] = Array.isArray(list) ? list.map((message) => message?.content) : [part.text];
  const isFixed = inputs.readsNothing(part.text);
  const messages = first.map(({ role }, at) => {
    const template = typeof written[at] === "string" && written[at].trim() && !isFixed ? written[at] : undefined;
    const texts = sent.map((each) => each[at]?.content as string);
    return { role, content: inputs.templateFor(first.length > 1 ? `${name}_${at + 1}` : name, template, texts) };
  });
  return shapeOf(first) === "user" ? { prompt: messages[0]?.content as string } : { messages };
}
