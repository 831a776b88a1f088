// Makes a run's samples from its cases, and refuses what only all of them together can show to be wrong.

import { lengthOf } from "../core/chat.ts";
import { sha256Hex } from "../core/digest.ts";
import { coverageFault } from "../core/gate/checks.ts";
import { quoted } from "../core/gate/wording.ts";
import { InputError } from "../core/input.ts";
import { MAX_NAME_LENGTH, MAX_RUN_SAMPLE_BYTES, MAX_SLICE_VALUES, MAX_SUPPLIED_SCORES } from "../core/limits.ts";
import { findPii } from "../core/privacy/detect.ts";
import { termFinder } from "../core/privacy/terms.ts";
import type { Sample } from "../core/run/sample.ts";
import { named, type RunSpec, type Warning } from "../core/run/spec.ts";
import { Name } from "../core/schemas/fields.ts";
import { checkScripts, isScript } from "../core/scorers/assertions.ts";
import { applies, findScorer, kindOf, type Scorer } from "../core/scorers/scorers.ts";
import { samplesTooLarge } from "../engine/samples.ts";
import { invalid } from "../platform/errors.ts";
import { runScript } from "../platform/scripts.ts";
import { PromptComparison } from "./compare-prompts.ts";
import { CaseRenderer } from "./render-case.ts";
import type { Setup } from "./setup.ts";
import { requireDistinctNames } from "./setup.ts";
import type { Source, SourceCase } from "./sources.ts";

type Options = Pick<RunSpec, "repeats" | "slice_by"> & {
  isCalibration: boolean;
  /** A secret of the workspace, so that a `case_key` cannot confirm a guess at an input. */
  pepper: string;
};

export interface Findings {
  scorers: Scorer[];
  /** Why a score covers too few cases for a threshold. */
  thin: Map<Scorer, string | null>;
  slices: number;
  casesDigest: string;
  warnings: Warning[];
}

async function requireScriptsParse(cases: SourceCase[]): Promise<void> {
  for (const { id, assertions } of cases) {
    if (!assertions?.some(isScript)) continue;
    await checkScripts(assertions, runScript).catch((error) => {
      throw error instanceof InputError ? invalid(`In case ${id}, ${error.message}`, "assertions") : error;
    });
  }
}

export class SampleBuilder {
  readonly #setup: Setup;
  readonly #source: Source;
  readonly #options: Options;
  readonly #renderer: CaseRenderer;
  readonly #prompts: PromptComparison;
  readonly #slices: Set<string>[];
  readonly #covered = new Map<Scorer, number>();
  readonly #outputs = new Set<string>();
  readonly #supplied = new Set<string>();
  /** A sum of hashes, so that it does not depend on the order of the cases. */
  #digest = 0n;
  #withOwnAssertions = 0;
  #count = 0;
  #repeated = 0;

  constructor(setup: Setup, source: Source, options: Options) {
    this.#setup = setup;
    this.#source = source;
    this.#options = options;
    this.#renderer = new CaseRenderer(setup, source);
    this.#prompts = new PromptComparison(setup, this.#renderer);
    this.#slices = options.slice_by.map(() => new Set());
  }

  /** Each batch is lazy, because its rendered prompts can be far larger than its cases. Read it once. */
  async *samples(): AsyncGenerator<Iterable<Sample>> {
    await this.#requireSize();
    for await (const cases of this.#source.read()) {
      if (!this.#options.isCalibration) await requireScriptsParse(cases);
      yield cases.values().flatMap((each) => this.#samplesOf(each));
    }
  }

  /** What the samples showed, once all have been read. */
  finish(): Findings {
    this.#prompts.requireDifferentPrompts();
    for (const [arm, { source }] of this.#setup.arms.entries()) {
      if (source.kind !== "stored" || source.output === null || this.#outputs.has(source.output)) continue;
      const message = `No case has an output called ${quoted(source.output)}. Check the name, or give it in the dataset's outputs.`;
      throw invalid(message, arm === 0 ? "baseline_model" : `candidate_models[${arm - 1}]`);
    }
    const unsliced = this.#options.slice_by.find((_, position) => this.#slices[position]?.size === 0);
    if (unsliced !== undefined) {
      throw invalid(
        `No sample has ${quoted(unsliced)} in its metadata. Check the key, or name its column in the upload's columns.metadata.`,
        "slice_by",
      );
    }
    const scorers = this.#scorers();
    const thin = new Map(scorers.map((scorer) => [scorer, this.#coverageFault(scorer)]));
    const warnings = [...thin.values()].flatMap((message): Warning[] =>
      message ? [{ code: "low_coverage", message }] : [],
    );
    if (this.#repeated > 0 && !this.#options.isCalibration) {
      const message = `${this.#repeated} of the ${this.#source.count} cases repeat an earlier prompt. They are not independent, so the intervals count each such group for less.`;
      warnings.push({ code: "repeated_inputs", message });
    }
    const slices = this.#slices.reduce((sum, values) => sum + values.size, 0);
    return { scorers, thin, slices, casesDigest: this.#digest.toString(16), warnings };
  }

  /** Rendered text is not copied until it is stored, so adding up its length refuses an oversized run in a moment. */
  async #requireSize(): Promise<void> {
    const { repeats } = this.#options;
    if (!this.#renderer.canGrow && repeats === 1) return;
    let [seen, characters] = [0, 0];
    for await (const cases of this.#source.read()) {
      for (const each of cases) {
        characters += repeats * lengthOf(this.#renderer.render(each));
        if (characters > MAX_RUN_SAMPLE_BYTES) throw samplesTooLarge();
        // Far below the limit, the exact count that is kept while they are stored is enough.
        if (++seen >= 20 && (characters / seen) * this.#source.count < MAX_RUN_SAMPLE_BYTES / 4) return;
      }
    }
  }

  #samplesOf(each: SourceCase): Sample[] {
    const { repeats, isCalibration, pepper } = this.#options;
    const sample = this.#renderer.render(isCalibration ? { ...each, assertions: undefined } : each);
    const index = this.#count;
    this.#count += repeats;
    this.#prompts.check(each, sample);
    this.#note(each, sample);

    const group = this.#groupOf(each, sample, index);
    if (group < index) this.#repeated++;
    const case_key =
      this.#source.datasetDigest === null ? undefined : sha256Hex(pepper + JSON.stringify(each.input)).slice(0, 16);
    const place = { ...sample, case_key, slices: this.#slicesOf(each), label: isCalibration ? each.label : undefined };
    return Array.from({ length: repeats }, (_, turn) => ({
      ...place,
      group: group < index + turn ? group : undefined,
      repeat: repeats > 1 ? turn + 1 : undefined,
    }));
  }

  /** Logs are independent draws from the traffic, in which a frequent prompt must weigh as it does in production. */
  #groupOf(each: SourceCase, sample: Sample, index: number): number {
    if (this.#source.datasetDigest === null)
      return this.#options.isCalibration ? this.#prompts.groupOfLabelledLog(sample, index) : index;
    const { group, prompts } = this.#prompts.groupOfCase(each, sample, index);
    const { expected, rubric, instructions, assertions, vars, stored } = sample;
    const asked = JSON.stringify([prompts, expected, rubric, instructions, assertions, vars, stored]);
    this.#digest += BigInt(`0x${sha256Hex(asked)}`);
    return group;
  }

  #note(each: SourceCase, sample: Sample): void {
    for (const scorer of this.#setup.scorers) {
      if (applies(scorer, sample)) this.#covered.set(scorer, (this.#covered.get(scorer) ?? 0) + 1);
    }
    if (this.#options.isCalibration) return;
    if (each.assertions?.length) this.#withOwnAssertions++;
    for (const name of Object.keys(sample.outputs ?? {})) this.#outputs.add(name);
    for (const stored of [sample.stored, ...Object.values(sample.outputs ?? {})]) {
      for (const name of Object.keys(stored?.scores ?? {})) this.#supplied.add(name);
    }
    if (this.#supplied.size > MAX_SUPPLIED_SCORES) {
      throw invalid(
        `The outputs have over ${MAX_SUPPLIED_SCORES} different scores, by case ${each.id}. Drop or merge some.`,
        "dataset_id",
      );
    }
  }

  #scorers(): Scorer[] {
    const scorers = [...this.#setup.scorers];
    if (this.#withOwnAssertions > 0 && !findScorer(scorers, "assertions")) {
      const scorer: Scorer = { name: "assertions", metric: false, kind: "assertions", assertions: [] };
      this.#covered.set(scorer, this.#withOwnAssertions);
      scorers.push(scorer);
    }
    for (const name of [...this.#supplied].sort()) {
      if (Name.safeParse(name).data !== name) {
        throw invalid(
          `The name of an output's score must be one line of up to ${MAX_NAME_LENGTH} characters, without padding.`,
          "dataset_id",
        );
      }
      scorers.push({ name, metric: false, kind: "supplied" });
    }
    requireDistinctNames(scorers);
    return scorers;
  }

  #coverageFault(scorer: Scorer): string | null {
    const covered = this.#covered.get(scorer) ?? 0;
    const field = kindOf(scorer).needs?.(scorer);
    if (scorer.metric && covered === 0) {
      throw invalid(
        `The metric ${scorer.name} applies to no case, because none has ${field}. Add it, or drop the metric.`,
        "metrics",
      );
    }
    return field ? coverageFault(scorer.name, field, covered, this.#source.count) : null;
  }

  #slicesOf({ id, metadata }: SourceCase): Sample["slices"] {
    if (this.#slices.length === 0) return undefined;
    const entries = this.#options.slice_by.flatMap((key, position) => {
      const given = named(metadata, key) ?? "";
      if (given === "") return [];
      const [value, known] = [String(given), this.#slices[position] as Set<string>];
      if (typeof given !== "object" && known.has(value)) return [[key, value] as const];
      // The value is not quoted, as it may be the very thing that must not be shown.
      const fault =
        typeof given === "object" || value.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(value)
          ? `is not a number, a boolean or one line of up to ${MAX_NAME_LENGTH} characters`
          : findPii(value, termFinder(this.#setup.project.pii_terms)).length > 0
            ? "holds personal data, and a slice's name is shown to keys that may not read content"
            : known.add(value).size > MAX_SLICE_VALUES &&
              `is one more than the ${MAX_SLICE_VALUES} different values that a key may have`;
      if (fault) throw invalid(`The ${quoted(key)} of sample ${id} ${fault}. Slice by a coarser key.`, "slice_by");
      return [[key, value] as const];
    });
    return Object.fromEntries(entries);
  }
}
