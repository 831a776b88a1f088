import { and, desc, eq, not, type SQL, sql } from "drizzle-orm";
import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { compileAssertions } from "../core/assertions/assertions.ts";
import { digestOf } from "../core/digest.ts";
import { MAX_SUITES_PER_TEMPLATE } from "../core/limits.ts";
import { AUTO } from "../core/run/model-pin.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { requireIntact } from "../engine/run-row.ts";
import { resolveJudge, resolveRoute } from "../gateway/routing.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { loader, requireSameProject, rowExists } from "../platform/rows.ts";
import { type SuiteRow, suites } from "../platform/schema/publishing.ts";
import { type RunRow, runs } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { loadTemplate } from "../platform/template-store.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { resolveSuite } from "./plan-suite.ts";
import type { NewSuite, SuiteChanges, SuiteSettings } from "./suite-schema.ts";

export const loadSuite = loader(suites, "suite");

export function suitesOf(tenant: Tenant, templateId: string): SQL | undefined {
  return and(eq(suites.workspace_id, tenant.workspaceId), eq(suites.template_id, templateId));
}

/** Whether the suites that have run in this project are closed to the caller. */
export function isLockedOut(caller: Caller, project: ProjectRow): boolean {
  return project.evals_required && !caller.permissions.has("admin");
}

export async function createSuite(context: ActorContext, body: z.output<typeof NewSuite>): Promise<string> {
  const { id = newId("evs"), project_id, ...settings } = body;
  const project = await loadProject(context, project_id, "project_id");
  const dataset_digest = await datasetDigest(context, project, settings.dataset_id);
  await checkSettings(context, project, settings);
  const suite = { ...settings, id, project_id, dataset_digest, revision: 1 };
  await commit(context, {
    event: { type: "suite.created", subject: id, data: auditData(suite) },
    guard: await requireRoom(context, settings.template_id),
    writes: [context.db.insert(suites).values({ ...suite, workspace_id: context.workspaceId, created_at: now() })],
    conflict: () => new ApiError("conflict", `${id} is taken. Choose another id.`, "id"),
  });
  return id;
}

export async function changeSuite(caller: Caller, row: SuiteRow, changes: z.output<typeof SuiteChanges>) {
  const project = await loadProject(caller, row.project_id);
  const mayChange = await requireUnlocked(caller, project, row);
  const { dataset_id, template_id = row.template_id } = changes;
  const dataset_digest = dataset_id ? await datasetDigest(caller, project, dataset_id) : row.dataset_digest;
  const update = { ...changes, dataset_digest, revision: row.revision + 1 };
  await checkSettings(caller, project, { ...row, ...update });
  await commit(caller, {
    event: { type: "suite.updated", subject: row.id, data: auditData(update) },
    guard: and(mayChange, template_id === row.template_id ? undefined : await requireRoom(caller, template_id)),
    writes: [caller.db.update(suites).set(update).where(eq(suites.seq, row.seq))],
  });
}

export async function deleteSuite(caller: Caller, row: SuiteRow): Promise<void> {
  await commit(caller, {
    event: { type: "suite.deleted", subject: row.id, data: { template_id: row.template_id } },
    guard: await requireUnlocked(caller, await loadProject(caller, row.project_id), row),
    writes: [caller.db.delete(suites).where(eq(suites.seq, row.seq))],
  });
}

/** An assertion's value may quote a case, so the log gets a digest of the list. */
function auditData({ assertions, ...settings }: Partial<SuiteRow>) {
  return { ...settings, assertions_digest: assertions && digestOf(assertions) };
}

/** Gives the guard under which the answer still holds. */
async function requireUnlocked(caller: Caller, project: ProjectRow, row: SuiteRow): Promise<SQL | undefined> {
  const unchanged = rowExists(suites, eq(suites.seq, row.seq), eq(suites.revision, row.revision));
  if (!isLockedOut(caller, project)) return unchanged;
  if (!(await latestRun(caller, row.id))) return and(unchanged, not(rowExists(runs, runsOf(caller, row.id))));
  throw new ApiError(
    "forbidden",
    `Suite ${row.id} has run, and project ${project.id} has evals_required, so only an admin may change or delete it.`,
  );
}

/** Gives the guard under which the template still has room for another suite. */
async function requireRoom(tenant: Tenant, templateId: string | null): Promise<SQL | undefined> {
  if (templateId === null) return undefined;
  const count = tenant.db.$count(suites, suitesOf(tenant, templateId));
  if ((await count) < MAX_SUITES_PER_TEMPLATE) return sql`${count} < ${MAX_SUITES_PER_TEMPLATE}`;
  throw invalid(`${templateId} has ${MAX_SUITES_PER_TEMPLATE} suites, which is the limit. Delete one.`, "template_id");
}

async function datasetDigest(tenant: Tenant, project: ProjectRow, id: string): Promise<string> {
  const dataset = await loadDataset(tenant, id, "dataset_id");
  requireSameProject(dataset, project.id, "dataset_id");
  return dataset.digest;
}

async function checkSettings(context: ActorContext, project: ProjectRow, suite: SuiteSettings): Promise<void> {
  const { template_id, judge_model, routing_policy_id, assertions } = suite;
  checkThresholds(suite);
  compileAssertions(assertions);
  if (suite.metrics.includes("assertions") && assertions.length === 0) {
    throw invalid("The metric assertions has nothing to check. Add assertions, or drop the metric.", "assertions");
  }
  if (template_id)
    requireSameProject(await loadTemplate(context, template_id, "template_id"), project.id, "template_id");
  if (judge_model) await resolveJudge(context, project, judge_model);
  if (routing_policy_id) await resolveRoute(context, project, AUTO, { policyId: routing_policy_id });
  await resolveSuite(context, project, suite);
}

function checkThresholds({ promote_if, metrics }: SuiteSettings): void {
  for (const [metric, { min, max }] of Object.entries(promote_if)) {
    const param = `promote_if.${metric}`;
    if (!metrics.includes(metric)) {
      throw invalid(`promote_if names ${metric}, which is not among the suite's metrics. Add it to metrics.`, param);
    }
    if (min === undefined && max === undefined) throw invalid(`${param} sets no bound. Give it min or max.`, param);
    if ((min ?? 0) > (max ?? 1)) throw invalid(`${param} can never be met: its min is above its max.`, param);
  }
}

/** Runs of a suite that share a series are attempts at one version of one template. */
export function seriesOf(templateId: string | null, version: number | null): string[] {
  return [`${templateId} ${version}`];
}

export function runsOf(tenant: Tenant, suiteId: string): SQL | undefined {
  return and(eq(runs.workspace_id, tenant.workspaceId), eq(runs.suite_id, suiteId));
}

/** The run that started last, whatever became of it. */
export async function latestRun(tenant: Tenant, suiteId: string, series?: string[]): Promise<RunRow | undefined> {
  const [row] = await tenant.db
    .select()
    .from(runs)
    .where(and(runsOf(tenant, suiteId), series && eq(runs.series, series)))
    .orderBy(desc(runs.seq))
    .limit(1);
  return row && requireIntact(tenant, row);
}

export function suiteOf({ id, suite }: RunSpec): NonNullable<RunSpec["suite"]> {
  if (suite) return suite;
  throw new ApiError("not_found", `${id} is not a run of a suite. Read it at /v1/evals/${id}.`);
}
