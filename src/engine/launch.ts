import { and, eq, ne, type SQL, sql } from "drizzle-orm";
import { commit, commitReturning } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { MAX_RUNNING_RUNS } from "../core/limits.ts";
import { openingEventId } from "../core/proof/bundle.ts";
import { runRecord } from "../core/run/records.ts";
import type { Sample } from "../core/run/sample.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { ApiError, isConflict, logFault } from "../platform/errors.ts";
import { retryStorage } from "../platform/retry.ts";
import { findRow, inList, insertRows } from "../platform/rows.ts";
import { type Block, type RunRow, runLogs, runReuses, runs } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { wake } from "./control.ts";
import { coordinatorOf } from "./protocol.ts";
import { copyReused } from "./reuse/copy.ts";
import { type RunFile, RunFiles } from "./run-files.ts";
import { loadRun, type RunRef, sealRun, startedRuns, stillIn, updateRun } from "./run-row.ts";
import { writeSamples } from "./samples.ts";
import { lanesOf } from "./task-grid.ts";

/** Runs that start together compete for the next attempt number. */
const MAX_NUMBERING_TRIES = 20;

export interface Idempotency {
  key: string;
  requestDigest: string;
}

export interface Launch {
  /** The spec, but for what only the samples can tell. */
  draft: RunSpec;
  samples: AsyncIterable<Iterable<Sample>>;
  /** Gives the whole spec, or refuses the run, once the samples have been read. */
  complete(): Promise<RunSpec>;
  purpose: RunRow["purpose"];
  /** If it has any, the run's `attempt` and its suite's `version` are counted here. */
  series: string[];
  piiTerms: string[];
  /** By arm. */
  systems: (string | null)[];
  /** What the samples were copied from, and whose erasure must reach them: a dataset, or a log for each case. */
  datasetId: string | null;
  logSeqs: number[];
  /** Or else another run's content. */
  copiedFrom?: string | undefined;
  /** Holds while none of that has been erased. */
  sourcesExist: SQL;
}

type Opening = Launch & { run: RunSpec; blocks: Block[]; idempotency: Idempotency | null };

/** Freezes the samples, writes the run and its opening audit row, and sets it going. A refusal leaves nothing. */
export async function launchRun(
  context: ActorContext,
  launch: Launch,
  idempotency: Idempotency | null = null,
): Promise<RunRow> {
  const { draft: run, systems } = launch;
  const ref = { workspace_id: context.workspaceId, id: run.id };
  const files = new RunFiles(context, run);
  await retryStorage(() => coordinatorOf(context.env, ref).expect({ ...ref, region: run.region }));
  let row: RunRow | undefined;
  try {
    const settings: RunFile[] = [[files.piiTerms, JSON.stringify(launch.piiTerms)]];
    if (systems.some((system) => system !== null)) settings.push([files.systems, JSON.stringify(systems)]);
    const blocks = await writeSamples(files, run, launch.samples, settings);
    const [spec, place] = await Promise.all([launch.complete(), findPlace(context, launch, run)]);
    const planned = spec.reused_runs ? await copyReused(context, spec, blocks, systems) : { run: spec, blocks };
    row = await insertRun(context, { ...launch, ...planned, idempotency }, place);
  } catch (error) {
    // The write may have failed after it took effect, and then the run exists.
    row = await findRow(context, runs, run.id);
    if (!row) {
      await discardFiles(context, files, ref).catch((cause) => logFault("discard_failed", cause, { run: run.id }));
      const replayed = await findReplay(context, idempotency);
      if (replayed) return replayed;
      throw error;
    }
  }
  await wake(context, ref, row);
  return row;
}

/** If this fails, the coordinator's alarm does it. */
async function discardFiles({ env }: Tenant, files: RunFiles, ref: RunRef): Promise<void> {
  await files.deleteAll(files.root);
  await coordinatorOf(env, ref).forget();
}

/** The run that an earlier request with this key started. */
export async function findReplay(tenant: Tenant, idempotency: Idempotency | null): Promise<RunRow | undefined> {
  if (!idempotency) return undefined;
  const [row] = await tenant.db
    .select({ id: runs.id, digest: runs.request_digest })
    .from(runs)
    .where(and(eq(runs.workspace_id, tenant.workspaceId), eq(runs.idempotency_key, idempotency.key)));
  if (!row) return undefined;
  if (row.digest === idempotency.requestDigest) return loadRun(tenant, row.id);
  throw new ApiError("conflict", `This Idempotency-Key started run ${row.id} with another request. Use a new key.`);
}

function countRuns({ workspaceId }: Tenant, ...conditions: (SQL | undefined)[]): SQL<number> {
  return sql<number>`(select count(*) from ${runs} where ${and(eq(runs.workspace_id, workspaceId), ...conditions)})`;
}

/** Refuses a run that may not be in progress now, whether it is new or resumed. Gives the guard under which it may. */
async function requireAdmission(
  tenant: Tenant,
  { purpose, series }: Pick<RunRow, "purpose" | "series">,
  criterionId: string | null,
): Promise<SQL> {
  const running = eq(runs.status, "RUNNING");
  const hasRoom = sql`${countRuns(tenant, running)} < ${MAX_RUNNING_RUNS}`;
  const isRival = [
    eq(runs.criterion_id, criterionId ?? ""),
    eq(runs.purpose, "calibration"),
    running,
    eq(runs.series, series),
  ];
  const rivals = purpose === "calibration" ? countRuns(tenant, ...isRival) : sql`0`;
  const state = await tenant.db.get<Record<"room" | "rivals", number>>(
    sql`select ${hasRoom} as room, ${rivals} as rivals`,
  );
  if (!state.room)
    throw new ApiError("rate_limited", `This workspace has ${MAX_RUNNING_RUNS} runs in progress. Wait for one to end.`);
  if (state.rivals > 0)
    throw new ApiError("conflict", `${criterionId} is already calibrating. Wait for it with ?wait=30.`);
  return sql`${hasRoom} and ${rivals} = 0`;
}

/** The numbers that a run would get now, if it is numbered, and the guard under which it may be inserted with them. */
interface Place {
  numbers: Pick<RunSpec, "attempt" | "suite"> | null;
  guard: SQL;
}

async function findPlace(tenant: Tenant, launch: Launch, run: RunSpec): Promise<Place> {
  const { suite, criterion_id } = runRecord(run);
  const sibling = suite ? eq(runs.suite_id, suite.id) : eq(runs.criterion_id, criterion_id ?? "");
  const isNumbered = launch.purpose === "eval" && launch.series.length > 0;
  const attemptsAtName = startedRuns(tenant, sibling, sql`name.value in (select value from json_each(${runs.series}))`);
  const mostAttempts = sql`(select max(${attemptsAtName}) from json_each(${JSON.stringify(launch.series)}) name)`;
  const [siblings, attempts] = isNumbered ? [startedRuns(tenant, sibling), mostAttempts] : [sql`0`, sql`0`];

  const [admitted, state] = await Promise.all([
    requireAdmission(tenant, launch, criterion_id),
    tenant.db.get<Record<"sources" | "siblings" | "attempts", number>>(
      sql`select ${sourcesExist(tenant, launch, run)} as sources, ${siblings} as siblings, ${attempts} as attempts`,
    ),
  ]);
  if (!state.sources) throw new ApiError("conflict", "Some of the samples were erased just now. Start the run again.");
  const numbers = { attempt: state.attempts + 1, suite: suite && { ...suite, version: state.siblings + 1 } };
  const guard = sql`${admitted} and ${siblings} = ${state.siblings}`;
  return { numbers: isNumbered ? numbers : null, guard };
}

async function insertRun(context: ActorContext, launch: Opening, firstPlace: Place): Promise<RunRow> {
  for (let round = 1; ; round++) {
    const place = round === 1 ? firstPlace : await findPlace(context, launch, launch.run);
    const run = { ...launch.run, ...place.numbers };
    // The first place was found before it was known which runs this one reuses.
    const guard = and(place.guard, sourcesExist(context, launch, run));
    try {
      const [inserted] = await commitReturning(context, { ...opening(context, { ...launch, run }), guard });
      return (inserted as [RunRow])[0];
    } catch (error) {
      const lostRace = isConflict(error);
      if (!lostRace || round === MAX_NUMBERING_TRIES || (await findReplay(context, launch.idempotency))) throw error;
    }
  }
}

function sourcesExist(tenant: Tenant, launch: Launch, { reused_runs: ids = [] }: RunSpec): SQL {
  if (ids.length === 0) return launch.sourcesExist;
  return sql`${launch.sourcesExist} and ${countRuns(tenant, inList(runs.id, ids), ne(runs.content, "erased"))} = ${ids.length}`;
}

function opening(
  tenant: Tenant,
  { run, purpose, series, datasetId, logSeqs, copiedFrom, idempotency, blocks }: Opening,
) {
  const { db, workspaceId } = tenant;
  const record = runRecord(run);
  const { id, created_at, project_id, criterion_id, gate, promote_if, certified, attempt, max_cost_usd } = record;
  const sealed = { id, frozen: run, series, results: null };
  const insert = db.insert(runs).values({
    ...{ ...sealed, workspace_id: workspaceId, created_at, project_id, purpose, max_cost_usd, blocks },
    name: run.name,
    status: "RUNNING",
    content: "held",
    resumes: 0,
    dataset_id: datasetId,
    copied_from: copiedFrom,
    criterion_id,
    suite_id: run.suite?.id,
    idempotency_key: idempotency?.key,
    request_digest: idempotency?.requestDigest,
    progress: { done: 0, total: lanesOf(run).length * run.sample_count },
    seal: sealRun(tenant, sealed),
  });
  const copies = db
    .insert(runLogs)
    .select(sql`select value, ${id}, key * ${run.repeats}, 0 from json_each(${JSON.stringify(logSeqs)})`);
  const links = run.reused_runs?.map((source_id) => ({ source_id, run_id: id })) ?? [];
  const writes = [insert.returning(), copies, ...(links.length > 0 ? [insertRows(tenant, runReuses, links)] : [])];
  const data = { purpose, criterion_id, gate, promote_if, certified, attempt, run_digest: digestOf(record) };
  return { event: { id: openingEventId(id), type: "run.started", subject: id, data }, writes };
}

export async function resumeRun(context: ActorContext, row: RunRow, maxCostUsd: number | null): Promise<RunRow> {
  const { id, status, content } = row;
  const refusal =
    status === "ERROR" && content !== "held"
      ? `The samples of run ${id} have been deleted, so it cannot go on. Start a new run.`
      : `Run ${id} is not in ERROR. Only a run that failed can be resumed.`;
  const changes = {
    resumes: row.resumes + 1,
    max_cost_usd: maxCostUsd,
    error: null,
    finished_at: null,
    sweep_at: null,
  };
  const admitted = status === "ERROR" ? await requireAdmission(context, row, row.criterion_id) : undefined;
  await commit(context, {
    event: { type: "run.resumed", subject: id, data: { max_cost_usd: maxCostUsd } },
    guard: and(stillIn(context, row, "ERROR", eq(runs.content, "held")), admitted),
    writes: [updateRun(context, id, { status: "RUNNING", ...changes })],
    conflict: () => new ApiError("conflict", refusal),
  }).finally(() => wake(context, row));
  return loadRun(context, id);
}
