import { and, eq, inArray, max, sql } from "drizzle-orm";
import { digestOf } from "../core/digest.ts";
import type { CriterionSnapshot } from "../core/run/criterion.ts";
import { type ModelPin, pinIdentity } from "../core/run/model-pin.ts";
import type { Certificate, Criterion } from "../core/schemas/criteria.ts";
import { calibrationOf, trustOf } from "../core/stats/calibration.ts";
import { requireIntact } from "../engine/run-row.ts";
import { findPins } from "../gateway/routing.ts";
import { now } from "../platform/ids.ts";
import { inList, loader } from "../platform/rows.ts";
import { type CriterionRow, criteria, type RunRow, runs } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";

// A criterion stores no calibration. Each calibration is a run, filed under a fingerprint of the judge that it
// measured, so a change to the judge voids it without any write that could be missed.

export const loadCriterion = loader(criteria, "criterion");

export interface Standing {
  row: CriterionRow;
  snapshot: CriterionSnapshot;
  /** The latest calibration of today's judge, and the latest one that finished. */
  latest: RunRow | undefined;
  measured: RunRow | undefined;
}

export function fingerprintOf({ id, revision, judge_prompt, population }: CriterionRow, judge: ModelPin): string {
  return digestOf([id, revision, judge_prompt, population, pinIdentity(judge)]);
}

/** Where each criterion stands, in two queries however many there are. */
export async function standingsOf(
  tenant: Tenant,
  rows: CriterionRow[],
  judges?: Map<string, ModelPin>,
): Promise<Standing[]> {
  const pins = judges ?? (await findPins(tenant, [...new Set(rows.map(({ judge_model }) => judge_model))]));
  const fingerprints = rows.map((row) => {
    const pin = pins.get(row.judge_model);
    return pin ? fingerprintOf(row, pin) : "";
  });
  const newest = tenant.db
    .select({ seq: max(runs.seq) })
    .from(runs)
    .where(
      and(
        eq(runs.workspace_id, tenant.workspaceId),
        inList(
          runs.criterion_id,
          rows.map(({ id }) => id),
        ),
        eq(runs.purpose, "calibration"),
        inList(
          runs.series,
          fingerprints.map((fingerprint) => JSON.stringify([fingerprint])),
        ),
      ),
    )
    .groupBy(runs.criterion_id, sql`${runs.status} = 'DONE'`);
  const found = await tenant.db.select().from(runs).where(inArray(runs.seq, newest)).orderBy(runs.seq);
  const byFingerprint = Map.groupBy(found, (run) => requireIntact(tenant, run).series[0]);
  return rows.map((row, position) => {
    const calibrations = byFingerprint.get(fingerprints[position]) ?? [];
    const measured = calibrations.find(({ status }) => status === "DONE");
    return { row, snapshot: snapshot(row, measured), latest: calibrations.at(-1), measured };
  });
}

export async function standingOf(tenant: Tenant, row: CriterionRow, judge?: ModelPin): Promise<Standing> {
  const [standing] = await standingsOf(tenant, [row], judge && new Map([[judge.name, judge]]));
  return standing as Standing;
}

function snapshot(
  { id, name, judge_prompt, judge_model, population }: CriterionRow,
  measured: RunRow | undefined,
): CriterionSnapshot {
  const confusion = measured?.results?.confusion;
  const calibration = confusion
    ? calibrationOf(confusion, measured.frozen.created_at, measured.frozen.sample_tags)
    : null;
  return { id, name, judge_prompt, judge_model, population, trust: trustOf(calibration, now()), calibration };
}

export function presentCriterion({ row, snapshot, latest }: Standing): Criterion {
  return {
    ...snapshot,
    object: "assay.criterion",
    created_at: row.created_at,
    project_id: row.project_id,
    calibrating: latest?.status === "RUNNING",
    calibration_run_id: latest?.id ?? null,
    calibration_error: latest?.error ?? null,
  };
}

export async function certificateOf(tenant: Tenant, row: CriterionRow): Promise<Certificate> {
  const { id, trust, judge_model, population, calibration } = (await standingOf(tenant, row)).snapshot;
  return { criterion_id: id, issued_at: now(), trust, judge_model, population, calibration };
}
