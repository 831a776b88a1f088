import { promotionChecks } from "../../core/gate/promotion.ts";
import { ApiError } from "../../platform/errors.ts";
import { findRow } from "../../platform/rows.ts";
import { datasets } from "../../platform/schema/datasets.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import { type SuiteRow, suites } from "../../platform/schema/suites.ts";
import type { ProjectRow } from "../../platform/schema/tenancy.ts";
import type { TemplateVersionRow } from "../../platform/template-store.ts";
import type { Acting } from "../../platform/tenant.ts";
import { latestRun, seriesOf } from "../suites/history.ts";
import { resolveSuite } from "../suites/setup.ts";
import { suitesOf } from "../suites/write.ts";
import { driftOf } from "./drift.ts";
import type { Readiness } from "./schema.ts";

/** Whether every suite of the template that has thresholds vouches for this version, and if not, what is missing. */
export async function readinessOf(
  acting: Acting,
  project: ProjectRow,
  version: TemplateVersionRow,
): Promise<Readiness> {
  const { template_id } = version;
  const all = await acting.db.select().from(suites).where(suitesOf(acting, template_id)).orderBy(suites.seq);
  const deciding = all.filter(({ promote_if }) => Object.keys(promote_if).length > 0);
  const standings = await Promise.all(
    deciding.map(async (suite) => {
      const run = await latestRun(acting, suite.id, seriesOf(template_id, version.version));
      const blocker = run ? await faultOf(acting, project, suite, run) : neverRan(suite, version.version);
      return { suite_id: suite.id, run_id: run?.id ?? null, blocker };
    }),
  );
  const blockers = standings.flatMap(({ blocker }) => blocker ?? []);
  if (deciding.length === 0) {
    blockers.push(`${template_id} has no suite with thresholds. Create one with promote_if, and run it.`);
  }
  return {
    object: "assay.template.readiness",
    template_id,
    version: version.version,
    evals_required: project.evals_required,
    dual_control: project.dual_control,
    ready: blockers.length === 0,
    blockers,
    suites: standings,
  };
}

function neverRan({ id }: SuiteRow, version: number): string {
  return `Suite ${id} has no run of version ${version}. Run it with template_version ${version}.`;
}

async function faultOf(acting: Acting, project: ProjectRow, suite: SuiteRow, run: RunRow): Promise<string | null> {
  const latest = `The latest run of suite ${suite.id} for this version, ${run.id},`;
  if (run.status === "RUNNING") return `${latest} is still running. Wait for it.`;
  if (!run.results) return `${latest} ${run.status === "ERROR" ? "failed" : "was cancelled"}. Run the suite again.`;

  const setup = await resolveSuite(acting, project, suite).catch((error: unknown) => {
    if (error instanceof ApiError && error.status < 500) return error;
    throw error;
  });
  if (setup instanceof ApiError) return `Suite ${suite.id} can no longer run as it is. ${setup.message}`;
  const storedDigest = (await findRow(acting, datasets, suite.dataset_id))?.digest;
  const drift = driftOf(run.frozen, { ...setup, suite, redact_pii: project.redact_pii, storedDigest });
  if (drift.length > 0) return `${latest} does not count: ${drift.join("; ")}. Run the whole suite again.`;

  const { passed, checks } = promotionChecks(run.frozen, run.results);
  if (passed) return null;
  const missed = checks.filter(({ pass }) => !pass).map(({ model, metric }) => `${metric} on ${model}`);
  return `${latest} did not pass its thresholds for ${missed.join(", ")}. Its report says why.`;
}
