// Reads an eval file, and places each mistake at its line.
import { dirname, isAbsolute, join, resolve } from "node:path";
import { type Document, isAlias, isMap, isNode, isSeq, LineCounter, type Node, parseDocument, visit } from "yaml";
import { ApiError } from "../../client/index.ts";
import { InputError, sanitizeJson, validate } from "../../core/input.ts";
import { MAX_JSON_DEPTH } from "../../core/limits.ts";
import { PlacedError, readText } from "../files.ts";
import { type Arm, type Criterion, EvalSpec, type Text } from "./eval-spec.ts";

/** Refusals that the file can be the cause of. */
const FILE_FAULTS = [400, 403, 404, 409, 413];

const YAML_ADVICE: Record<string, string> = {
  NON_STRING_KEY: 'Text that starts with a brace needs quotes, as in "{{ input }}".',
  MULTIPLE_DOCS: "An eval file is one YAML document. Remove the second.",
};

/** The eval file and whatever it may name as a file, even if it has mistakes or cannot be read. */
export async function pathsNamedIn(path: string): Promise<string[]> {
  const paths = [resolve(path)];
  visit(parseDocument(await readText(path).catch(() => "")), {
    Scalar: (_, { value }) => {
      // A function is named after its file, and a command holds its file as a word.
      for (const part of [String(value), ...String(value).split(/[\s:]/)]) paths.push(resolve(dirname(path), part));
    },
  });
  return paths;
}

/** A checked eval file that knows the line of each of its fields. */
export class EvalFile {
  readonly path: string;
  readonly spec: EvalSpec;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  static async read(path: string): Promise<EvalFile> {
    return new EvalFile(path, await readText(path));
  }

  constructor(path: string, source: string) {
    this.path = path;
    const options = { lineCounter: this.#lines, prettyErrors: false, stringKeys: true, merge: true };
    this.#document = parseDocument(source, options);
    const [fault] = [...this.#document.errors, ...this.#document.warnings];
    if (fault) {
      throw new PlacedError(path, this.#lines.linePos(fault.pos[0]).line, YAML_ADVICE[fault.code] ?? fault.message);
    }
    if (!isMap(this.#document.contents)) {
      throw new PlacedError(
        path,
        1,
        "Expected fields such as dataset and baseline_model. assay init writes an example.",
      );
    }
    try {
      this.spec = validate(EvalSpec, sanitizeJson(this.#document.toJS(), MAX_JSON_DEPTH));
    } catch (error) {
      const { message, param } = error as InputError;
      throw this.mistake(param ?? "", message.replace("against /docs", "with assay fields"));
    }
  }

  /** The baseline first. */
  get arms(): { field: string; arm: Arm }[] {
    return [this.spec.baseline_model, ...this.spec.candidate_models].map((arm, at) => ({
      field: at === 0 ? "baseline_model" : `candidate_models[${at - 1}]`,
      arm: typeof arm === "string" ? { model: arm } : arm,
    }));
  }

  /** The outputs that arms take from the cases themselves. */
  get storedNames(): string[] {
    return this.arms.flatMap(({ arm }) => (typeof arm.stored === "string" ? arm.stored : []));
  }

  /** Each is defined here, or is the id of one on the server. */
  get criteria(): { field: string; name: string; criterion: Criterion | string }[] {
    const { criterion, criteria = {} } = this.spec;
    if (criterion) return [{ field: "criterion", name: criterion.name ?? "criterion", criterion }];
    return Object.entries(criteria).map(([name, criterion]) => ({ field: `criteria.${name}`, name, criterion }));
  }

  /** `field` is a path such as `candidate_models[1].system`. */
  mistake(field: string, message: string): PlacedError {
    return new PlacedError(this.path, this.#lineOf(field), message);
  }

  /** Runs a step that acts on one field, and restates a refusal as a mistake at that field's line. */
  async at<T>(field: string, step: () => T | Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      const isRefusal = error instanceof ApiError && FILE_FAULTS.includes(error.status);
      if (!(isRefusal || error instanceof InputError)) throw error;
      throw this.mistake([field, error.param].filter(Boolean).join("."), error.message);
    }
  }

  pathOf(file: string): string {
    return isAbsolute(file) ? file : join(dirname(this.path), file);
  }

  /** An editor's final line feed is no part of a prompt. */
  async text(field: string, text: Text): Promise<string> {
    if (typeof text === "string") return text;
    return (await this.at(field, () => readText(this.pathOf(text.file)))).replace(/\n$/, "");
  }

  /** The line of the longest start of `field` that the file has. Keys are matched whole, as a model's may hold dots. */
  #lineOf(field: string): number {
    let [node, offset, rest]: [unknown, number, string] = [this.#document.contents, 0, `.${field}`];
    for (;;) {
      const steps = childrenOf(isAlias(node) ? node.resolve(this.#document) : node);
      const [next] = steps
        .filter(({ step }) => rest.startsWith(step) && /^(_id\b)?([.[]|$)/.test(rest.slice(step.length)))
        .sort((a, b) => b.step.length - a.step.length);
      if (!next) return this.#lines.linePos(offset).line;
      [node, offset, rest] = [next.value, next.start.range?.[0] ?? offset, rest.slice(next.step.length)];
    }
  }
}

function childrenOf(node: unknown): { step: string; start: Node; value: unknown }[] {
  if (isMap(node)) return node.items.map(({ key, value }) => ({ step: `.${key}`, start: key as Node, value }));
  if (isSeq(node)) return node.items.filter(isNode).map((item, at) => ({ step: `[${at}]`, start: item, value: item }));
  return [];
}
