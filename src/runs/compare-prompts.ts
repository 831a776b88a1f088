// Compares the prompts of a run's cases: groups those that ask the same, and refuses those that lose what a case says.

import { hash } from "node:crypto";
import { armName } from "../core/gate/wording.ts";
import { promptFor, type Sample, splitOpening } from "../core/run/sample.ts";
import type { Arm } from "../core/run/spec.ts";
import { findScorer } from "../core/scorers/scorers.ts";
import { invalid } from "../platform/errors.ts";
import { type CaseRenderer, inputVariables, textVariables } from "./render-case.ts";
import type { Setup } from "./setup.ts";
import type { SourceCase } from "./sources.ts";

/** The prompts of the arms that share a template and a system prompt. */
interface Series {
  arm: number;
  /** The first sample with each prompt, by its hash. */
  firsts: Map<string, number>;
  /** The first sample's opening system messages, which the arm's own would replace. */
  opening?: string;
}

const SINGLE_BRACES = /(?<!\{)\{ ?([\p{L}_][^{}]{0,99}?) ?\}/gu;
const DOUBLE_BRACES = /\{\{ ?([\p{L}_][^{}]{0,99}?) ?\}\}/gu;

const utf8 = new TextEncoder();
const keyOf = (value: unknown) => hash("sha1", utf8.encode(JSON.stringify(value)), "binary");

/** With more short columns than this, a row is a record whose fields are the question. */
const MAX_SHORT_COLUMNS = 2;

/** A row's variables without the short ones that stand beside its text, such as a row number or a labeller's name. */
function wordsOf(input: SourceCase["input"]): unknown {
  if (typeof input === "string" || Array.isArray(input)) return input;
  const entries = Object.entries(input);
  for (const short of [/^\S{0,16} \S{0,16}$|^[!-~]{0,40}$/, /^[!-~]{0,40}$/]) {
    const long = entries.filter(([, value]) => !short.test(String(value).trim()) || typeof value === "object");
    if (long.length > 0) return entries.length - long.length <= MAX_SHORT_COLUMNS ? long : entries;
  }
  return entries;
}

export class PromptComparison {
  readonly #setup: Setup;
  readonly #renderer: CaseRenderer;
  readonly #series: Series[];
  /** Short stand-ins, so that a long system prompt is not hashed for every sample. */
  readonly #systemMarks: (string | null)[];
  /** The first sample with each answer to each question. */
  readonly #answered = new Map<string, number>();
  readonly #questions = new Set<string>();
  #first: SourceCase | undefined;
  #inputsDiffer = false;

  constructor(setup: Setup, renderer: CaseRenderer) {
    const { arms, systems } = setup;
    this.#setup = setup;
    this.#renderer = renderer;
    this.#systemMarks = systems.map((system) => system && "system");
    const alike = Map.groupBy(arms.keys(), (arm) =>
      JSON.stringify([arms[arm]?.template_id, systems[arm]?.text, systems[arm]?.mode]),
    );
    this.#series = [...alike.values()].map(([arm = 0]) => ({ arm, firsts: new Map() }));
  }

  check(each: SourceCase, sample: Sample): void {
    if (!this.#first) this.#requireDoubleBraces(each, sample);
    this.#first ??= each;
    this.#inputsDiffer ||= JSON.stringify(each.input) !== JSON.stringify(this.#first.input);
    for (const series of this.#series) this.#requireRoomForSystem(series, sample);
  }

  /** Gives the first sample of a case's group, and the hashes of its prompts. */
  groupOfCase({ input }: SourceCase, sample: Sample, index: number): { group: number; prompts: string[] } {
    const { arms, templates } = this.#setup;
    const prompts = this.#series.map(({ arm }) =>
      keyOf([promptFor(sample, arms, this.#systemMarks, arm), sample.tools]),
    );
    const places = this.#series.map(({ firsts }, at): [Map<string, number>, string] => [firsts, prompts[at] as string]);
    if (templates.size > 0) this.#questions.add(keyOf(wordsOf(input)));
    else if (typeof input !== "string" && !Array.isArray(input)) {
      // No template says which variables were asked, so the same words with the same answers count as a copy.
      const answers = [sample.stored, ...Object.values(sample.outputs ?? {})].map((stored) => stored?.message);
      places.push([this.#answered, keyOf([wordsOf(input), answers])]);
    }
    const group = Math.min(...places.map(([firsts, key]) => firsts.get(key) ?? index));
    for (const [firsts, key] of places) if (!firsts.has(key)) firsts.set(key, group);
    return { group, prompts };
  }

  /** A log that repeats another's prompt and answer shows nothing new about a judge. */
  groupOfLabelledLog({ prompts, stored }: Sample, index: number): number {
    const key = keyOf([prompts, stored?.message]);
    if (!this.#answered.has(key)) this.#answered.set(key, index);
    return this.#answered.get(key) as number;
  }

  /** Call it once every case has been seen. */
  requireDifferentPrompts(): void {
    if (!this.#first) return;
    const names = Object.keys(inputVariables(this.#first.input));
    for (const { arm, firsts } of this.#series) {
      const { label, template_id } = this.#setup.arms[arm] as Arm;
      const template = template_id === null ? undefined : this.#setup.templates.get(template_id);
      const unused = names.filter((name) => !template?.variables.has(name));
      const ignoresAll = template && !this.#setup.systems[arm] && unused.length === names.length;
      const isOnePrompt = firsts.size === 1 && (this.#inputsDiffer || ignoresAll);
      const losesQuestions = template && unused.length > 0 && 2 * firsts.size <= this.#questions.size;
      if (!isOnePrompt && !losesQuestions) continue;
      const variables = (unused.length > 0 ? unused : names).slice(0, 10).map((name) => `{{ ${name} }}`);
      const remedy = template
        ? `Template ${template_id} must use what tells them apart: ${variables.join(", ")}.`
        : "They differ only in what the arm's system replaces, or in a row number.";
      const fault = isOnePrompt
        ? `Every case gives ${armName(label)} the same prompt, whatever its input. ${remedy}`
        : `${this.#questions.size} different inputs give ${armName(label)} only ${firsts.size} prompts. ${remedy} If those are only notes, upload them as metadata.`;
      throw invalid(fault, "template_id");
    }
  }

  #requireRoomForSystem(series: Series, sample: Sample): void {
    const system = this.#setup.systems[series.arm];
    if (!system || system.mode === "prepend") return;
    const [opening, turns] = splitOpening(
      promptFor({ ...sample, systems: undefined }, this.#setup.arms, [], series.arm),
    );
    const keep = 'Give the arm system_mode: "prepend" to keep them after its own';
    if (turns.length === 0) {
      throw invalid(
        `Sample ${sample.source_id} has only system messages, so the arm's system would leave no question. ${keep}, or make the question a user message.`,
        system.param,
      );
    }
    if (system.mode === "replace") return;
    const text = JSON.stringify(opening);
    series.opening ??= text;
    if (text === series.opening) return;
    throw invalid(
      `The system messages of sample ${sample.source_id} differ from those of the first, and the arm's system would delete them. ${keep}, or "replace" to drop them.`,
      system.param,
    );
  }

  /** `{question}` is a variable in most other tools. Here it is text, and the question would never be sent. */
  #requireDoubleBraces(each: SourceCase, sample: Sample): void {
    const { arms, systems, scorers, literal } = this.#setup;
    const texts = systems.map((system) => system?.text ?? null);
    const variables = Array.isArray(each.input) ? {} : inputVariables(each.input);
    const names = Object.keys(textVariables(each));
    const writtenIn = (text: string, braces = SINGLE_BRACES) => {
      const written = new Set(text.matchAll(braces).map(([, name]) => name));
      return names.filter((name) => written.has(name));
    };
    const changed = (name: string): SourceCase => {
      if (!Object.hasOwn(variables, name)) return { ...each, metadata: { ...each.metadata, [name]: "?" } };
      const input = typeof each.input === "string" ? `${each.input}?` : { ...variables, [name]: `${variables[name]}?` };
      return { ...each, input };
    };

    for (const { arm } of this.#series) {
      const sent = (of: Sample) => JSON.stringify(promptFor(of, arms, texts, arm));
      const prompt = sent(sample);
      const inSystem = writtenIn(texts[arm] ?? "").filter((name) => name !== "expected");
      for (const name of writtenIn(prompt).filter((it) => Object.hasOwn(variables, it) || inSystem.includes(it))) {
        if (sent(this.#renderer.render(changed(name))) !== prompt) continue;
        throw invalid(
          `The prompt of ${armName(arms[arm]?.label ?? "")} has {${name}}, which is sent as it is written, and never uses that variable. Write {{ ${name} }}.`,
          "template_id",
        );
      }
    }

    const shared = literal.has("assertions") ? [] : (findScorer(scorers, "assertions")?.assertions ?? []);
    for (const [position, { type, value }] of [...shared, ...(each.assertions ?? [])].entries()) {
      const text = JSON.stringify(value ?? "");
      const isSchema = type === "json_schema" || type === "contains_json";
      if (type === "javascript" || isSchema !== /\{[{%]/.test(text)) continue;
      const [name] = writtenIn(text, isSchema ? DOUBLE_BRACES : SINGLE_BRACES);
      if (name === undefined) continue;
      const remedy = isSchema
        ? "A schema is not a template, so give each case its own."
        : `Write {{ ${name} }}, or put it between {% raw %} and {% endraw %} to look for that text.`;
      throw invalid(`assertions[${position}] names ${name} in braces that are never filled. ${remedy}`, "assertions");
    }
  }
}
