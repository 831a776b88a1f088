// Remembers how recent runs of each plan fared, so that running one again until it passes gains nothing.
// A spot check that has not passed is remembered under what it was of, which outlasts most changes to the plan.

import { and, countDistinct, eq, gte, isNull, lt, min, or } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { decidedArms, missedOnScored, ownGate } from "../core/gate/decide.ts";
import { RETRY_WINDOW_DAYS } from "../core/limits.ts";
import type { Tally } from "../core/results/tally.ts";
import { named, type RunSpec, type Share } from "../core/run/spec.ts";
import { criterionOf, type Scorer } from "../core/scorers/scorers.ts";
import type { SpotSummary } from "../core/spot/sample.ts";
import { fromNow, now } from "../platform/ids.ts";
import { inList, insertRows } from "../platform/rows.ts";
import { type RunRow, tries, unmetSubjects } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { stateOf } from "./run-row.ts";

const windowStart = () => fromNow(-RETRY_WINDOW_DAYS * 86_400_000);

/** What a finished run leaves for later tries. It is written with the run's results. */
export function tryWrites(
  tenant: Tenant,
  spec: RunSpec,
  tally: Tally,
  finished_at: string,
  spotChecks: SpotSummary[],
): BatchItem<"sqlite">[] {
  const { db, workspaceId } = tenant;
  const ofSubjects = subjectWrites(tenant, spec, tally, spotChecks);
  if (spec.plan_digest === null) return ofSubjects;
  const row = { workspace_id: workspaceId, plan_digest: spec.plan_digest, finished_at };
  return [
    ...ofSubjects,
    db.insert(tries).values({ ...row, missed: hasMissed(spec, tally, spotChecks), shares: sharesOf(spec, tally) }),
    db.delete(tries).where(lt(tries.finished_at, windowStart())),
  ];
}

/** The same, when the run's spot checks have changed. */
export function tryUpdates(tenant: Tenant, row: RunRow): BatchItem<"sqlite">[] {
  const { spec, tally, spotChecks = [] } = stateOf(row);
  if (!tally) return [];
  const ofSubjects = subjectWrites(tenant, spec, tally, spotChecks);
  if (spec.plan_digest === null) return ofSubjects;
  const thisTry = and(
    eq(tries.workspace_id, tenant.workspaceId),
    eq(tries.plan_digest, spec.plan_digest),
    eq(tries.finished_at, row.finished_at ?? ""),
  );
  return [
    ...ofSubjects,
    tenant.db
      .update(tries)
      .set({ missed: hasMissed(spec, tally, spotChecks) })
      .where(thisTry),
  ];
}

function hasMissed(spec: RunSpec, tally: Tally, spotChecks: SpotSummary[]): boolean {
  const checked = spotChecks.map(({ score }) => score);
  return (
    checked.some((score) => unmetArms(spec, tally, spotChecks, score).length > 0) ||
    missedOnScored(spec, tally, checked)
  );
}

/**
 * The arms that a score's spot check has not passed. One that is left open passes none, or a labeller who saw bad
 * answers could walk away from it. Nor does one with no threshold, which may have failed any that a request gave.
 */
function unmetArms(spec: RunSpec, tally: Tally, spotChecks: SpotSummary[], score: string): number[] {
  const checks = ownGate(spec, tally, spotChecks)?.checks.filter((check) => check.score === score) ?? [];
  return spec.arms.flatMap(({ label }, arm) =>
    checks.length === 0 || checks.some(({ model, decision }) => model === label && decision !== "pass") ? arm : [],
  );
}

function digestsOf({ subjects }: RunSpec, score: string, arms: number[]): string[] {
  const subject = subjects?.find((each) => each.score === score);
  return arms.flatMap((arm) => subject?.arms[arm] ?? []);
}

function subjectWrites(tenant: Tenant, spec: RunSpec, tally: Tally, spotChecks: SpotSummary[]): BatchItem<"sqlite">[] {
  if (spotChecks.length === 0) return [];
  const digests = spotChecks.flatMap(({ score }) => digestsOf(spec, score, unmetArms(spec, tally, spotChecks, score)));
  const run = {
    workspace_id: tenant.workspaceId,
    run_id: spec.id,
    suite_id: spec.suite?.id ?? null,
    changed_at: now(),
  };
  const rows = [...new Set(digests)].map((digest) => ({ ...run, digest }));
  return [
    tenant.db.delete(unmetSubjects).where(eq(unmetSubjects.run_id, spec.id)),
    tenant.db
      .delete(unmetSubjects)
      .where(and(isNull(unmetSubjects.suite_id), lt(unmetSubjects.changed_at, windowStart()))),
    ...(rows.length > 0 ? [insertRows(tenant, unmetSubjects, rows)] : []),
  ];
}

/**
 * How many runs have a recent spot check, of an arm that this run decides, which has not passed. Those of the suite
 * `suiteId` count at any age.
 */
export async function countUnmet({ db, workspaceId }: Tenant, spec: RunSpec, scorers: Scorer[], suiteId?: string) {
  const digests = scorers.flatMap(({ name }) => digestsOf(spec, name, decidedArms(spec)));
  if (digests.length === 0) return 0;
  const { workspace_id, run_id, suite_id, digest, changed_at } = unmetSubjects;
  const counts = or(gte(changed_at, windowStart()), suiteId === undefined ? undefined : eq(suite_id, suiteId));
  const [found] = await db
    .select({ runs: countDistinct(run_id) })
    .from(unmetSubjects)
    .where(and(eq(workspace_id, workspaceId), inList(digest, digests), counts));
  return found?.runs ?? 0;
}

/** A retry's reused answers were counted with the try that made them. */
function sharesOf(spec: RunSpec, tally: Tally): Share[] {
  const sets = [
    { samples: tally, slice: null },
    ...tally.slices.map((samples) => ({ samples, slice: { key: samples.key, value: samples.value } })),
  ];
  return sets.flatMap(({ samples, slice }) =>
    samples.per_model.flatMap(({ scores, reused }, arm) =>
      spec.scorers.flatMap((scorer, position) => {
        const { wins: passed = 0, n: scored = 0 } = scores[position]?.scored ?? {};
        const isTested = slice === null || named(spec.gate?.scores, scorer.name)?.each_slice;
        const isCounted = spec.retry !== null && reused?.answers;
        return isTested && !isCounted && scored > 0 && !criterionOf(scorer)
          ? { arm, score: scorer.name, slice, passed, scored }
          : [];
      }),
    ),
  );
}

/** What makes this run a retry: a miss of its plan, or a spot check of its candidate. Null if nothing does. */
export async function earlierTries(tenant: Tenant, spec: RunSpec): Promise<RunSpec["retry"]> {
  const [ofPlan, unmet] = await Promise.all([
    spec.plan_digest === null ? null : triesOfPlan(tenant, spec.plan_digest),
    countUnmet(tenant, spec, spec.scorers),
  ]);
  if (unmet === 0) return ofPlan;
  return { tries: Math.max(ofPlan?.tries ?? 0, unmet), shares: ofPlan?.shares ?? [], spot_check: true };
}

/** The recent runs of this plan, from the first that missed its gate. Null if none did. */
async function triesOfPlan({ db, workspaceId }: Tenant, planDigest: string): Promise<RunSpec["retry"]> {
  const ofPlan = and(eq(tries.workspace_id, workspaceId), eq(tries.plan_digest, planDigest));
  const firstMiss = db
    .select({ seq: min(tries.seq) })
    .from(tries)
    .where(and(ofPlan, eq(tries.missed, true), gte(tries.finished_at, windowStart())));
  const found = await db
    .select({ shares: tries.shares })
    .from(tries)
    .where(and(ofPlan, gte(tries.seq, firstMiss)));
  if (found.length === 0) return null;

  const totals = new Map<string, Share>();
  for (const share of found.flatMap(({ shares }) => shares)) {
    const key = JSON.stringify([share.arm, share.score, share.slice]);
    const { passed = 0, scored = 0 } = totals.get(key) ?? {};
    totals.set(key, { ...share, passed: passed + share.passed, scored: scored + share.scored });
  }
  return { tries: found.length, shares: [...totals.values()] };
}
