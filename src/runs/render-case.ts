// Turns one case or log into a sample: its prompts, and whatever else the user wrote as a template over it.

import { assertionTemplate } from "../core/assertions/templated.ts";
import { type Output, structuredOutput } from "../core/cases/schema.ts";
import type { Message } from "../core/chat.ts";
import { explained } from "../core/input.ts";
import type { Sample, StoredAnswer } from "../core/run/sample.ts";
import { templatesOf } from "../core/run/sample.ts";
import { named } from "../core/run/spec.ts";
import { type Assertion, compileAssertion, isScript } from "../core/scorers/assertions.ts";
import { findScorer, kindOf } from "../core/scorers/scorers.ts";
import type { Variables } from "../core/templates.ts";
import { compileText } from "../core/templates.ts";
import { invalid } from "../platform/errors.ts";
import type { Setup } from "./setup.ts";
import type { Source, SourceCase } from "./sources.ts";

type Render<T> = (variables: Variables) => T;

/** Columns that only number a file's rows. They say nothing about a case, so they must not tell two cases apart. */
const ROW_NUMBER = /^(#|no\.?|nr\.?|row|row[ _-]?(no|num|number|id|index)|index|idx|line|unnamed: 0)$/i;

export class CaseRenderer {
  readonly #setup: Setup;
  readonly #source: Pick<Source, "datasetDigest" | "templated">;
  readonly #systems: (Render<string> | null)[];
  readonly #instructions: [name: string, Render<string>][];
  readonly #assertions: (Render<Assertion> | null)[];
  readonly #hasScript: boolean;

  constructor(setup: Setup, source: Pick<Source, "datasetDigest" | "templated">) {
    const { systems, scorers, literal } = setup;
    this.#setup = setup;
    this.#source = source;
    this.#systems = systems.map(
      (system) => system && explained("An arm's system", system.param, () => compileText(system.text)),
    );
    this.#instructions = scorers.flatMap((scorer) => {
      const text = literal.has(scorer.name) ? null : kindOf(scorer).judging?.instructions(scorer);
      const render = text && explained(`The judge's prompt for ${scorer.name}`, null, () => compileText(text));
      return render ? [[scorer.name, render] as [string, Render<string>]] : [];
    });
    const assertions = findScorer(scorers, "assertions")?.assertions ?? [];
    this.#assertions = assertions.map((each) => (literal.has("assertions") ? null : assertionTemplate(each)));
    this.#hasScript = assertions.some(isScript);
  }

  /** Whether a sample can be much larger than its case. */
  get canGrow(): boolean {
    return (
      this.#setup.templates.size + this.#instructions.length > 0 ||
      [...this.#systems, ...this.#assertions].some(Boolean)
    );
  }

  render(each: SourceCase): Sample {
    const { id, tools, expected, params, output, outputs, finish_reason = null } = each;
    const { arms, systems } = this.#setup;
    const fill = <T>(what: string, param: string | null, render: Render<T>): T =>
      explained(`Case ${id} does not fit ${what}`, param, () => render(textVariables(each)));

    const sample: Sample = {
      source_id: id,
      prompts: templatesOf(arms).map((template) => this.prompt(each, template)),
      tools,
      expected,
      params,
    };
    const { rubric } = each;
    if (rubric)
      sample.rubric = this.#source.templated
        ? fill("its rubric", null, (all) => compileText(rubric)?.(all) ?? rubric)
        : rubric;
    if (this.#systems.some(Boolean)) {
      sample.systems = this.#systems.map(
        (render, arm) => render && fill("the system prompt", systems[arm]?.param ?? null, render),
      );
    }
    if (this.#instructions.length > 0) {
      sample.instructions = Object.fromEntries(
        this.#instructions.map(([name, render]) => [
          name,
          each.instructions ?? fill(`the judge's prompt for ${name}`, null, render),
        ]),
      );
    }
    if (each.assertions?.length || this.#assertions.some(Boolean)) {
      const own = (each.assertions ?? []).map((assertion) => assertionTemplate(assertion) ?? (() => assertion));
      sample.assertions = [...this.#assertions, ...own].map((render, position) => {
        const checked: Render<Assertion> = (all) => {
          const assertion = (render as Render<Assertion>)(all);
          compileAssertion(assertion, `assertions[${position}]`);
          return assertion;
        };
        return render && fill("its assertions", "assertions", checked);
      });
    }
    if (this.#hasScript || each.assertions?.some(isScript))
      sample.vars = { ...each.metadata, ...inputVariables(each.input) };
    for (const { source } of arms) {
      if (source.kind !== "stored") continue;
      const given = source.output === null ? output : named(outputs, source.output);
      if (source.output !== null)
        sample.outputs = { ...sample.outputs, ...(given !== undefined && { [source.output]: storedAnswer(given) }) };
      else if (given !== undefined) sample.stored = storedAnswer(given, finish_reason);
      else
        throw invalid(`Case ${id} has no output, and this needs a stored answer for every case. Add it.`, "dataset_id");
    }
    return sample;
  }

  prompt({ id, input }: SourceCase, templateId: string | null): Message[] {
    const template = templateId === null ? undefined : this.#setup.templates.get(templateId);
    const isSent = this.#setup.arms.some((arm) => arm.template_id === templateId && arm.source.kind === "model");
    if (Array.isArray(input)) {
      if (template) {
        throw invalid(
          `Sample ${id} is a list of messages, which template ${templateId} cannot render. Remove template_id.`,
          "template_id",
        );
      }
      const lastTurn = input.findLast(({ role }) => role !== "system" && role !== "developer");
      // A log that ends so is a prefill, which production really sent.
      if (!isSent || this.#source.datasetDigest === null || lastTurn?.role !== "assistant") return input;
      throw invalid(
        `The input of case ${id} ends with the assistant's answer, which the model would be sent. Move that message's text to expected, or to output to score it as it is.`,
        "dataset_id",
      );
    }
    if (template) {
      return explained(`Case ${id} does not fit template ${templateId}`, "template_id", () =>
        template.render(inputVariables(input)),
      );
    }
    if (typeof input === "string") return [{ role: "user", content: input }];
    if (isSent) {
      throw invalid(
        `Case ${id} has variables (${Object.keys(input).join(", ")}) and no template to fill. Add template_id.`,
        "template_id",
      );
    }
    // Only a judge reads this prompt, and it can read the variables as they are.
    const shown = Object.entries(input).filter(
      ([name, value]) => !(ROW_NUMBER.test(name) && /^\d+$/.test(String(value))),
    );
    return [{ role: "user", content: JSON.stringify(shown.length > 0 ? Object.fromEntries(shown) : input) }];
  }
}

export function inputVariables(input: SourceCase["input"]): Variables {
  return typeof input === "string" || Array.isArray(input) ? { input } : input;
}

export function textVariables({ input, metadata, expected }: SourceCase): Variables {
  return { ...metadata, ...inputVariables(input), ...(expected !== undefined && expected !== null && { expected }) };
}

export function storedAnswer(output: Output, finish_reason: string | null = null): StoredAnswer {
  const { answer = "", context, ...rest } = structuredOutput(output);
  const message: Message = typeof answer === "string" ? { role: "assistant", content: answer } : answer;
  return { ...rest, message, finish_reason, context: context === undefined ? undefined : [context].flat() };
}
