// Makes an eval file and its cases from a promptfoo config, and lists what would not get the same verdict.
import { basename } from "node:path";
import { stringify } from "yaml";
import type { GivenCase } from "../../core/cases/schema.ts";
import { InputError, validate } from "../../core/input.ts";
import { MAX_CANDIDATES, MAX_CASE_ASSERTIONS, MAX_NAME_LENGTH } from "../../core/limits.ts";
import { type Assertion, MAX_ASSERTIONS } from "../../core/scorers/assertions.ts";
import type { Variables } from "../../core/templates.ts";
import { EvalSpec } from "../eval/eval-spec.ts";
import { readText } from "../files.ts";
import { note } from "../terminal.ts";
import { convertAssertions, type Rubric } from "./assertions.ts";
import { type Omission, Omissions, Part } from "./config.ts";
import { Inputs, messagesOf, type Prompt, promptText, readPrompts, type Template, templateOf } from "./prompts.ts";
import {
  httpOf,
  isHttp,
  modelOf,
  type Parsing,
  type Provider,
  parsingOf,
  providerOf,
  readProviders,
} from "./providers.ts";
import { readTests, type Test } from "./tests.ts";

const CASES_FILE = "cases.jsonl";
const RUBRIC_SCORE = "rubric_met";
/** What promptfoo 0.126 grades with, given an OpenAI key. */
const DEFAULT_JUDGE = "openai:chat:gpt-6-sol";

/** Those that are read, and those that bear on no verdict. */
const CONFIG_KEYS = `description prompts providers targets tests defaultTest scenarios evaluateOptions commandLineOptions
  assertionTemplates definitions $schema tags metadata outputPath sharing writeLatestResults derivedMetrics`;
const RUN_OPTIONS = "repeat maxConcurrency cache showProgressBar progressBar table share write verbose delay";

interface Conversion {
  /** By name. Empty if no arm or no test could be carried over. */
  files: Map<string, string>;
  omissions: Omission[];
}

const omissionLine = ({ file, line, message }: Omission) => `${file}:${line}: ${message.replace(/\s+/g, " ")}`;

/** The files for `assay init --from` to write, by name. */
export async function filesFrom(path: string, partial: boolean): Promise<Conversion["files"]> {
  const { files, omissions } = convert(path, await readText(path));
  for (const omission of omissions) note(omissionLine(omission));
  if (files.size > 0 && (partial || omissions.length === 0)) return files;
  const remedy = files.size > 0 ? "Change it, or pass --partial to leave it out" : "No eval is left without it";
  throw new InputError(`Nothing was written, because what is listed above cannot be carried over. ${remedy}.`);
}

export function convert(path: string, source: string): Conversion {
  const omissions = new Omissions();
  const converted = omissions.attempt(() => new Converter(Part.parse(path, source), omissions).convert());
  const files = new Map<string, string>();
  if (converted) {
    const leftOut = omissions.list.map((omission) => `Left out: ${omissionLine(omission)}`);
    const header = [`Converted from ${basename(path)}.`, ...leftOut].map((line) => `# ${line}\n`).join("");
    files.set("eval.yaml", header + stringify(converted.spec, { lineWidth: 0, aliasDuplicateObjects: false }));
    files.set(CASES_FILE, converted.cases.map((each) => `${JSON.stringify(each)}\n`).join(""));
  }
  return { files, omissions: omissions.list };
}

/** `name`, or `name` and a number if that is taken. */
function unused(name: string, taken: string[]): string {
  for (let count = 1; ; count++) {
    const tried = count === 1 ? name : `${name}-${count}`;
    if (!taken.includes(tried)) return tried;
  }
}

class Converter {
  readonly #config: Part;
  readonly #omissions: Omissions;
  readonly #tests: Test[];
  readonly #inputs: Inputs;
  /** Each prompt's text for each test. */
  readonly #texts: Map<Prompt, string[]>;
  readonly #templates = new Map<Prompt, Template>();
  readonly #models: Record<string, Variables> = {};
  readonly #parsings = new Set<Parsing>();
  readonly #providers: Provider[];
  /** Set if no template can make the prompts, so that the cases must hold them whole. */
  #conversations: GivenCase["input"][] | undefined;

  constructor(config: Part, omissions: Omissions) {
    if (config.keys.length === 0) config.refuse("Expected a promptfoo config, with prompts, providers and tests.");
    this.#config = config;
    this.#omissions = omissions;
    omissions.otherKeys(config, CONFIG_KEYS);
    this.#providers = readProviders(config, omissions);
    this.#tests = readTests(config, omissions);
    this.#inputs = new Inputs(this.#tests);
    this.#texts = new Map(
      omissions.each(readPrompts(config, omissions), (prompt) => [
        [prompt, this.#tests.map((test) => promptText(prompt, test))] as const,
      ]),
    );
  }

  convert(): { spec: Variables; cases: GivenCase[] } | undefined {
    const config = this.#config;
    const [baseline_model, ...candidates] = this.#arms();
    const checks = this.#tests.flatMap((test, index) => {
      const prompts = new Set([...this.#texts.values()].map((texts) => texts[index] as string));
      const { assertions, rubrics, isWhole } = convertAssertions(
        { test, prompts, parsings: this.#parsings },
        this.#omissions,
      );
      if (assertions.length + rubrics.length > 0) return { index, assertions, rubrics };
      // A test that asserts nothing passes if it gets an answer. One that lost all its assertions must not.
      return isWhole ? { index, assertions: [{ type: "completed" as const }], rubrics } : [];
    });
    const judge_model = this.#omissions.attempt(() => this.#judge(checks.flatMap(({ rubrics }) => rubrics)));
    const shared = sharedAssertions(checks.map(({ assertions }) => assertions));
    const cases = this.#omissions.each(checks, ({ index, assertions, rubrics }) => {
      const own = assertions.filter((assertion) => !shared.has(JSON.stringify(assertion)));
      return [this.#case(index, own, judge_model ? rubrics : [])];
    });
    const options = ["evaluateOptions", "commandLineOptions"].map((name) => config.get(name));
    for (const each of options) this.#omissions.otherKeys(each, RUN_OPTIONS);
    const option = (name: string) => options.map((each) => each.get(name).value).findLast(Boolean);
    if (!baseline_model || cases.length === 0) {
      return this.#omissions.list.length > 0 ? undefined : config.refuse("The config has no provider, or no test.");
    }

    const spec = {
      name: oneLine(config.get("description").value ?? "") || undefined,
      models: Object.keys(this.#models).length > 0 ? this.#models : undefined,
      dataset: CASES_FILE,
      template: this.#texts.size === 1 ? [...this.#templates.values()][0] : undefined,
      baseline_model,
      candidate_models: candidates.length > 0 ? candidates : undefined,
      assertions: shared.size > 0 ? [...shared.values()] : undefined,
      ...(judge_model && { metrics: [RUBRIC_SCORE], judge_model }),
      repeats: option("repeat"),
      concurrency: option("maxConcurrency"),
      // promptfoo fails if any test does, on any arm.
      gate_baseline: candidates.length > 0 || undefined,
      gate: {
        min_assertion_pass_rate: checks.some(({ assertions }) => assertions.length > 0) ? 1 : undefined,
        scores: judge_model && { [RUBRIC_SCORE]: { min: 1 } },
      },
    };
    config.checking(() => validate(EvalSpec, JSON.parse(JSON.stringify(spec))));
    return { spec, cases };
  }

  /** Every prompt with every provider, unless the provider names its prompts. */
  #arms(): Variables[] {
    const labels: string[] = [];
    return this.#omissions.each(this.#providers, (provider) => {
      const chosen = provider.part.get("prompts").items.map((item) => {
        const found = [...this.#texts.keys()].filter(({ label }) => label === item.value);
        return found.length > 0 ? found : item.refuse("Name each of a provider's prompts by its whole label.");
      });
      // Even if no prompt is left, the user must hear what is wrong with a provider.
      if (!isHttp(provider)) modelOf(provider);
      return this.#omissions.each(chosen.length > 0 ? chosen.flat() : [...this.#texts.keys()], (prompt) => {
        if (labels.length > MAX_CANDIDATES) {
          provider.part.refuse(`A run takes ${MAX_CANDIDATES + 1} pairs of a prompt and a provider. Split the config.`);
        }
        const parsing = parsingOf(provider, prompt);
        const source = this.#source(provider, prompt);
        const label = unused(
          oneLine(this.#texts.size > 1 ? `${provider.label}, ${prompt.label}` : provider.label),
          labels,
        );
        labels.push(label);
        this.#parsings.add(parsing);
        return [{ label, ...source }];
      });
    });
  }

  #source(provider: Provider, prompt: Prompt): Variables {
    const texts = this.#texts.get(prompt) as string[];
    if (isHttp(provider)) return { http: httpOf(provider, prompt, texts, this.#inputs) };
    if (!this.#templates.has(prompt)) {
      const sent = texts.map((text) => messagesOf(prompt.part, text));
      const name = this.#texts.size > 1 ? `prompt_${[...this.#texts.keys()].indexOf(prompt) + 1}` : "prompt";
      const template = templateOf(prompt, name, sent, this.#inputs);
      if (template) this.#templates.set(prompt, template);
      else if (this.#texts.size === 1 && !this.#providers.some(isHttp)) this.#conversations = sent;
      else
        prompt.part.refuse("A prompt with attachments, or whose roles vary, must be the only one, for chat providers.");
    }
    const model = this.#pin(modelOf(provider, prompt));
    return { model, template: this.#texts.size > 1 ? this.#templates.get(prompt) : undefined };
  }

  /** Gives the model's name in the eval file. */
  #pin(model: Variables): string {
    const names = Object.keys(this.#models);
    const name =
      names.find((each) => JSON.stringify(this.#models[each]) === JSON.stringify(model)) ??
      unused(
        String(model.upstream_model)
          .replace(/[^\w.:-]+/g, "-")
          .replace(/^[\W_]+/, "")
          .slice(-90),
        names,
      );
    this.#models[name] = model;
    return name;
  }

  #judge(rubrics: Rubric[]): string | undefined {
    const [first] = rubrics;
    if (!first) return undefined;
    const idOf = ({ judge }: Rubric) => JSON.stringify(judge.value);
    const others = rubrics.filter((rubric) => idOf(rubric) !== idOf(first));
    this.#omissions.each(others, ({ part }) =>
      part.refuse("A run has one judge for its rubrics, and this names another."),
    );
    const { judge } = first;
    const given = judge.keys.includes("embedding") || judge.keys.includes("text") ? judge.get("text") : judge;
    return this.#pin(modelOf(providerOf(given.or(judge.with(DEFAULT_JUDGE)).loaded)));
  }

  #case(index: number, assertions: Assertion[], rubrics: Rubric[]): GivenCase {
    const { part, vars, metadata } = this.#tests[index] as Test;
    if (assertions.length > MAX_CASE_ASSERTIONS) part.refuse(`A case takes up to ${MAX_CASE_ASSERTIONS} assertions.`);
    const used = this.#conversations ? {} : (this.#inputs.values[index] as Variables);
    const texts = rubrics.map(({ text }) => text.trim());
    const rubric =
      texts.length > 1
        ? `The answer must meet all of these:\n\n${texts.map((text, at) => `${at + 1}. ${text}`).join("\n")}`
        : texts[0];
    // A script's `vars` has the metadata too.
    const rest = Object.entries({ ...metadata, ...vars }).filter(
      ([name, value]) => value !== undefined && !Object.hasOwn(used, name),
    );
    return {
      id: `test-${index + 1}`,
      input: this.#conversations?.[index] ?? used,
      metadata: rest.length > 0 ? Object.fromEntries(rest) : undefined,
      // It has been rendered, and must not be again.
      rubric: rubric?.replace(/\{[{%]/g, "{% raw %}$&{% endraw %}"),
      assertions: assertions.length > 0 ? assertions : undefined,
    };
  }
}

/** Those that every case has go in the eval file, where they are easier to read and to change. By their JSON. */
function sharedAssertions(byCase: Assertion[][]): Map<string, Assertion> {
  const keys = byCase.map((assertions) => new Set(assertions.map((each) => JSON.stringify(each))));
  const entries = (byCase[0] ?? []).map((each) => [JSON.stringify(each), each] as const);
  return new Map(entries.filter(([key]) => keys.every((own) => own.has(key))).slice(0, MAX_ASSERTIONS));
}

const oneLine = (value: unknown) =>
  String(value)
    .replace(/\s+/g, " ")
    .slice(0, MAX_NAME_LENGTH - 10)
    .toWellFormed()
    .trim();
