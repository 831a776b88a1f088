// Whether a staged pin or a routing policy has passed for every published template that it would serve.

import { isDeepStrictEqual } from "node:util";
import { and } from "drizzle-orm";
import type { Mutation } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { MAX_PROMOTION_CHECKS } from "../core/limits.ts";
import type { ApprovalRequest, Promotion } from "../core/report/approval.ts";
import type { Report } from "../core/report/report.ts";
import { testedModels } from "../core/results/tested-models.ts";
import { AUTO, type ModelPin } from "../core/run/model-pin.ts";
import { routeOf } from "../core/run/spec.ts";
import { RUBRIC_PREFIX } from "../core/schemas/runs.ts";
import type { Clearance, ClearedPin } from "../core/schemas/serving.ts";
import { specOf, stateOf } from "../engine/run-row.ts";
import { pinDigest } from "../gateway/pins.ts";
import { findPins } from "../gateway/routing.ts";
import { servedUnder } from "../gateway/serving.ts";
import type { SuiteRow } from "../platform/schema/publishing.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import type { ActorContext } from "../platform/tenant.ts";
import {
  type Affected,
  affectedBy,
  type Change,
  carriedOver,
  clearanceWrite,
  mayBeAffected,
  overridesBesides,
} from "./changes.ts";
import { isAmong, Passes } from "./clearance.ts";
import { guardEvals } from "./guards.ts";
import { citing, type Proposal } from "./proposal.ts";
import { faultOf, type Standing } from "./readiness.ts";
import { loadReport } from "./reports.ts";
import type { Stakeholder } from "./review-warnings.ts";
import { decidingSuites } from "./suites.ts";

type Distributed<T> = T extends unknown ? Omit<T, "affected"> : never;

/** A staged pin or a policy, as it was read. */
export interface Candidate {
  change: Change;
  promotion: Distributed<Promotion>;
  author: Stakeholder;
  /** Makes the change, if the candidate is still as it was read. */
  mutation: Required<Pick<Mutation, "event" | "guard" | "writes">>;
  /** The run of a suite on this change that started last. */
  latestRun(suite: SuiteRow, version: number): Promise<RunRow | undefined>;
  /** What to send to start such a run. */
  runBody: object;
}

/** An affected template, with the suites that must run on the change. */
interface Case extends Affected {
  /** What its clearance would be. */
  next: Clearance;
  suites: SuiteRow[];
  bearing: SuiteRow[];
  /** The models that must pass, and whether `auto` must. */
  needed: string[];
  needsAuto: boolean;
}

function caseOf(affected: Affected, change: Change, deciding: SuiteRow[]): Case {
  const { id, clearance } = affected.template;
  const next = carriedOver(affected, change);
  const order = next.auto?.order ?? [];
  const isRerouted = !isDeepStrictEqual(next.auto, clearance.auto);
  const hasPassed = (name: string) => next.pins.some((pin) => pin.name === name && !pin.waived);
  const changed = change.kind === "model" ? next.pins.flatMap(({ name }) => (name === change.name ? name : [])) : [];
  // The first model is the one that answers. The others only need to pass to serve as fallbacks.
  const needed = [...new Set([...changed, ...(isRerouted ? order.slice(0, 1) : [])])].filter(
    (name) => !hasPassed(name),
  );
  const needsAuto = next.auto !== null && (isRerouted || (change.kind === "model" && order.includes(change.name)));
  const suites = deciding.filter(({ template_id }) => template_id === id);
  const bears = (model: string) => (model === AUTO ? needsAuto : needed.includes(model));
  return { ...affected, next, suites, bearing: suites.filter(({ models }) => models.some(bears)), needed, needsAuto };
}

/** Whether the run passed the suite as it would be after the change. */
function faultOn(context: ActorContext, { change }: Candidate, { after }: Case, suite: SuiteRow, run: RunRow) {
  const { scorers, model_pins, suite: of } = specOf(run);
  const pins = new Map(after.pins);
  if (change.kind === "routing_policy") {
    return faultOf(context, after.project, { ...suite, routing_policy_id: change.policy?.id ?? null }, run, pins);
  }
  // Another staged pin in the same run alters only its own answers, unless it judged.
  const isAside = (name: string) =>
    name !== change.name && !scorers.some((each) => "model" in each && each.model === name);
  for (const pin of model_pins) if (of?.staged?.includes(pin.name) && isAside(pin.name)) pins.set(pin.name, pin);
  return faultOf(context, after.project, suite, run, pins);
}

async function standingsOf(context: ActorContext, candidate: Candidate, each: Case): Promise<Standing[]> {
  const { id, published_version } = each.template;
  function neverRan(suite: SuiteRow): string {
    const followsOther =
      candidate.change.kind === "model" && ![null, each.after.policy?.id].includes(suite.routing_policy_id);
    const remedy = followsOther ? "Set its routing_policy_id to null, since that is not the project's, and run" : "Run";
    return `Suite ${suite.id} has not run version ${published_version} of ${id} on this change. ${remedy} it with ${JSON.stringify(candidate.runBody)}.`;
  }
  return Promise.all(
    each.bearing.map(async (suite) => {
      const run = await candidate.latestRun(suite, published_version);
      return { suite, run, blocker: run ? await faultOn(context, candidate, each, suite, run) : neverRan(suite) };
    }),
  );
}

/** The template's clearance after the promotion, or what the passing runs leave unproved. */
function outcomeOf(each: Case, change: Change, standings: Standing[]): { clearance: Clearance; gaps: string[] } {
  const { template, before, after, next, needed } = each;
  const passes = new Passes(
    each.suites.map((suite) => ({ suite, run: standings.find((one) => one.suite === suite)?.run })),
  );
  const { pins: passed, autos } = passes;
  const clearedAs = (name: string) => ({ name, digest: pinDigest(after.pins.get(name) as ModelPin) });
  const hasPassed = (name: string) => isAmong(passed, clearedAs(name));
  const proved = [...new Set([...next.models, ...(next.auto?.order ?? [])])].filter(hasPassed);
  // A pin that an override of something else let serve stays under that override.
  const stays = ({ name, waived }: ClearedPin) => !waived || change.kind === "model" || next.models.includes(name);
  const pins = [...proved.map(clearedAs), ...next.pins.filter((pin) => stays(pin) && !proved.includes(pin.name))];
  const clearance = { ...next, pins, overrides: overridesBesides(next, change) };
  if (each.suites.length === 0)
    return { clearance, gaps: [`${template.id} has no suite with thresholds. Create one, and run it.`] };

  const gaps = needed.filter((name) => !hasPassed(name)).map((name) => passes.whyNot(name));
  if (next.auto && each.needsAuto && !autos.some((auto) => isDeepStrictEqual(auto, next.auto))) {
    const { policy_id, order } = next.auto;
    gaps.push(
      `No suite of ${template.id} has passed with auto under ${policy_id} in the order ${order.join(", ")}. Check the suites' models and routing_policy_id, and discard other staged prices.`,
    );
  }
  const serving = servedUnder(clearance, after).models;
  const lost = servedUnder(template.clearance, before).models.filter((name) => !serving.includes(name));
  if (gaps.length === 0 && lost.length > 0)
    gaps.push(
      `${lost.join(" and ")} could no longer serve ${template.id}, whose project calls only models in ${after.project.region}.`,
    );
  return { clearance, gaps };
}

function tooMany(cases: Case[]): string | null {
  const metrics = cases.flatMap(({ bearing }) => bearing).map((suite) => suite.metrics);
  const checks = metrics.length + metrics.flat().filter((name) => name.startsWith(RUBRIC_PREFIX)).length;
  if (checks <= MAX_PROMOTION_CHECKS) return null;
  return `It affects ${checks} suites and judged metrics, and one promotion checks at most ${MAX_PROMOTION_CHECKS}. Pin the model under a new name, and publish the templates with that one by one.`;
}

/** Looks at the projects that have `evals_required`, and at those in `alsoIn`. */
export async function standingOfChange(context: ActorContext, candidate: Candidate, alsoIn: string[] = []) {
  const { change } = candidate;
  const affected = await affectedBy(context, change, alsoIn);
  const dualControl = affected.some(({ before }) => before.project.dual_control);
  const deciding = await decidingSuites(
    context,
    affected.map(({ template }) => template.id),
  );
  // The suites may name models that serve nothing. Reading them once keeps each suite's check to a few queries.
  const named = await findPins(context, [...new Set(deciding.flatMap(({ models }) => models))]);
  const cases = affected.map((each) =>
    caseOf({ ...each, after: { ...each.after, pins: new Map([...named, ...each.after.pins]) } }, change, deciding),
  );
  const excess = tooMany(cases);
  if (excess) return { cases, dualControl, suites: [], outcomes: [], blockers: [excess] };

  const standings = await Promise.all(cases.map((each) => standingsOf(context, candidate, each)));
  const suites = standings.flat();
  const faults = suites.flatMap(({ blocker }) => blocker ?? []);
  const outcomes =
    faults.length > 0 ? [] : cases.map((each, at) => ({ ...each, ...outcomeOf(each, change, standings[at] ?? []) }));
  return { cases, dualControl, suites, outcomes, blockers: [...faults, ...outcomes.flatMap(({ gaps }) => gaps)] };
}

/** A request that is `waiting` keeps the controls of the projects that it affected. */
export async function proposeChange(
  context: ActorContext,
  candidate: Candidate,
  reportId: string | undefined,
  waiting?: ApprovalRequest,
): Promise<Proposal> {
  const { change, author, mutation } = candidate;
  const guard = and(await guardEvals(context, mayBeAffected(context, change)), mutation.guard);
  const report = reportId ? await loadReport(context, reportId, "report_id") : null;
  const asked = waiting?.promotion;
  const standing = await standingOfChange(
    context,
    candidate,
    asked?.affected.map(({ project_id }) => project_id),
  );
  const { cases, suites, outcomes, dualControl } = standing;

  const own = cases.find(({ template }) => template.id === report?.template_id);
  const stillCounts = async ({ suite }: Standing, run: RunRow) =>
    own?.template.published_version === report?.template_version &&
    (await faultOn(context, candidate, own as Case, suite, run)) === null;
  const isFree = cases.length === 0 && !waiting;
  const { checked, fault } = isFree
    ? { checked: [], fault: null }
    : await citing(context, report, suites, waiting && stillCounts);
  const affected = cases.map(({ template: { id, project_id, published_version } }) => ({
    project_id,
    template_id: id,
    template_version: published_version,
  }));
  const promotion = { ...candidate.promotion, affected };
  const serves = outcomes.map(({ template, clearance, after }) => ({
    template_id: template.id,
    ...servedUnder(clearance, after),
  }));
  const cited = own && (await loadTemplateVersion(context, own.template.id, own.template.published_version));
  const cleared = outcomes.map(({ template, clearance }) => ({ seq: template.seq, clearance }));
  return {
    event: mutation.event,
    refusal: `${promotion.subject} cannot be promoted under evals_required.`,
    blockers: [
      standing.blockers,
      fault ?? (report && !isFree ? offTopic(report, checked, promotion, cases) : []),
    ].flat(),
    surprise: asked ? surpriseOf(asked, promotion) : null,
    ...{ suites, checked, serves, dualControl, guard },
    live_state: digestOf([promotion.from, affected, serves]),
    writes: [...mutation.writes, clearanceWrite(context, cleared)],
    basis: cited ? { ...cited, report, author, promotion, evalsRequired: true, warnings: [] } : null,
  };
}

/** The report becomes the evidence, so it must show the change itself. A suite may bear on it in other ways. */
function offTopic({ id, run_id }: Report, checked: RunRow[], { kind, subject }: Promotion, cases: Case[]): string[] {
  const { spec, tally } = stateOf(checked.find((run) => run.id === run_id) as RunRow);
  const wanted = kind === "model" ? subject : AUTO;
  // A new price may only reorder a route. A new model must have answered, which one of auto's fallbacks has not.
  const isShown = cases.some(({ needed }) => needed.includes(wanted))
    ? testedModels(spec, tally).some(({ name }) => name === wanted)
    : spec.arms.some((arm) => arm.label === wanted || routeOf(arm).includes(wanted));
  return isShown ? [] : [`Report ${id} is of a run that did not test ${wanted}. Give the report of one that did.`];
}

function surpriseOf(asked: Promotion, today: Promotion): string | null {
  if (asked.kind === "model" && today.kind === "model") {
    if (asked.staged_id !== today.staged_id)
      return `Something else has been staged for ${asked.subject} since this was requested.`;
    return pinDigest(asked.from) === pinDigest(today.from)
      ? null
      : `${asked.subject} has been re-pinned since this was requested.`;
  }
  return isDeepStrictEqual(asked.from, today.from)
    ? null
    : "The project has changed its routing policy since this was requested.";
}
