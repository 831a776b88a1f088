// Remembers how recent runs of each plan fared, so that running one again until it passes gains nothing.

import { and, eq, gte, lt, min } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { missedOnScored, ownGate } from "../core/gate/decide.ts";
import { RETRY_WINDOW_DAYS } from "../core/limits.ts";
import type { Tally } from "../core/results/tally.ts";
import { named, type RunSpec, type Share } from "../core/run/spec.ts";
import { criterionOf } from "../core/scorers/scorers.ts";
import type { SpotSummary } from "../core/spot/sample.ts";
import { fromNow } from "../platform/ids.ts";
import { type RunRow, tries } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { stateOf } from "./run-row.ts";

const windowStart = () => fromNow(-RETRY_WINDOW_DAYS * 86_400_000);

/** What a finished run leaves for later tries. It is written with the run's results. */
export function tryWrites(
  { db, workspaceId }: Tenant,
  spec: RunSpec,
  tally: Tally,
  finished_at: string,
  spotChecks: SpotSummary[],
): BatchItem<"sqlite">[] {
  if (spec.plan_digest === null) return [];
  const row = { workspace_id: workspaceId, plan_digest: spec.plan_digest, finished_at };
  return [
    db.insert(tries).values({ ...row, ...missesOf(spec, tally, spotChecks), shares: sharesOf(spec, tally) }),
    db.delete(tries).where(lt(tries.finished_at, windowStart())),
  ];
}

/** The same, when the run's spot checks have changed. */
export function tryUpdates({ db, workspaceId }: Tenant, row: RunRow): BatchItem<"sqlite">[] {
  const { spec, tally, spotChecks = [] } = stateOf(row);
  if (spec.plan_digest === null || !tally) return [];
  const thisTry = and(
    eq(tries.workspace_id, workspaceId),
    eq(tries.plan_digest, spec.plan_digest),
    eq(tries.finished_at, row.finished_at ?? ""),
  );
  return [
    db
      .update(tries)
      .set(missesOf(spec, tally, spotChecks))
      .where(thisTry),
  ];
}

/** A spot check that is left open is a miss too. Otherwise a labeller who saw bad answers could walk away from it. */
function missesOf(spec: RunSpec, tally: Tally, spotChecks: SpotSummary[]) {
  const checked: (string | null)[] = spotChecks.map(({ score }) => score);
  const { checks = [] } = (checked.length > 0 && ownGate(spec, tally, spotChecks)) || {};
  const spot_check_unmet = checks.some(({ score, decision }) => decision !== "pass" && checked.includes(score));
  return { spot_check_unmet, missed: spot_check_unmet || missedOnScored(spec, tally, checked) };
}

function sharesOf(spec: RunSpec, tally: Tally): Share[] {
  const sets = [
    { samples: tally, slice: null },
    ...tally.slices.map((samples) => ({ samples, slice: { key: samples.key, value: samples.value } })),
  ];
  return sets.flatMap(({ samples, slice }) =>
    samples.per_model.flatMap(({ scores }, arm) =>
      spec.scorers.flatMap((scorer, position) => {
        const { wins: passed = 0, n: scored = 0 } = scores[position]?.scored ?? {};
        const isTested = slice === null || named(spec.gate?.scores, scorer.name)?.each_slice;
        return isTested && scored > 0 && !criterionOf(scorer) ? { arm, score: scorer.name, slice, passed, scored } : [];
      }),
    ),
  );
}

/** The recent runs of this plan, from the first that missed its gate. Null if none did. */
export async function earlierTries({ db, workspaceId }: Tenant, planDigest: string): Promise<RunSpec["retry"]> {
  const ofPlan = and(eq(tries.workspace_id, workspaceId), eq(tries.plan_digest, planDigest));
  const firstMiss = db
    .select({ seq: min(tries.seq) })
    .from(tries)
    .where(and(ofPlan, eq(tries.missed, true), gte(tries.finished_at, windowStart())));
  const found = await db
    .select({ shares: tries.shares, isUnmet: tries.spot_check_unmet })
    .from(tries)
    .where(and(ofPlan, gte(tries.seq, firstMiss)));
  if (found.length === 0) return null;

  const totals = new Map<string, Share>();
  for (const share of found.flatMap(({ shares }) => shares)) {
    const key = JSON.stringify([share.arm, share.score, share.slice]);
    const { passed = 0, scored = 0 } = totals.get(key) ?? {};
    totals.set(key, { ...share, passed: passed + share.passed, scored: scored + share.scored });
  }
  const hasUnmet = found.some(({ isUnmet }) => isUnmet);
  return { tries: found.length, shares: [...totals.values()], ...(hasUnmet && { spot_check: true as const }) };
}
