import { and, eq, type SQL, sql } from "drizzle-orm";
import type { GateInput } from "../core/gate/decide.ts";
import { MAX_LIST_PAGE_BYTES } from "../core/limits.ts";
import type { RunSpec, RunStatus } from "../core/run/spec.ts";
import { inlineSystems, liftSpec, liftTally } from "../core/v1/lift.ts";
import { ApiError, notFound } from "../platform/errors.ts";
import { byId, firstPage, inList, loader, rowExists } from "../platform/rows.ts";
import type { RunError } from "../platform/schema/runs.ts";
import { type RunRow, runs } from "../platform/schema/runs.ts";
import { isSealed, seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";
import type { RunFiles } from "./run-files.ts";

export interface RunRef {
  workspace_id: string;
  id: string;
}

type Sealed = Pick<RunRow, "id" | "frozen" | "series" | "results"> & Partial<Pick<RunRow, "spot_checks">>;

const sealContext = (tenant: Tenant, { id }: Sealed) => `run ${tenant.workspaceId} ${id}`;
const sealedText = ({ frozen, series, results, spot_checks }: Sealed) =>
  JSON.stringify([frozen, series, results, ...(spot_checks ? [spot_checks] : [])]);

export function sealRun(tenant: Tenant, row: Sealed): string {
  return seal(tenant.env, sealContext(tenant, row), sealedText(row));
}

/** Whether the row's plan and results are the ones that the engine wrote. */
export function isIntact(tenant: Tenant, row: RunRow): boolean {
  const statusFits = (row.status === "DONE") === (row.results !== null);
  return statusFits && isSealed(tenant.env, sealContext(tenant, row), sealedText(row), row.seal);
}

export function tamperedRun(id: string): ApiError {
  return new ApiError(
    "integrity_error",
    `The stored summary of run ${id} does not match its seal: the database was edited, or ASSAY_SEAL_KEY has changed. Restore it, or run the eval again.`,
  );
}

export function requireIntact(tenant: Tenant, row: RunRow): RunRow {
  if (!isIntact(tenant, row)) throw tamperedRun(row.id);
  return row;
}

/** For the coordinator, to which a deleted run is one that was cancelled. */
export const loadEvenDeletedRun = loader(runs, "run");

/** The row as it is stored, for callers that report a broken seal in their own way. */
export async function loadUncheckedRun(tenant: Tenant, id: string, param: string | null = null): Promise<RunRow> {
  const row = await loadEvenDeletedRun(tenant, id, param);
  if (row.deleted !== null) throw notFound("run", id, param);
  return row;
}

/** How many of the workspace's runs meet the conditions, those that were deleted included. */
export function startedRuns({ workspaceId }: Tenant, ...conditions: (SQL | undefined)[]): SQL<number> {
  const which = and(eq(runs.workspace_id, workspaceId), ...conditions);
  return sql<number>`(select total(ifnull(${runs.deleted}, 1)) from ${runs} where ${which})`;
}

export const RUN_BYTES = sql<number>`octet_length(${runs.frozen}) + ifnull(octet_length(${runs.results}), 0)`;

/** The first rows, of any workspace, that meet the condition. A row may take 2 MB, so there may be fewer than `limit`. */
export async function firstRuns(db: Tenant["db"], which: SQL | undefined, limit: number, ...order: SQL[]) {
  const found = await db
    .select({ seq: runs.seq, bytes: RUN_BYTES })
    .from(runs)
    .where(which)
    .orderBy(...order)
    .limit(limit);
  const seqs = firstPage(found, MAX_LIST_PAGE_BYTES).map(({ seq }) => seq);
  if (seqs.length === 0) return [];
  return db
    .select()
    .from(runs)
    .where(and(inList(runs.seq, seqs), which));
}

export async function loadRun(tenant: Tenant, id: string, param: string | null = null): Promise<RunRow> {
  return requireIntact(tenant, await loadUncheckedRun(tenant, id, param));
}

/** A guard that holds until the run next changes status. */
export function stillIn(tenant: Tenant, row: RunRow, status: RunStatus, also?: SQL): SQL {
  return rowExists(runs, byId(tenant, runs, row.id), and(eq(runs.status, status), eq(runs.resumes, row.resumes), also));
}

export function updateRun(tenant: Tenant, id: string, changes: Partial<RunRow>) {
  return tenant.db
    .update(runs)
    .set(changes)
    .where(byId(tenant, runs, id));
}

export function specOf({ frozen, took_every_case }: Pick<RunRow, "frozen" | "took_every_case">): RunSpec {
  return liftSpec(frozen, took_every_case);
}

/** What the gate reads of a run. */
export function stateOf(row: RunRow): GateInput {
  const spec = specOf(row);
  const tally = row.results && liftTally(spec, row.results);
  return { spec, status: row.status, error: row.error, tally, spotChecks: row.spot_checks ?? [] };
}

/** Each arm's system prompt, which is content. Call it only while the run holds its content. */
export async function systemsOf(
  files: RunFiles,
  row: Pick<RunRow, "frozen" | "took_every_case">,
): Promise<(string | null)[]> {
  const { arms } = specOf(row);
  const hasNone = arms.every(({ source }) => source.kind === "stored" || source.system_digest === null);
  return inlineSystems(row.frozen) ?? (hasNone ? arms.map(() => null) : files.read(files.systems));
}

/** For a list, which marks the run and goes on. */
export function integrityError(id: string): RunError {
  const { code, message } = tamperedRun(id);
  return { code, message };
}
