import { and, desc, eq, not, type SQL, sql } from "drizzle-orm";
import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { MAX_SUITES_PER_TEMPLATE } from "../core/limits.ts";
import { AUTO, type ModelPin, STORED } from "../core/run/model-pin.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { requireIntact } from "../engine/run-row.ts";
import { pinDigest } from "../gateway/pins.ts";
import { resolveJudge, resolveRoute } from "../gateway/routing.ts";
import type { DatasetRow } from "../platform/dataset-store.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { findRow, inList, loader, requireSameProject, rowExists } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { type SuiteRow, suites } from "../platform/schema/publishing.ts";
import { type RunRow, runs } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { requireUsableBounds } from "../runs/plan.ts";
import type { Setup, SetupRequest } from "../runs/setup.ts";
import { resolveSetup } from "../runs/setup.ts";
import type { NewSuite, SuiteChanges, SuiteSettings } from "./suite-schema.ts";

export const loadSuite = loader(suites, "suite");

export function suitesOf(tenant: Tenant, templateId: string): SQL | undefined {
  return and(eq(suites.workspace_id, tenant.workspaceId), eq(suites.template_id, templateId));
}

/** The suites of these templates that have thresholds. */
export async function decidingSuites(tenant: Tenant, templateIds: string[]): Promise<SuiteRow[]> {
  const ofTemplates = and(eq(suites.workspace_id, tenant.workspaceId), inList(suites.template_id, templateIds));
  const all = await tenant.db.select().from(suites).where(ofTemplates);
  return all.filter(({ promote_if }) => Object.keys(promote_if).length > 0).sort((a, b) => a.seq - b.seq);
}

/** Whether the suites that have run in this project are closed to the caller. */
export function isLockedOut(caller: Caller, project: ProjectRow): boolean {
  return project.evals_required && !caller.permissions.has("admin");
}

export async function createSuite(context: ActorContext, body: z.output<typeof NewSuite>): Promise<string> {
  const { id = newId("evs"), project_id, ...settings } = body;
  const project = await loadProject(context, project_id, "project_id");
  const dataset = await datasetIn(context, project, settings.dataset_id);
  await checkSettings(context, project, { ...settings, templated: true });
  const suite = { ...settings, id, project_id, dataset_digest: dataset.digest, revision: 1 };
  await commit(context, {
    event: { type: "suite.created", subject: id, data: auditData(suite) },
    guard: await requireRoom(context, settings.template_id),
    writes: [
      context.db
        .insert(suites)
        .values({ ...suite, templated: true, workspace_id: context.workspaceId, created_at: now() }),
    ],
    conflict: () => new ApiError("conflict", `${id} is taken. Choose another id.`, "id"),
  });
  return id;
}

export async function changeSuite(caller: Caller, row: SuiteRow, changes: z.output<typeof SuiteChanges>) {
  const project = await loadProject(caller, row.project_id);
  const mayChange = await requireUnlocked(caller, project, row);
  const { dataset_id, template_id = row.template_id } = changes;
  const dataset_digest = dataset_id ? (await datasetIn(caller, project, dataset_id)).digest : row.dataset_digest;
  const update = { ...changes, dataset_digest, revision: row.revision + 1 };
  const templated = row.templated || digestOf(changes.assertions ?? row.assertions) !== digestOf(row.assertions);
  await checkSettings(caller, project, { ...row, ...update, templated });
  await commit(caller, {
    event: { type: "suite.updated", subject: row.id, data: auditData(update) },
    guard: and(mayChange, template_id === row.template_id ? undefined : await requireRoom(caller, template_id)),
    writes: [
      caller.db
        .update(suites)
        .set({ ...update, templated })
        .where(eq(suites.seq, row.seq)),
    ],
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

async function datasetIn(tenant: Tenant, project: ProjectRow, id: string): Promise<DatasetRow> {
  const dataset = await loadDataset(tenant, id, "dataset_id");
  requireSameProject(dataset, project.id, "dataset_id");
  return dataset;
}

async function checkSettings(
  context: ActorContext,
  project: ProjectRow,
  suite: SuiteSettings & { templated: boolean },
): Promise<void> {
  const { judge_model, routing_policy_id, assertions } = suite;
  requireUsableBounds(suite.promote_if, suite.metrics, "promote_if");
  const needsCases = suite.metrics.includes("assertions") && assertions.length === 0;
  if (needsCases && !(await findRow(context, datasets, suite.dataset_id))?.fields.includes("assertions")) {
    throw invalid("The metric assertions has nothing to check. Add assertions, or drop the metric.", "assertions");
  }

  if (judge_model) await resolveJudge(context, project, judge_model);
  if (routing_policy_id) await resolveRoute(context, project, AUTO, { policyId: routing_policy_id });
  await resolveSuite(context, project, suite);
}

/** Runs of a suite that share a series are attempts at one version of one template. */
export function seriesOf(templateId: string | null, version: number | null): string[] {
  return [`${templateId} ${version}`];
}

/** A staged run is in a series for each change that it tries, and not in that of the version. */
export function pinSeries(templateId: string | null, version: number | null, pin: ModelPin): string {
  return `${templateId} ${version} ${pin.name} ${pinDigest(pin)}`;
}

export function policySeries(templateId: string | null, version: number | null, policyId: string): string {
  return `${templateId} ${version} ${policyId}`;
}

export const inSeries = (name: string) => sql`${name} in (select value from json_each(${runs.series}))`;

export function runsOf(tenant: Tenant, suiteId: string): SQL | undefined {
  return and(eq(runs.workspace_id, tenant.workspaceId), eq(runs.suite_id, suiteId));
}

/** The run that started last, whatever became of it. */
export async function latestRun(
  tenant: Tenant,
  suiteId: string,
  ...conditions: (SQL | undefined)[]
): Promise<RunRow | undefined> {
  const [row] = await tenant.db
    .select()
    .from(runs)
    .where(and(runsOf(tenant, suiteId), ...conditions))
    .orderBy(desc(runs.seq))
    .limit(1);
  return row && requireIntact(tenant, row);
}

export function suiteOf({ id, suite }: Pick<RunSpec, "id" | "suite">): NonNullable<RunSpec["suite"]> {
  if (suite) return suite;
  throw new ApiError("not_found", `${id} is not a run of a suite. Read it at /v1/evals/${id}.`);
}

/** Saving a suite, running it and asking whether its last run still counts all go through here. */
export async function resolveSuite(
  tenant: Tenant,
  project: ProjectRow,
  suite: SuiteSettings & { templated: boolean },
  { template_version, pins }: Pick<SetupRequest, "template_version" | "pins"> = {},
): Promise<Setup> {
  const arms = suite.models.map((arm, position) => ({ arm, param: `models[${position}]` }));
  const stored = suite.template_id !== null && arms.find(({ arm }) => arm === STORED);
  if (stored)
    throw invalid(
      `${STORED} answers were not written from the template, so they cannot test it. Name a model.`,
      stored.param,
    );
  return resolveSetup(tenant, project, { ...suite, arms, template_version, pins });
}
