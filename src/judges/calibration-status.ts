import { and, eq, inArray, max, sql } from "drizzle-orm";
import { digestOf } from "../core/digest.ts";
import type { Calibration, CriterionSnapshot } from "../core/run/criterion.ts";
import { type ModelPin, pinIdentity } from "../core/run/model-pin.ts";
import type { RunSpec } from "../core/run/spec.ts";
import type { Certificate } from "../core/schemas/criteria.ts";
import { calibrationOf, trustOf } from "../core/stats/calibration.ts";
import { isIntact, specOf, stateOf, tamperedRun } from "../engine/run-row.ts";
import { findPins } from "../gateway/routing.ts";
import { now } from "../platform/ids.ts";
import { inList, knownRows, loader } from "../platform/rows.ts";
import { type CriterionRow, criteria, type RunRow, runs } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { projects } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";

// A criterion stores no calibration. Each calibration is a run, filed under a fingerprint of the judge that it
// measured, so a change to the judge voids it without any write that could be missed.

export const loadCriterion = loader(criteria, "criterion");

export interface CalibrationStatus {
  row: CriterionRow;
  snapshot: CriterionSnapshot;
  /** The latest calibration of today's judge, and the latest one that finished. */
  latest: RunRow | undefined;
  measured: RunRow | undefined;
  /** One of those two, if its seal is broken. */
  edited: RunRow | undefined;
}

export function fingerprintOf({ id, revision, judge_prompt, population }: CriterionRow, judge: ModelPin): string {
  return digestOf([id, revision, judge_prompt, population, pinIdentity(judge)]);
}

/** What a caller has read already. */
interface Known {
  judge: ModelPin;
  project: ProjectRow;
}

/** Of each criterion, in three queries however many there are. One whose calibration was edited is unmeasured. */
export async function calibrationStatuses(
  tenant: Tenant,
  rows: CriterionRow[],
  known?: Known,
): Promise<CalibrationStatus[]> {
  const distinctOf = (field: "judge_model" | "project_id") => [...new Set(rows.map((row) => row[field]))];
  const [pins, owners] = known
    ? [new Map([[known.judge.name, known.judge]]), [known.project]]
    : await Promise.all([
        findPins(tenant, distinctOf("judge_model")),
        tenant.db
          .select()
          .from(projects)
          .where(and(eq(projects.workspace_id, tenant.workspaceId), inList(projects.id, distinctOf("project_id")))),
      ]);
  const fingerprints = rows.map((row) => {
    const pin = pins.get(row.judge_model);
    return pin ? fingerprintOf(row, pin) : "";
  });
  const found = await newestCalibrations(tenant, rows, fingerprints);
  const byFingerprint = Map.groupBy(found, (run) => run.series[0]);
  return rows.map((row, position) => {
    const calibrations = byFingerprint.get(fingerprints[position]) ?? [];
    const edited = calibrations.find((run) => !isIntact(tenant, run));
    const project = owners.find(({ id }) => id === row.project_id);
    const measured = edited
      ? undefined
      : calibrations.find((run) => run.status === "DONE" && project && redactsAlike(specOf(run), project));
    return { row, snapshot: snapshot(row, measured), latest: calibrations.at(-1), measured, edited };
  });
}

/** Of each fingerprint, the latest calibration that finished and the latest that did not, oldest first. */
async function newestCalibrations(tenant: Tenant, rows: CriterionRow[], fingerprints: string[]): Promise<RunRow[]> {
  // What is read ahead is each criterion's latest under any fingerprint, which answers unless its judge has changed.
  const areKnown = rows.every((row) => knownRows(tenant, criteria, ({ seq }) => seq === row.seq));
  const known = knownRows(tenant, runs, (run) => rows.some(({ id }) => id === run.criterion_id)) ?? [];
  if (areKnown && known.every(({ series }) => fingerprints.includes(series[0] ?? "")))
    return known.sort((a, b) => a.seq - b.seq);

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
  return tenant.db.select().from(runs).where(inArray(runs.seq, newest)).orderBy(runs.seq);
}

export async function calibrationStatusOf(
  tenant: Tenant,
  row: CriterionRow,
  known?: Known,
): Promise<CalibrationStatus> {
  const [status] = (await calibrationStatuses(tenant, [row], known)) as [CalibrationStatus];
  if (status.edited) throw tamperedRun(status.edited.id);
  return status;
}

/** Under other redaction, the judge reads other text. */
function redactsAlike(then: RunSpec, now: ProjectRow): boolean {
  return then.redact_pii === now.redact_pii && (!now.redact_pii || then.pii_terms_revision === now.pii_terms_revision);
}

function snapshot(
  { id, name, judge_prompt, judge_model, population }: CriterionRow,
  measured: RunRow | undefined,
): CriterionSnapshot {
  const calibration = measured ? calibrationIn(measured) : null;
  return { id, name, judge_prompt, judge_model, population, trust: trustOf(calibration, now()), calibration };
}

function calibrationIn(run: RunRow): Calibration | null {
  const { spec, tally } = stateOf(run);
  if (!tally?.confusion) return null;
  const reported_models = tally.per_model[0]?.scores[0]?.judged_by ?? [];
  return {
    ...calibrationOf(tally.confusion, spec.created_at, spec.sample_tags),
    ...(reported_models.length > 0 && { reported_models }),
    ...(run.judge_replaced_by !== null && { replaced_by: run.judge_replaced_by }),
  };
}

export async function certificateOf(tenant: Tenant, row: CriterionRow): Promise<Certificate> {
  const { id, trust, judge_model, population, calibration } = (await calibrationStatusOf(tenant, row)).snapshot;
  return { criterion_id: id, issued_at: now(), trust, judge_model, population, calibration };
}
