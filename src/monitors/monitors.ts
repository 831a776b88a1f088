// Creates, changes and deletes monitors. Like a suite, a monitor belongs to its workspace, and outlives the key that made it.

import { and, eq, max, type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { type Caller, requirePermission } from "../access/caller.ts";
import { commit, type Mutation } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { checksOf, lackOf } from "../core/gate/checks.ts";
import { InputError } from "../core/input.ts";
import { MAX_MONITORS, MIN_PERIOD_LOGS } from "../core/limits.ts";
import { millisecondsOf, requireUnchanged } from "../core/schemas/fields.ts";
import type { MonitorChanges, NewMonitor } from "../core/schemas/monitors.ts";
import type { ArmRequest, NewRun } from "../core/schemas/runs.ts";
import { kindOf } from "../core/scorers/scorers.ts";
import { ContentStore } from "../platform/content-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { fromNow, newId, now } from "../platform/ids.ts";
import { abandonRecords, readRecords, storeRecords } from "../platform/record-files.ts";
import { loader, rowExists } from "../platform/rows.ts";
import { logs } from "../platform/schema/content.ts";
import { type MonitorRow, monitorAlerts, monitorPeriods, monitors } from "../platform/schema/monitors.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { type ActorContext, loadWorkspace, type Tenant } from "../platform/tenant.ts";
import { BLANK_SPEC, requirePrices, requireTestable } from "../runs/plan.ts";
import { resolveEval } from "../runs/plan-eval.ts";
import { firstStatus, inState } from "./state.ts";
import { newWebhook, webhookChanges } from "./webhooks.ts";

export const loadMonitor = loader(monitors, "monitor");

export const LOGGING_OFF =
  'A monitor reads logs, and request logging was off. An admin can turn it on: PATCH /v1/workspace {"request_logging": true}.';

/** A guard that holds until the monitor is next edited or checked. */
export function isUnchanged(row: MonitorRow): SQL {
  return rowExists(monitors, eq(monitors.seq, row.seq), eq(monitors.version, row.version));
}

export function updateMonitor({ db }: Tenant, row: MonitorRow, changes: Partial<MonitorRow>) {
  return db
    .update(monitors)
    .set({ ...changes, version: row.version + 1 })
    .where(and(eq(monitors.seq, row.seq), eq(monitors.version, row.version)));
}

/** Every log that arrives from now on has a higher `seq`, whatever its `created_at`. */
export async function lastLogSeq({ db }: Tenant): Promise<number> {
  const [last] = await db.select({ seq: max(logs.seq) }).from(logs);
  return last?.seq ?? 0;
}

export async function createMonitor(caller: Caller, body: NewMonitor): Promise<string> {
  const { id = newId("mon"), name, every, run, webhook_url } = body;
  const { db, workspaceId, actor } = caller;
  if (webhook_url) requirePermission(caller, "admin");
  const project = await checkRun(caller, run);
  if (!(await loadWorkspace(caller)).request_logging) throw new ApiError("logging_disabled", LOGGING_OFF);
  const count = db.$count(monitors, eq(monitors.workspace_id, workspaceId));
  if ((await count) >= MAX_MONITORS)
    throw invalid(`This workspace has ${MAX_MONITORS} monitors, which is the limit. Delete one.`);

  const [created_at, due_at, after_seq] = [now(), fromNow(millisecondsOf(every)), await lastLogSeq(caller)];
  const row = {
    ...{ id, workspace_id: workspaceId, created_at, project_id: project.id, region: project.region, name, every },
    ...{ created_by: actor, revision: 1, version: 1, status: firstStatus(created_at), due_at, wake_at: due_at },
    open_period: { number: 1, since: created_at, after_seq, seen_seq: after_seq, silent: 0, waiting_logs: null },
    webhook: webhook_url ? newWebhook(caller, id, webhook_url) : null,
  };
  await commitWithRun(caller, project, run, (stored) => ({
    event: { type: "monitor.created", subject: id, data: auditData(body) },
    guard: sql`${count} < ${MAX_MONITORS}`,
    writes: [db.insert(monitors).values({ ...row, ...stored })],
    conflict: () => new ApiError("conflict", `${id} is taken. Choose another id.`, "id"),
  }));
  return id;
}

export async function changeMonitor(caller: Caller, row: MonitorRow, changes: MonitorChanges): Promise<void> {
  const { name = row.name, every = row.every, run, webhook_url } = changes;
  if (webhook_url !== undefined) requirePermission(caller, "admin");
  requireUnchanged(row, { id: changes.id, project_id: run?.project_id });
  const due_at = every === row.every ? row.due_at : fromNow(millisecondsOf(every));
  const mutation = (ofRun: Partial<MonitorRow>, more: BatchItem<"sqlite">[] = []): Mutation => ({
    event: { type: "monitor.updated", subject: row.id, data: auditData(changes) },
    guard: isUnchanged(row),
    writes: [
      updateMonitor(caller, row, { ...ofRun, name, every, due_at, wake_at: now(), revision: row.revision + 1 }),
      ...(webhook_url === undefined ? [] : webhookChanges(caller, row, webhook_url)),
      ...more,
    ],
  });
  if (!run || digestOf(run) === digestOf(await requestOf(caller, row))) return commit(caller, mutation({}));

  // A pass was of the old question. An alert stands, or an edit could silence it.
  const status =
    row.status.state === "ok"
      ? inState(row.status, "unknown", "No period has been measured since its run was changed.", now())
      : row.status;
  await commitWithRun(caller, await checkRun(caller, run), run, (stored) =>
    mutation({ ...stored, status }, dropSystems(caller, row)),
  );
}

/** Its runs stay, and one that is in progress goes on. */
export async function deleteMonitor(context: ActorContext, row: MonitorRow): Promise<void> {
  const { db } = context;
  await commit(context, {
    event: { type: "monitor.deleted", subject: row.id, data: { state: row.status.state } },
    guard: rowExists(monitors, eq(monitors.seq, row.seq), eq(monitors.revision, row.revision)),
    writes: [
      db.delete(monitors).where(eq(monitors.seq, row.seq)),
      db.delete(monitorPeriods).where(eq(monitorPeriods.monitor_seq, row.seq)),
      db.delete(monitorAlerts).where(eq(monitorAlerts.monitor_seq, row.seq)),
      ...dropSystems(context, row),
    ],
  });
}

/** A webhook's address is itself a secret, and a run's prompts are content. */
function auditData({ name, every, run, webhook_url }: MonitorChanges) {
  const has_webhook = webhook_url === undefined ? undefined : webhook_url !== null;
  return { name, every, has_webhook, gate: run?.gate, run_digest: run && digestOf(withSystems(run, [])) };
}

const armsOf = (run: NewRun) => [run.baseline_model, ...run.candidate_models];

/** The run with these system prompts, by arm, in place of its own. */
function withSystems(run: NewRun, systems: (string | null)[]): NewRun {
  const [baseline_model, ...candidate_models] = armsOf(run).map((arm, position) =>
    typeof arm === "object" && "model" in arm ? { ...arm, system: systems[position] ?? undefined } : arm,
  ) as [ArmRequest, ...ArmRequest[]];
  return { ...run, baseline_model, candidate_models };
}

/** The whole body of its runs. */
export async function requestOf(tenant: Tenant, { id, request, region, systems_ref }: MonitorRow): Promise<NewRun> {
  if (!systems_ref) return request;
  const [systems] = await readRecords<(string | null)[]>(new ContentStore(tenant, region), [systems_ref]);
  if (systems) return withSystems(request, systems);
  throw new ApiError("integrity_error", `The system prompts of ${id} are missing from storage. Create it again.`);
}

/** Commits a mutation that stores a run's body. The arms' system prompts go to the project's bucket. */
async function commitWithRun(
  context: ActorContext,
  { region }: ProjectRow,
  run: NewRun,
  mutationOf: (stored: Pick<MonitorRow, "request" | "systems_ref">) => Mutation,
): Promise<void> {
  const systems = armsOf(run).map((arm) => (typeof arm === "object" && "model" in arm && arm.system) || null);
  if (!systems.some(Boolean)) return commit(context, mutationOf({ request: run, systems_ref: null }));
  await storeRecords(context, { region, folder: "monitors", records: [systems] }, ([systems_ref = null], adopt) => {
    const { writes = [], ...mutation } = mutationOf({ request: withSystems(run, []), systems_ref });
    return commit(context, { ...mutation, writes: [...writes, adopt] });
  });
}

function dropSystems(tenant: Tenant, { region, systems_ref }: MonitorRow): BatchItem<"sqlite">[] {
  return systems_ref ? [abandonRecords(tenant, region, systems_ref.path)] : [];
}

/** Refuses a run that no period's logs could make a decision of. Whether its judges are trusted is asked each period. */
async function checkRun(tenant: Tenant, run: NewRun): Promise<ProjectRow> {
  try {
    requireRunOverLogs(run);
    const { project, setup, gate } = await resolveEval(tenant, run);
    const spec = { ...BLANK_SPEC, arms: setup.arms, scorers: setup.scorers, gate, slice_by: run.slice_by };
    requirePrices(setup.model_pins, run.max_cost_usd ?? null);
    requireTestable(spec, { slices: 0, thin: new Map() });
    if (gate?.spot_check !== undefined) throw invalid(NEEDS_PEOPLE, "gate.spot_check");
    if (!run.gate || checksOf(spec).length === 0) throw invalid("A monitor needs a gate with a threshold.", "gate");
    const lack = checksOf(spec)
      .map((check) => lackOf(spec, check))
      .find(Boolean);
    if (lack) throw invalid(lack, "gate");
    for (const scorer of spec.scorers) {
      const field = kindOf(scorer).needs?.(scorer);
      if (field) throw invalid(`${scorer.name} needs ${field} in each case, and a log has none. Drop it.`, "metrics");
    }
    return project;
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof InputError)) throw error;
    const param = error.param ? `run.${error.param}` : "run";
    throw new ApiError(error instanceof ApiError ? error.code : "invalid_request", error.message, param);
  }
}

export const NEEDS_PEOPLE =
  "The run would wait for a spot check, and nobody labels a monitor's periods. Remove gate.spot_check or, in a project with spot_check_required, candidate_models.";

function requireRunOverLogs(run: NewRun): void {
  const { dataset_id, since, until } = run.sample_filters;
  const arms = armsOf(run).filter((arm) => typeof arm === "object");
  const ofPeriod = "Each period is run on the logs that arrived in it.";
  const faults: [param: string, isSet: unknown, cause: string][] = [
    ["sample_filters.dataset_id", dataset_id, ofPeriod],
    ["sample_filters.since", since, ofPeriod],
    ["sample_filters.until", until, ofPeriod],
    ["consume_dataset", run.consume_dataset, ofPeriod],
    ["dry_run", run.dry_run, "To estimate a period's cost, send the run to POST /v1/evals."],
    ["reuse", run.reuse, "An earlier answer or verdict would hide a model that has changed."],
    ["stop_early", run.stop_early, "Each look would be another chance of a false alert."],
    [
      "template_id",
      run.template_id ?? arms.some((arm) => "model" in arm && arm.template_id),
      "A log holds its whole prompt.",
    ],
    ["stored", arms.some((arm) => "stored" in arm), "A log's own answer is the model __stored__."],
  ];
  const [param, , cause] = faults.find(([, isSet]) => isSet) ?? [];
  if (param) throw invalid(`A monitor's run takes no ${param}. ${cause} Remove it.`, param);
  if ((run.sample_count ?? MIN_PERIOD_LOGS) < MIN_PERIOD_LOGS)
    throw invalid(`A period takes at least ${MIN_PERIOD_LOGS} samples. Raise sample_count.`, "sample_count");
}
