import { and, desc, eq, lte, ne, sql } from "drizzle-orm";
import { counted } from "../core/gate/wording.ts";
import { isSameActor } from "../core/report/approval.ts";
import type { RunSpec, Warning } from "../core/run/spec.ts";
import { criterionOf, type Scorer } from "../core/scorers/scorers.ts";
import { specOf, startedRuns } from "../engine/run-row.ts";
import { byId, inList } from "../platform/rows.ts";
import { templateVersions } from "../platform/schema/publishing.ts";
import { criteria, labels, type RunRow, runs } from "../platform/schema/runs.ts";
import { spotItems } from "../platform/schema/spot-checks.ts";
import type { TemplateVersionRow } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";
import { idsUpTo, loadSpotCheck } from "../runs/spot-checks.ts";
import { seriesOf, suiteOf } from "./suites.ts";

// What an author may do within the rules, but a reviewer must be told of.

const LUCK = "Repeating a test makes a lucky pass more likely, so ask what the other runs showed.";

/** Someone with a stake in a pass. `stake` completes "who …". */
export interface Stakeholder {
  actor: string;
  stake: string;
}

export const authorOf = ({ actor }: TemplateVersionRow): Stakeholder => ({ actor, stake: "wrote this version" });
export const launcherOf = ({ actor }: { actor: string }): Stakeholder => ({ actor, stake: "started the run" });

/** Of all the runs that a request rests on. `version` is the one to publish, if that is what is asked. */
export async function warningsOfRuns(
  tenant: Tenant,
  all: RunRow[],
  parties: Stakeholder[],
  version: TemplateVersionRow | null,
): Promise<Warning[]> {
  const byRun = await Promise.all(
    all.map(async (run) => {
      const spec = specOf(run);
      const withLauncher = [...parties, launcherOf(spec)];
      return [
        ...repeatedAttempt(spec),
        ...(version ? await repeatedMessages(tenant, suiteOf(spec).id, version) : []),
        ...(await selfCalibration(tenant, spec.scorers, withLauncher)),
        ...(await selfLabelled(tenant, run, withLauncher)),
      ];
    }),
  );
  return [...new Map(byRun.flat().map((warning) => [warning.message, warning])).values()];
}

export function repeatedAttempt({ suite, attempt }: RunSpec): Warning[] {
  if (!suite || attempt === 1) return [];
  const message = `The result of suite ${suite.id} is attempt ${attempt} at this ${suite.staged ? "change" : "version"}. ${LUCK}`;
  return [{ code: "repeated_attempt", message }];
}

/** `attempt` starts again with each version, even one that changes nothing. */
export async function repeatedMessages(
  tenant: Tenant,
  suiteId: string,
  { template_id, version, digest }: TemplateVersionRow,
): Promise<Warning[]> {
  const twins = await tenant.db
    .select({ version: templateVersions.version })
    .from(templateVersions)
    .where(
      and(
        eq(templateVersions.workspace_id, tenant.workspaceId),
        eq(templateVersions.template_id, template_id),
        eq(templateVersions.digest, digest),
        ne(templateVersions.version, version),
      ),
    );
  if (twins.length === 0) return [];
  const series = twins.map((twin) => JSON.stringify(seriesOf(template_id, twin.version)));
  const others = startedRuns(tenant, eq(runs.suite_id, suiteId), inList(runs.series, series));
  const { count } = await tenant.db.get<{ count: number }>(sql`select ${others} as count`);
  if (count === 0) return [];
  const message = `Suite ${suiteId} has ${counted(count, "other run")} of these very messages under another version number, which the attempt number leaves out. ${LUCK}`;
  return [{ code: "repeated_messages", message }];
}

/** False labels make a judge seem harsh, and the correction then raises the score. */
export async function selfCalibration(tenant: Tenant, scorers: Scorer[], parties: Stakeholder[]): Promise<Warning[]> {
  async function ofJudge(scorer: Scorer): Promise<Warning[]> {
    const [name, criterion] = [scorer.name, criterionOf(scorer)];
    if (!criterion?.calibration) return [];
    const deeds = await calibrationDeeds(tenant, criterion.id, criterion.calibration.calibrated_at);
    for (const { deed, actors } of deeds) {
      const party = parties.find(({ actor }) => actors.some((doer) => isSameActor(doer, actor)));
      if (!party) continue;
      const message = `${party.actor}, who ${party.stake}, ${deed} the judge of ${name} (${criterion.id}). False labels can raise a corrected score, so have someone else check them.`;
      return [{ code: "self_calibrated", message }];
    }
    return [];
  }
  return (await Promise.all(scorers.map(ofJudge))).flat();
}

/** A spot check takes its labels as the truth. */
async function selfLabelled(tenant: Tenant, run: RunRow, parties: Stakeholder[]): Promise<Warning[]> {
  const warnings: Warning[] = [];
  for (const { score, ids } of run.spot_checks ?? []) {
    const actors = await labellersOf(tenant, ids);
    const party = parties.find(({ actor }) => actors.some((labeller) => isSameActor(labeller, actor)));
    if (!party) continue;
    const message = `${party.actor}, who ${party.stake}, labelled answers in the spot check of ${score} (${ids.join(", ")}). False labels can pass it, so have someone else check them.`;
    warnings.push({ code: "self_calibrated", message });
  }
  return warnings;
}

async function labellersOf({ db }: Tenant, spotCheckIds: string[]): Promise<string[]> {
  const ofChecks = inList(spotItems.spot_check_id, spotCheckIds);
  const found = await db.selectDistinct({ actor: spotItems.actor }).from(spotItems).where(ofChecks);
  return found.flatMap(({ actor }) => actor ?? []);
}

async function calibrationDeeds(tenant: Tenant, criterionId: string, calibratedAt: string) {
  const [calibration] = await tenant.db
    .select({ frozen: runs.frozen })
    .from(runs)
    .where(
      and(
        eq(runs.workspace_id, tenant.workspaceId),
        eq(runs.criterion_id, criterionId),
        eq(runs.purpose, "calibration"),
        eq(runs.created_at, calibratedAt),
        eq(runs.status, "DONE"),
      ),
    )
    .orderBy(desc(runs.seq))
    .limit(1);
  if (!calibration) return [];
  const { actor, dataset_digest, sample_filters } = calibration.frozen;
  const calibrated = { deed: "calibrated", actors: [actor] };
  if (sample_filters.spot_check_id) {
    const { check, run } = await loadSpotCheck(tenant, sample_filters.spot_check_id);
    return [calibrated, { deed: "labelled answers for", actors: await labellersOf(tenant, idsUpTo(run, check)) }];
  }
  if (dataset_digest !== null) return [calibrated];
  // Replaced labels count too: one may have been replaced only after the calibration used it.
  const labellers = await tenant.db
    .selectDistinct({ actor: labels.actor })
    .from(criteria)
    .crossJoin(labels)
    .where(
      and(
        byId(tenant, criteria, criterionId),
        eq(labels.criterion_seq, criteria.seq),
        lte(labels.created_at, calibratedAt),
      ),
    );
  return [calibrated, { deed: "labelled answers for", actors: labellers.map(({ actor }) => actor) }];
}
