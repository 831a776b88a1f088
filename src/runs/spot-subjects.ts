// Identifies what a spot check of a run would be of. This is far coarser than the run's plan: what people said of a
// candidate's answers stays true under another calibration, judge, name, limit or order of arms.

import { canonicalJson, sha256Hex } from "../core/digest.ts";
import { pinIdentity } from "../core/run/model-pin.ts";
import { type Sample, storedAnswerOf, templatesOf } from "../core/run/sample.ts";
import type { Arm, RunSpec } from "../core/run/spec.ts";
import { kindOf } from "../core/scorers/scorers.ts";
import { judgedScorers } from "../core/spot/sample.ts";
import { seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";
import type { Setup } from "./setup.ts";

const hashOf = (value: unknown) => BigInt(`0x${sha256Hex(JSON.stringify(value))}`);

export class SubjectFinder {
  readonly #setup: Setup;
  /** Sums of hashes, so that they do not depend on the order of the cases. */
  readonly #arms: { arm: Arm; template: number; prompts: bigint; answers: bigint }[];

  constructor(setup: Setup) {
    const templates = templatesOf(setup.arms);
    this.#setup = setup;
    this.#arms = setup.arms.map((arm) => ({
      arm,
      template: templates.indexOf(arm.template_id),
      prompts: 0n,
      answers: 0n,
    }));
  }

  /** The same batches, whose samples are noted as they are read. */
  async *watch(batches: AsyncIterable<Iterable<Sample>>): AsyncGenerator<Iterable<Sample>> {
    const isJudged = judgedScorers(this.#setup.scorers).length > 0;
    for await (const batch of batches) yield isJudged ? this.#noted(batch) : batch;
  }

  *#noted(samples: Iterable<Sample>): Generator<Sample> {
    for (const sample of samples) {
      if ((sample.repeat ?? 1) === 1) this.#note(sample);
      yield sample;
    }
  }

  #note(sample: Sample): void {
    const prompts = sample.prompts.map((prompt) => hashOf([prompt, sample.tools]));
    for (const sums of this.#arms) {
      const prompt = prompts[sums.template] ?? 0n;
      const stored = storedAnswerOf(sample, sums.arm);
      sums.prompts += prompt;
      if (stored) sums.answers += hashOf([String(prompt), stored.message, stored.context, stored.steps]);
    }
  }

  /** Call it once every sample has been read. */
  finish({ env, workspaceId }: Tenant, spec: RunSpec): Pick<RunSpec, "subjects"> {
    const byArm = this.#arms.map(({ arm, prompts, answers }) =>
      this.#identities(spec, arm, `${prompts}`, `${answers}`),
    );
    const subjects = judgedScorers(spec.scorers).map((scorer) => {
      const question = [scorer.kind, kindOf(scorer).judging?.instructions(scorer)];
      const digest = (identity: unknown) => seal(env, `subject ${workspaceId}`, canonicalJson([question, identity]));
      return { score: scorer.name, arms: byArm.map((identities) => identities.map(digest)) };
    });
    return subjects.length > 0 ? { subjects } : {};
  }

  /** Each way to know an arm again: in another sample of the same source, or in another upload of the same cases. */
  #identities(spec: RunSpec, { source, template_id }: Arm, prompts: string, answers: string): unknown[] {
    const { dataset_digest, revision } = spec;
    const { dataset_id: _, ...logFilters } = spec.sample_filters;
    if (source.kind === "stored") {
      // An application's answers may vary from run to run, and then only its revision says that it is the same.
      const ofRevision = revision === null ? [] : [{ source, prompts, revision }];
      return [{ answers }, { source, cases: dataset_digest ?? [logFilters, revision] }, ...ofRevision];
    }
    const pins = source.route.map((name) => spec.model_pins.filter((pin) => pin.name === name).map(pinIdentity));
    const model = [pins, source.system_digest, source.system_mode];
    const template = this.#setup.templates.get(template_id ?? "")?.digest;
    return [
      { model, prompts },
      { model, template, cases: dataset_digest ?? logFilters },
    ];
  }
}
