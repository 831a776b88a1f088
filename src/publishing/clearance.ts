// Works out, from the runs that passed, which models they speak for.

import { digestOf } from "../core/digest.ts";
import { MIN_SHARE_OF_AUTO } from "../core/limits.ts";
import { testedModels } from "../core/results/tested-models.ts";
import { AUTO } from "../core/run/model-pin.ts";
import { routeOf } from "../core/run/spec.ts";
import type { Clearance, ClearedPin } from "../core/schemas/serving.ts";
import { specOf, stateOf } from "../engine/run-row.ts";
import { pinDigest } from "../gateway/pins.ts";
import { newId } from "../platform/ids.ts";
import type { SuiteRow } from "../platform/schema/publishing.ts";
import type { RunRow } from "../platform/schema/runs.ts";

/** A suite with thresholds, and its run if that passed and still counts. */
export interface Pass {
  suite: SuiteRow;
  run: RunRow | undefined;
}

/** Suites that differ only in their models are one test, which was split. */
function testOf({ suite }: Pass): string {
  const { dataset_digest, metrics, promote_if, assertions, judge_model, max_output_tokens } = suite;
  return digestOf([dataset_digest, metrics.toSorted(), promote_if, assertions, judge_model, max_output_tokens]);
}

function pinsThatAnswered({ suite, run }: Pass): ClearedPin[] {
  if (!run) return [];
  const { spec, tally } = stateOf(run);
  const names = testedModels(spec, tally).flatMap(({ label, name }) => (suite.models.includes(label) ? name : []));
  return spec.model_pins.flatMap((pin) => (names.includes(pin.name) ? { name: pin.name, digest: pinDigest(pin) } : []));
}

export const isAmong = (pins: ClearedPin[], { name, digest }: ClearedPin) =>
  pins.some((pin) => pin.name === name && pin.digest === digest);

/** What the runs of one template's suites say of each model. */
export class Passes {
  readonly #passes: Pass[];
  readonly #tests: { suiteId: string; pins: ClearedPin[] }[];

  constructor(passes: Pass[]) {
    this.#passes = passes;
    this.#tests = [...Map.groupBy(passes, testOf).values()].map((alike) => ({
      suiteId: (alike[0] as Pass).suite.id,
      pins: alike.flatMap(pinsThatAnswered),
    }));
  }

  /** The pins that passed every test. One would not do, since anyone who writes evals can add an easy one. */
  get pins(): ClearedPin[] {
    const first = new Map(this.#tests[0]?.pins.map((pin) => [pin.name, pin]));
    return [...first.values()].filter((pin) => this.#tests.every(({ pins }) => isAmong(pins, pin)));
  }

  /** Each policy and order that `auto` passed with. */
  get autos(): NonNullable<Clearance["auto"]>[] {
    return this.#passes.flatMap(({ suite, run }) => {
      const spec = run && suite.models.includes(AUTO) ? specOf(run) : undefined;
      const arm = spec?.arms.find(({ label }) => label === AUTO);
      return arm && spec?.routing_policy_id ? { policy_id: spec.routing_policy_id, order: routeOf(arm) } : [];
    });
  }

  clearance(projectPolicyId: string | null): Clearance {
    const { pins, autos } = this;
    const listed = new Set(this.#passes.flatMap(({ suite }) => suite.models));
    const models = [...listed].filter((model) => pins.some(({ name }) => name === model));
    const auto = autos.find(({ policy_id }) => policy_id === projectPolicyId) ?? autos[0] ?? null;
    return { id: newId("clr"), pins, models, auto, overrides: [] };
  }

  /** Why a model is not among `pins`, and the remedy. */
  whyNot(model: string): string {
    const lacking = this.#tests.find(({ pins }) => !pins.some(({ name }) => name === model)) ?? this.#tests[0];
    return `${model} has not passed suite ${lacking?.suiteId}, which neither names it nor had ${100 * MIN_SHARE_OF_AUTO}% of auto's answers from it. Add it to that suite's models.`;
  }

  whyNotAuto(policyId: string | undefined): string {
    const [first] = this.autos.find(({ policy_id }) => policy_id === policyId)?.order ?? [];
    if (first) return this.whyNot(first);
    return `No suite has passed with auto under the project's routing policy, ${policyId}. Set the suite's routing_policy_id to null.`;
  }
}
