import { and, eq, type SQL, sql } from "drizzle-orm";
import { tryToDrainOutbox } from "../audit/audit-log.ts";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { KB, MAX_RUN_SETTINGS_BYTES, MAX_RUNNING_RUNS } from "../core/limits.ts";
import { openingEventId } from "../core/proof/bundle.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { ApiError, isConflict, logFault } from "../platform/errors.ts";
import { retryStorage } from "../platform/retry.ts";
import { findRow } from "../platform/rows.ts";
import { type Block, type RunRow, runLogs, runs } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { wake } from "./control.ts";
import { coordinatorOf } from "./protocol.ts";
import { RunFiles } from "./run-files.ts";
import { loadRun, type RunRef, sealRun } from "./run-row.ts";
import type { Sample } from "./samples.ts";
import { writeSamples } from "./samples.ts";
import { lanesOf } from "./task-grid.ts";

/** Runs that start together compete for the next attempt number. */
const MAX_NUMBERING_TRIES = 20;

export interface Idempotency {
  key: string;
  requestDigest: string;
}

export interface Launch {
  /** Its `attempt` and its suite's `version` are filled in here. Reading the samples may add to its warnings. */
  run: RunSpec;
  purpose: RunRow["purpose"];
  series: string[];
  piiTerms: string[];
  samples: AsyncIterable<Iterable<Sample>>;
  /** The log behind each sample, if they are logs. */
  logSeqs: number[];
  /** Holds while nothing that the samples were copied from has been erased. */
  sourcesExist: SQL;
  idempotency: Idempotency | null;
}

/** Freezes the samples, writes the run and its opening audit row, and sets it going. A refusal leaves nothing. */
export async function launchRun(context: ActorContext, launch: Launch): Promise<RunRow> {
  const { run } = launch;
  const ref = { workspace_id: context.workspaceId, id: run.id };
  const files = new RunFiles(context, run);
  if (Buffer.byteLength(JSON.stringify(run)) > MAX_RUN_SETTINGS_BYTES) {
    const limit = MAX_RUN_SETTINGS_BYTES / KB;
    throw new ApiError(
      "too_large",
      `The run's prompts, assertions and pins are over ${limit} KB together. Shorten them.`,
    );
  }
  await retryStorage(() => coordinatorOf(context.env, ref).expect({ ...ref, region: run.region }));
  try {
    await files.write(files.piiTerms, JSON.stringify(launch.piiTerms));
    await insertRun(context, launch, await writeSamples(files, run, launch.samples));
  } catch (error) {
    // The write may have failed after it took effect, and then the run exists.
    if (!(await findRow(context, runs, run.id))) {
      await discardFiles(context, files, ref).catch((cause) => logFault("discard_failed", cause, { run: run.id }));
      const replayed = await findReplay(context, launch.idempotency);
      if (replayed) return replayed;
      throw error;
    }
  }
  // The thresholds are already in the outbox, ahead of any result; this puts them in the log as well.
  await tryToDrainOutbox(context);
  const row = await retryStorage(() => loadRun(context, run.id));
  await wake(context, ref);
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

async function insertRun(context: ActorContext, launch: Launch, blocks: Block[]): Promise<void> {
  const { db, workspaceId } = context;
  const countOf = (...conditions: (SQL | undefined)[]) =>
    sql<number>`(select count(*) from ${runs} where ${and(eq(runs.workspace_id, workspaceId), ...conditions)})`;
  const hasRoom = sql`${countOf(eq(runs.status, "RUNNING"))} < ${MAX_RUNNING_RUNS}`;
  const { suite, criterion_id } = launch.run;
  const sibling = suite ? eq(runs.suite_id, suite.id) : eq(runs.criterion_id, criterion_id ?? "");
  const isNumbered = launch.purpose === "eval" && launch.series.length > 0;
  const isRival = [
    sibling,
    eq(runs.purpose, "calibration"),
    eq(runs.status, "RUNNING"),
    eq(runs.series, launch.series),
  ];
  const rivals = launch.purpose === "calibration" ? countOf(...isRival) : sql`0`;
  const attemptsAtName = countOf(sibling, sql`name.value in (select value from json_each(${runs.series}))`);
  const mostAttempts = sql`(select max(${attemptsAtName}) from json_each(${JSON.stringify(launch.series)}) name)`;
  const [siblings, attempts] = isNumbered ? [countOf(sibling), mostAttempts] : [sql`0`, sql`0`];

  for (let tries = 1; ; tries++) {
    const state = await db.get<Record<"room" | "sources" | "rivals" | "siblings" | "attempts", number>>(
      sql`select ${hasRoom} as room, ${launch.sourcesExist} as sources, ${rivals} as rivals,
        ${siblings} as siblings, ${attempts} as attempts`,
    );
    if (!state.room) {
      throw new ApiError(
        "rate_limited",
        `This workspace has ${MAX_RUNNING_RUNS} runs in progress. Wait for one to end.`,
      );
    }
    if (!state.sources)
      throw new ApiError("conflict", "Some of the samples were erased just now. Start the run again.");
    if (state.rivals > 0)
      throw new ApiError("conflict", `${criterion_id} is already calibrating. Wait for it with ?wait=30.`);
    const numbers = { attempt: state.attempts + 1, suite: suite && { ...suite, version: state.siblings + 1 } };
    const run = isNumbered ? { ...launch.run, ...numbers } : launch.run;
    const guard = sql`${hasRoom} and ${launch.sourcesExist} and ${rivals} = 0 and ${siblings} = ${state.siblings}`;
    try {
      return await commit(context, { ...opening(context, { ...launch, run }, blocks), guard });
    } catch (error) {
      const lostRace = isConflict(error);
      if (!lostRace || tries === MAX_NUMBERING_TRIES || (await findReplay(context, launch.idempotency))) throw error;
    }
  }
}

function opening(tenant: Tenant, { run, purpose, series, logSeqs, idempotency }: Launch, blocks: Block[]) {
  const { db, workspaceId } = tenant;
  const { id, created_at, project_id, criterion_id, gate, promote_if, certified, attempt, max_cost_usd } = run;
  const sealed = { id, frozen: run, series, results: null };
  const insert = db.insert(runs).values({
    ...{ ...sealed, workspace_id: workspaceId, created_at, project_id, purpose, max_cost_usd, blocks },
    status: "RUNNING",
    content: "held",
    resumes: 0,
    dataset_id: run.sample_filters.dataset_id,
    criterion_id,
    suite_id: run.suite?.id,
    idempotency_key: idempotency?.key,
    request_digest: idempotency?.requestDigest,
    progress: { done: 0, total: lanesOf(run).length * run.sample_count },
    seal: sealRun(tenant, sealed),
  });
  const copies = db.insert(runLogs).select(sql`select value, ${id}, key, 0 from json_each(${JSON.stringify(logSeqs)})`);
  const data = { purpose, criterion_id, gate, promote_if, certified, attempt, run_digest: digestOf(run) };
  return { event: { id: openingEventId(id), type: "run.started", subject: id, data }, writes: [insert, copies] };
}
