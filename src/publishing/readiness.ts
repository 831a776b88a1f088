import { eq } from "drizzle-orm";
import { canonicalJson } from "../core/digest.ts";
import { howToSpotCheck } from "../core/gate/wording.ts";
import type { Served } from "../core/report/approval.ts";
import { rulingOn } from "../core/report/report.ts";
import { AUTO, type ModelPin, pinIdentity } from "../core/run/model-pin.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { named, routeOf } from "../core/run/spec.ts";
import type { Clearance } from "../core/schemas/serving.ts";
import { findScorer, type Scorer } from "../core/scorers/scorers.ts";
import { judgedScorers, type SpotSummary } from "../core/spot/sample.ts";
import { stateOf } from "../engine/run-row.ts";
import { countUnmet } from "../engine/tries.ts";
import { loadRouting, type Routing, routeUnder, servedUnder } from "../gateway/serving.ts";
import { ApiError } from "../platform/errors.ts";
import { findRow } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import type { SuiteRow } from "../platform/schema/publishing.ts";
import { type RunRow, runs } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { loadTemplateVersion, type TemplateRow, type TemplateVersionRow } from "../platform/template-store.ts";
import { type ActorContext, loadProject } from "../platform/tenant.ts";
import type { Setup } from "../runs/setup.ts";
import { type Pass, Passes } from "./clearance.ts";
import { decidingSuites, latestRun, resolveSuite, seriesOf } from "./suites.ts";
import type { Readiness, SuiteStanding } from "./template-schema.ts";

/** A suite with thresholds, the run that counts, and why that is no pass. */
export interface Standing extends Pass {
  blocker: string | null;
}

export const runIdsOf = (suites: Standing[]) => suites.flatMap(({ run }) => run?.id ?? []);

export function presentStanding({ suite, run, blocker }: Standing): SuiteStanding {
  return { template_id: suite.template_id ?? "", suite_id: suite.id, run_id: run?.id ?? null, blocker };
}

export interface VersionStanding {
  suites: Standing[];
  blockers: string[];
  /** These three are set once every suite has passed. */
  passed?: Clearance;
  served?: Served;
  /** What serves the published version, and would not serve this one. */
  dropped?: Served;
}

/** Whether every suite of the template that has thresholds vouches for this version, and if not, what is missing. */
export async function standingOfVersion(
  context: ActorContext,
  project: ProjectRow,
  template: TemplateRow,
  { version }: TemplateVersionRow,
): Promise<VersionStanding> {
  const deciding = await decidingSuites(context, [template.id]);
  if (deciding.length === 0)
    return {
      suites: [],
      blockers: [`${template.id} has no suite with thresholds. Create one with promote_if, and run it.`],
    };
  const suites = await Promise.all(
    deciding.map(async (suite) => {
      const run = await latestRun(context, suite.id, eq(runs.series, seriesOf(template.id, version)));
      return { suite, run, blocker: run ? await faultOf(context, project, suite, run) : neverRan(suite, version) };
    }),
  );
  const faults = suites.flatMap(({ blocker }) => blocker ?? []);
  if (faults.length > 0) return { suites, blockers: faults };

  const passes = new Passes(suites);
  const passed = passes.clearance(project.routing_policy_id);
  const listed = [...new Set(deciding.flatMap(({ models }) => models))];
  const routing = await loadRouting(context, template, listed);
  const served = servedUnder(passed, routing);
  const today = servedToday(template, routing, listed);
  const lost = (list: keyof Served) => today[list].filter((name) => !served[list].includes(name));
  const dropped = { models: lost("models"), auto_route: served.models.includes(AUTO) ? lost("auto_route") : [] };
  // Publishing must not stop calls that work today, unless a suite was changed to say so.
  const gaps = passed.pins.length === 0 ? listed : dropped.models.filter((name) => listed.includes(name));
  const policyId = project.routing_policy_id ?? passed.auto?.policy_id;
  const blockers = gaps.map((name) => (name === AUTO ? passes.whyNotAuto(policyId) : passes.whyNot(name)));
  return { suites, blockers: [...new Set(blockers)], passed, served, dropped };
}

/** Any model serves a version from before the rules, so the suites' models stand for those that callers name. */
function servedToday({ clearance, published_version }: TemplateRow, routing: Routing, listed: string[]): Served {
  if (clearance) return servedUnder(clearance, routing);
  if (published_version === null || !routing.project.evals_required) return { models: [], auto_route: [] };
  return {
    models: listed.filter((name) => routeUnder(routing, name).length > 0),
    auto_route: routeUnder(routing, AUTO).map(({ name }) => name),
  };
}

export async function readinessOf(context: ActorContext, id: string, which: number | "latest"): Promise<Readiness> {
  const { template, version } = await loadTemplateVersion(context, id, which);
  const project = await loadProject(context, template.project_id);
  const { blockers, suites, served } = await standingOfVersion(context, project, template, version);
  return {
    object: "assay.template.readiness",
    template_id: id,
    version: version.version,
    evals_required: project.evals_required,
    dual_control: project.dual_control,
    ready: blockers.length === 0,
    blockers,
    suites: suites.map(presentStanding),
    serves: served?.models ?? [],
  };
}

function neverRan({ id }: SuiteRow, version: number): string {
  return `Suite ${id} has no run of version ${version}. Run it with template_version ${version}.`;
}

/** Why the run is not a pass of the test that the suite is today, or would be on `pins`. Null if it is. */
export async function faultOf(
  context: ActorContext,
  project: ProjectRow,
  suite: SuiteRow,
  run: RunRow,
  pins?: ReadonlyMap<string, ModelPin>,
): Promise<string | null> {
  const latest = `The latest run of suite ${suite.id} for this ${pins ? "change" : "version"}, ${run.id},`;
  if (run.status === "RUNNING") return `${latest} is still running. Wait for it.`;
  if (run.deleted !== null) return `${latest} was deleted. Run the suite again.`;
  const { spec, tally, spotChecks = [] } = stateOf(run);
  if (!tally) return `${latest} ${run.status === "ERROR" ? "failed" : "was cancelled"}. Run the suite again.`;

  const setup = await resolveSuite(context, project, suite, { pins }).catch((error: unknown) => {
    if (error instanceof ApiError && error.status < 500) return error;
    throw error;
  });
  if (setup instanceof ApiError) return `Suite ${suite.id} can no longer run as it is. ${setup.message}`;
  const storedDigest = (await findRow(context, datasets, suite.dataset_id))?.digest;
  const drift = driftOf(spec, { ...setup, suite, storedDigest, spotChecks });
  if (drift.length > 0) return `${latest} does not count: ${drift.join("; ")}. Run the whole suite again.`;

  const open = spotChecks.find((summary) => summary.open);
  if (open) return `${latest} awaits the labels of spot check ${open.ids.at(-1)}. Label its items.`;
  const { passed, checks } = rulingOn(spec, tally, spotChecks);
  if (passed) {
    const lacking = await lackedSpotCheck(context, project, spec, spotChecks);
    return lacking && `${latest} needs a spot check of ${lacking}. ${howToSpotCheck(spec)}`;
  }
  const missed = checks.filter(({ pass }) => !pass).map(({ model, metric }) => `${metric} on ${model}`);
  return `${latest} did not pass its thresholds for ${missed.join(", ")}. Its report says why.`;
}

/** The need may have arisen since the run started, so that its own gate does not show it. */
async function lackedSpotCheck(context: ActorContext, project: ProjectRow, spec: RunSpec, spotChecks: SpotSummary[]) {
  const unchecked = judgedScorers(spec.scorers).filter(
    ({ name }) => named(spec.promote_if, name) && !spotChecks.some(({ score }) => score === name),
  );
  for (const scorer of unchecked) {
    if (project.spot_check_required) return `${scorer.name}, because the project has spot_check_required`;
    if ((await countUnmet(context, spec, [scorer], spec.suite?.id)) > 0)
      return `${scorer.name}, because that of another try has not passed`;
  }
  return null;
}

/** Everything that a run of the suite would depend on if it started now. */
interface Today extends Setup {
  suite: SuiteRow;
  /** Of the dataset that now has the suite's `dataset_id`. Erasing the cases leaves their results valid. */
  storedDigest: string | undefined;
  spotChecks: SpotSummary[];
}

const differ = (then: unknown, now: unknown) => canonicalJson(then) !== canonicalJson(now);
const metricsOf = (scorers: Scorer[]) => scorers.flatMap(({ name, metric }) => (metric ? name : [])).sort();

/** A clause for each way in which the run is not the test that the suite is today. */
function driftOf(run: RunSpec, today: Today): string[] {
  const { suite, storedDigest = suite.dataset_digest } = today;
  const settings: [string, unknown, unknown][] = [
    ["the thresholds have changed", run.promote_if, suite.promote_if],
    ["the dataset has changed", [run.dataset_digest, run.dataset_digest], [suite.dataset_digest, storedDigest]],
    ["the metrics have changed", metricsOf(run.scorers), metricsOf(today.scorers)],
    ["the assertions have changed", findScorer(run.scorers, "assertions")?.assertions ?? [], suite.assertions],
    ["max_output_tokens has changed", run.max_output_tokens, suite.max_output_tokens],
    ["the project's redact_pii has changed", run.redact_pii, today.project.redact_pii],
    ["the project's pii_terms have changed", run.pii_terms_revision, today.project.pii_terms_revision],
  ];
  return [
    ...settings.flatMap(([clause, then, now]) => (differ(then, now) ? clause : [])),
    ...today.scorers.flatMap((scorer) => judgeDrift(run, scorer, today.spotChecks) ?? []),
    ...routeDrift(run, today),
    ...new Set(pinDrift(run, today)),
  ];
}

function judgeDrift(run: RunSpec, scorer: Scorer, spotChecks: SpotSummary[]): string | undefined {
  const earlier = run.scorers.find(({ name }) => name === scorer.name);
  if (scorer.kind !== "judge" || earlier?.kind !== "judge") return undefined;
  const { name, model, criterion: now } = scorer;
  const then = earlier.criterion;
  if (then?.id !== now?.id) return `${name} is now judged by ${now ? `criterion ${now.id}` : "no criterion"}`;
  if (earlier.model !== model) return `the judge of ${name} is now ${model}`;
  if (!then || !now) return undefined;
  if (then.judge_prompt !== now.judge_prompt) return `the prompt of criterion ${now.id} has changed`;
  // A spot check does not rest on the calibration, and may be what the new one was made from.
  if (spotChecks.some(({ score }) => score === name)) return undefined;
  if (differ(then.calibration, now.calibration)) return `the calibration of criterion ${now.id} has changed`;
  return then.trust === now.trust ? undefined : `criterion ${now.id} is now ${now.trust}`;
}

function routeDrift(run: RunSpec, { arms, routing_policy_id }: Today): string[] {
  return arms.flatMap((arm) => {
    const [label, route] = [arm.label, routeOf(arm)];
    const earlier = run.arms.find((each) => each.label === label);
    if (!earlier) return `it left out model ${label}`;
    if (differ(routeOf(earlier), route))
      return `${label} now routes to ${route.join(", ")}, not ${routeOf(earlier).join(", ")}`;
    const hasNewPolicy = label === AUTO && run.routing_policy_id !== routing_policy_id;
    return hasNewPolicy ? `${label} now follows routing policy ${routing_policy_id}` : [];
  });
}

function pinDrift(run: RunSpec, { model_pins }: Today): string[] {
  return model_pins.flatMap((pin) => {
    const earlier = run.model_pins.find(({ name }) => name === pin.name);
    return earlier && differ(pinIdentity(earlier), pinIdentity(pin)) ? `model ${pin.name} has been re-pinned` : [];
  });
}
