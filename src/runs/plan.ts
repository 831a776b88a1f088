// Makes the one kind of spec that the engine runs, from a setup and a source of cases.

import { canonicalJson } from "../core/digest.ts";
import { checksOf } from "../core/gate/checks.ts";
import {
  DEFAULT_CONCURRENCY,
  DEFAULT_OUTPUT_TOKENS,
  KB,
  MAX_ANSWERS,
  MAX_RUN_SETTINGS_BYTES,
  MAX_SAMPLES,
  MAX_SLICE_SCORES,
  REUSE,
} from "../core/limits.ts";
import { type ModelPin, pinIdentity } from "../core/run/model-pin.ts";
import { type Arm, FORMAT, named, type RunSpec, type ScoreThresholds } from "../core/run/spec.ts";
import { criterionOf, kindOf, type Scorer } from "../core/scorers/scorers.ts";
import { requireSpotCheckSize } from "../core/spot/plan.ts";
import { judgedScorers } from "../core/spot/sample.ts";
import type { Launch } from "../engine/launch.ts";
import { lanesOf } from "../engine/task-grid.ts";
import { earlierTries } from "../engine/tries.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { seal } from "../platform/seal.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import type { Findings } from "./build-samples.ts";
import { SampleBuilder } from "./build-samples.ts";
import { groupsOf, inLookOrder } from "./looks.ts";
import type { Setup } from "./setup.ts";
import type { Source } from "./sources.ts";
import { SubjectFinder } from "./spot-subjects.ts";
import { warningsFor } from "./warnings.ts";

/** A spec before anything is chosen or looked up. */
export const BLANK_SPEC: RunSpec = {
  ...{ format: FORMAT, id: "", object: "assay.eval.run", created_at: "", project_id: "", region: "global", actor: "" },
  ...{ name: null, revision: null, eval_kind: "criterion", certified: false, suite: null },
  ...{ arms: [], scorers: [], gate: null, promote_if: null, attempt: 1, plan_digest: null, retry: null },
  ...{ sample_filters: {}, dataset_digest: null, whole_dataset: false, sample_count: 0, sample_tags: [] },
  ...{ repeats: 1, slice_by: [], seed: 0, template_id: null, template_version: null, model_pins: [] },
  ...{ routing_policy_id: null, redact_pii: true, pii_terms_revision: 0, content_kept: false, warnings: [] },
  ...{ max_output_tokens: DEFAULT_OUTPUT_TOKENS, concurrency: DEFAULT_CONCURRENCY, max_cost_usd: null },
};

const CHOSEN = [
  "name",
  "revision",
  "eval_kind",
  "certified",
  "gate",
  "promote_if",
  "suite",
  "seed",
  "repeats",
  "slice_by",
  "max_output_tokens",
  "concurrency",
  "max_cost_usd",
  "warnings",
] as const;

type Choices = { [Field in (typeof CHOSEN)[number]]?: RunSpec[Field] | undefined } & Partial<
  Pick<Launch, "purpose" | "series"> & { stop_early: boolean; reuse: boolean }
>;

export async function planRun(context: ActorContext, setup: Setup, cases: Source, choices: Choices): Promise<Launch> {
  const { project, arms, scorers, model_pins, routing_policy_id, template_id, template_version } = setup;
  const { purpose = "eval", series = [], repeats = 1, slice_by = [] } = choices;
  if (cases.count * repeats > mostSamples(arms)) {
    const most = Math.floor(mostSamples(arms) / repeats);
    const message = `A run takes ${MAX_SAMPLES} samples, and ${MAX_ANSWERS} for samples × arms, counting each repeat. Set sample_count to ${most} or less.`;
    throw invalid(message, "sample_count");
  }
  requirePrices(model_pins, choices.max_cost_usd ?? null);

  const options = {
    repeats,
    slice_by,
    isCalibration: purpose === "calibration",
    pepper: seal(context.env, "case key", context.workspaceId),
  };
  const groups =
    choices.stop_early && (await groupsOf(cases, new SampleBuilder(setup, cases, { ...options, repeats: 1 })));
  const { source, looks } = groups
    ? inLookOrder(cases, groups, repeats, choices.seed ?? 0)
    : { source: cases, looks: undefined };

  const draft: RunSpec = {
    ...BLANK_SPEC,
    ...Object.fromEntries(CHOSEN.flatMap((field) => (choices[field] === undefined ? [] : [[field, choices[field]]]))),
    ...{ id: newId("evr"), created_at: now(), actor: context.actor, project_id: project.id, region: project.region },
    ...{ arms, scorers, model_pins, routing_policy_id, template_id, template_version },
    ...(looks && { looks }),
    ...(choices.reuse && { reused_runs: [] }),
    sample_filters: source.filters,
    dataset_digest: source.datasetDigest,
    whole_dataset: source.isWhole,
    sample_count: source.count * repeats,
    sample_tags: source.tags,
    redact_pii: project.redact_pii,
    pii_terms_revision: project.pii_terms_revision,
    content_kept: (await loadWorkspace(context)).request_logging,
  };
  requireSpotCheckable(draft);
  if (choices.reuse) requireReusable(draft);
  const systems = setup.systems.map((system) => system?.text ?? null);
  if (Buffer.byteLength(JSON.stringify([draft, systems])) > MAX_RUN_SETTINGS_BYTES) {
    throw new ApiError(
      "too_large",
      `The run's prompts, assertions and pins are over ${MAX_RUN_SETTINGS_BYTES / KB} KB together. Shorten them.`,
    );
  }

  const builder = new SampleBuilder(setup, source, options);
  const subjects = new SubjectFinder(setup);
  async function complete(): Promise<RunSpec> {
    const found = builder.finish();
    if (purpose === "calibration") return draft;
    const spec = { ...draft, scorers: found.scorers.filter((scorer) => canBeGated(draft, scorer)) };
    requireTestable(spec, found);
    const plan_digest = planDigest(context, spec, setup, found.casesDigest);
    const identified = { ...spec, plan_digest, ...subjects.finish(context, spec) };
    const retry = await earlierTries(context, identified);
    const gate = retry?.spot_check ? { spot_check: true as const, ...spec.gate } : spec.gate;
    const planned = { ...identified, gate, retry, attempt: (retry?.tries ?? 0) + 1 };
    requireSpotCheckable(planned);
    return { ...planned, warnings: [...warningsFor(planned), ...found.warnings, ...draft.warnings] };
  }
  return {
    ...{ draft, complete, purpose, series, systems },
    piiTerms: project.pii_terms,
    samples: purpose === "calibration" ? builder.samples() : subjects.watch(builder.samples()),
    datasetId: source.filters.dataset_id ?? null,
    logSeqs: source.logSeqs,
    copiedFrom: source.copiedFrom,
    sourcesExist: source.exists,
  };
}

export function mostSamples(arms: Arm[]): number {
  return Math.min(MAX_SAMPLES, Math.floor(MAX_ANSWERS / arms.length));
}

export function requirePrices(pins: ModelPin[], maxCostUsd: number | null): void {
  const unpriced = pins.filter(({ price }) => price === null).map(({ name }) => name);
  if (maxCostUsd === null || unpriced.length === 0) return;
  throw invalid(
    `max_cost_usd needs the price of every model, and the run has none for ${unpriced.join(", ")}. Pin a price before starting a run, or drop the cap.`,
    "max_cost_usd",
  );
}

function requireReusable(spec: RunSpec): void {
  const calls = spec.sample_count * lanesOf(spec).filter(({ route }) => route.length > 0).length;
  if (calls <= REUSE.calls) return;
  const message = `reuse takes runs of up to ${REUSE.calls} answers and verdicts, and this one has ${calls}. Lower sample_count, or remove reuse.`;
  throw invalid(message, "reuse");
}

function requireSpotCheckable(spec: RunSpec): void {
  const size = spec.gate?.spot_check;
  if (size === undefined) return;
  const judged = judgedScorers(spec.scorers);
  if (judged.length === 0)
    throw invalid(
      "A spot check is of a judge's score, and the run has none. Remove it, or add a criterion.",
      "gate.spot_check",
    );
  for (const scorer of judged) if (size !== true) requireSpotCheckSize(spec, scorer, size, 0, "gate.spot_check");
  if (spec.content_kept) return;
  const cause = spec.retry?.spot_check ? "an earlier try's has not passed" : "its gate or its project says so";
  const message = `The run needs a spot check, because ${cause}, and people can label only answers that are kept. Turn request logging on with PATCH /v1/workspace.`;
  throw new ApiError("logging_disabled", message);
}

/** A model's answer has no supplied scores, so a margin over every score would refuse the gate for lack of them. */
function canBeGated({ arms, gate }: RunSpec, { kind, name }: Scorer): boolean {
  const scored = named(gate?.scores, name) && arms.length > 1 ? arms.slice(1) : arms;
  return kind !== "supplied" || scored.every(({ source }) => source.kind === "stored");
}

/** Some scores come from the cases, so this is known only once they have been read. */
export function requireTestable(spec: RunSpec, { slices, thin }: Pick<Findings, "slices" | "thin">): void {
  const { scorers, arms, gate, slice_by } = spec;
  if (spec.looks && checksOf(spec).length === 0)
    throw invalid("stop_early stops a run once its gate is decided. Add a gate with a threshold.", "stop_early");
  if (scorers.length === 0) {
    throw invalid("This run would check nothing. Add a criterion_id, assertions, metrics or a rubric.", "criterion_id");
  }
  const names = scorers.flatMap(({ name, kind }) => (kind === "pairwise" ? [] : name));
  requireUsableBounds(gate?.scores ?? {}, names, "gate.scores");
  for (const { scorer } of checksOf(spec)) {
    const fault = scorer && thin.get(scorer);
    if (fault) throw invalid(fault, "gate");
  }
  for (const [name, { each_slice }] of Object.entries(gate?.scores ?? {})) {
    if (each_slice && slice_by.length === 0)
      throw invalid("each_slice needs slices. Add slice_by.", `gate.scores.${name}.each_slice`);
  }
  if (slices * arms.length * scorers.length > MAX_SLICE_SCORES) {
    throw invalid(`Slices × arms × scores is over ${MAX_SLICE_SCORES}. Slice by fewer or coarser keys.`, "slice_by");
  }
}

/** A threshold that could never be tested or met would pay for a run to no end. */
export function requireUsableBounds(byName: Record<string, ScoreThresholds>, scores: string[], field: string): void {
  for (const [name, { each_slice: _, ...thresholds }] of Object.entries(byName)) {
    const param = `${field}.${name}`;
    if (!scores.includes(name)) {
      throw invalid(
        `${field} names ${name}, which is not among the scores: ${scores.join(", ") || "there are none"}. Check the name, or add it to metrics.`,
        param,
      );
    }
    if (Object.values(thresholds).every((value) => value === undefined))
      throw invalid(`${param} sets no bound. Give it min or max.`, param);
    if ((thresholds.min ?? 0) > (thresholds.max ?? 1))
      throw invalid(`${param} can never be met: its min is above its max.`, param);
  }
}

/**
 * Identifies what a run asks, leaving out what a rerun may change without asking anything new: its seed, name,
 * thresholds and limits, who started it, and the ids and labels under which the same things are known.
 */
function planDigest(
  { env, workspaceId }: Tenant,
  spec: RunSpec,
  { templates }: Setup,
  casesDigest: string,
): string | null {
  const isApplication = spec.arms.some(({ source }) => source.kind === "stored" && source.output !== null);
  // Nothing else says whether the caller's application has changed.
  if (isApplication && spec.revision === null) return null;
  const pin = (name: string) => spec.model_pins.filter((each) => each.name === name).map(pinIdentity);
  const { dataset_id: _, ...logFilters } = spec.sample_filters;
  const plan = {
    cases: isApplication || spec.whole_dataset ? casesDigest : (spec.dataset_digest ?? logFilters),
    arms: spec.arms.map(({ source, template_id }) => [
      source.kind === "model" ? [source.route.map(pin), source.system_digest, source.system_mode] : source,
      templates.get(template_id ?? "")?.digest,
    ]),
    scorers: spec.scorers.map((scorer) => {
      const { tp, fn, tn, fp } = criterionOf(scorer)?.calibration ?? {};
      const instructions = kindOf(scorer).judging?.instructions(scorer);
      return "model" in scorer ? [scorer.kind, scorer.name, pin(scorer.model), instructions, tp, fn, tn, fp] : scorer;
    }),
    redaction: spec.redact_pii && spec.pii_terms_revision,
    rest: [
      spec.project_id,
      spec.suite?.id,
      spec.revision,
      spec.sample_count,
      spec.repeats,
      spec.slice_by,
      spec.max_output_tokens,
    ],
  };
  return seal(env, `plan ${workspaceId}`, canonicalJson(plan));
}
