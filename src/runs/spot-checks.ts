// The life of a spot check: it is drawn, waits for labels, and is sealed with the last. The run's row carries what the
// gate reads of it, under the run's own seal, so deleting a spot check cannot bring back the judge's pass.

import { and, count, eq, isNotNull, isNull, type SQL, sql } from "drizzle-orm";
import type { z } from "zod";
import { type AuditEvent, commit, type Mutation } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import type { GateInput } from "../core/gate/decide.ts";
import { quoted } from "../core/gate/wording.ts";
import { MAX_SPOT_CHECK_ROUNDS } from "../core/limits.ts";
import { Tallier, type Tally } from "../core/results/tally.ts";
import type { RunSpec } from "../core/run/spec.ts";
import type { NewSpotCheck, SpotCheck, SpotCheckDryRun } from "../core/schemas/spot-checks.ts";
import type { Scorer } from "../core/scorers/scorers.ts";
import { coveredArms, requireSpotCheckSize, sizeOf } from "../core/spot/plan.ts";
import { judgedScorers, type SpotSummary, type TalliedRun, tallyRounds } from "../core/spot/sample.ts";
import { doneEventId, type SpotLabel, type SpotRecord } from "../core/spot/schema.ts";
import { erasedSamples } from "../engine/erasure.ts";
import { readLineage } from "../engine/read-samples.ts";
import { loadRun, sealRun, specOf, stateOf, updateRun } from "../engine/run-row.ts";
import { type DrawRequest, drawSpotCheck, sealSpotCheck, withSummary } from "../engine/spot-draw.ts";
import { tryUpdates } from "../engine/tries.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { now, SERVER_ACTOR } from "../platform/ids.ts";
import { byId, inList, loader, rowExists } from "../platform/rows.ts";
import { type RunRow, runLogs, runs } from "../platform/schema/runs.ts";
import { type SpotCheckRow, spotChecks, spotItems } from "../platform/schema/spot-checks.ts";
import { type ActorContext, loadWorkspace, type Tenant, tenantOf } from "../platform/tenant.ts";

/** Labellers and the run's other scores may commit at the same moment. */
const MAX_TRIES = 8;

/** Repeats `act`, which reads afresh, while it loses its commit to another request. */
export async function untilCommitted<T>(act: (conflict: () => ApiError) => Promise<T>): Promise<T> {
  const lostRace = new ApiError("conflict", "The spot check or its run changed meanwhile. Send the request again.");
  for (let tries = 1; ; tries++) {
    try {
      return await act(() => lostRace);
    } catch (error) {
      if (error !== lostRace || tries === MAX_TRIES) throw error;
    }
  }
}

function edited(id: string): ApiError {
  const message = `Spot check ${id} does not match its seal: the database was edited, or ASSAY_SEAL_KEY has changed. Restore it, or run the eval again.`;
  return new ApiError("integrity_error", message);
}

function intact(tenant: Tenant, row: SpotCheckRow): SpotCheckRow {
  const isIntact = row.seal === sealSpotCheck(tenant, row) && row.run_id === row.draw.run_id;
  if (!isIntact) throw edited(row.id);
  return row;
}

const loadUnchecked = loader(spotChecks, "spot check");

/** A spot check with its run. One that has nothing left to wait for, after an erasure or a crash, is finished first. */
export function loadSpotCheck(tenant: Tenant, id: string, param: string | null = null) {
  return untilCommitted(async (conflict) => {
    const check = intact(tenant, await loadUnchecked(tenant, id, param));
    const run = await loadRun(tenant, check.run_id);
    const isDue = check.outcome === null && !(await isWaiting(tenant, check, run));
    return isDue ? finish(tenant, check, run, conflict) : { check, run };
  });
}

/** The run, with any spot check finished whose last items have been erased. */
export async function withSpotChecksSettled(tenant: Tenant, run: RunRow): Promise<RunRow> {
  const open = run.content === "held" ? [] : (run.spot_checks ?? []).filter(({ open }) => open);
  let latest = run;
  for (const { ids } of open) latest = (await loadSpotCheck(tenant, ids.at(-1) as string)).run;
  return latest;
}

export const itemsOf = (id: string) => eq(spotItems.spot_check_id, id);
export const waitingItemsOf = (id: string) => and(itemsOf(id), isNull(spotItems.verdict));

async function isWaiting(tenant: Tenant, { id }: SpotCheckRow, run: RunRow): Promise<boolean> {
  const query = tenant.db.select({ places: spotItems.places }).from(spotItems).where(waitingItemsOf(id));
  const [waiting, isErased] = await Promise.all([
    run.content === "held" ? query.limit(1) : query,
    erasedSamples(tenant, run),
  ]);
  return waiting.some(({ places }) => places.some(([index]) => !isErased(index)));
}

async function labelsOf({ db }: Tenant, id: string): Promise<SpotLabel[]> {
  const found = await db
    .select({ item_id: spotItems.id, verdict: spotItems.verdict, actor: spotItems.actor })
    .from(spotItems)
    .where(itemsOf(id))
    .orderBy(spotItems.id);
  return found.flatMap(({ item_id, verdict, actor }) => (verdict && actor ? { item_id, verdict, actor } : []));
}

function rowsOf(tenant: Tenant, ids: string[]): Promise<SpotCheckRow[]> {
  return tenant.db
    .select()
    .from(spotChecks)
    .where(and(eq(spotChecks.workspace_id, tenant.workspaceId), inList(spotChecks.id, ids)))
    .then((rows) => rows.sort((a, b) => a.seq - b.seq));
}

/** The run's spot checks, unchecked, as they stood when its row was read. */
export async function recordsOf(tenant: Tenant, summaries: SpotSummary[]): Promise<SpotRecord[]> {
  const open = new Set(summaries.flatMap(({ ids, open }) => (open ? ids.slice(-1) : [])));
  const rows = await rowsOf(
    tenant,
    summaries.flatMap(({ ids }) => ids),
  );
  return Promise.all(
    rows.map(async ({ id, draw, outcome, samples }) => {
      const done = outcome && !open.has(id) ? { outcome, samples, labels: await labelsOf(tenant, id) } : null;
      return { id, draw, done };
    }),
  );
}

/** The samples and labels of these rounds. Throws unless each is as it was sealed. */
export async function roundsOf(tenant: Tenant, ids: string[]) {
  const rows = await rowsOf(tenant, ids);
  const missing = ids.find((id) => !rows.some((row) => row.id === id));
  if (missing) throw edited(missing);
  return Promise.all(
    rows.map(async (row) => {
      const { id, draw, outcome, samples } = intact(tenant, row);
      const labels = await labelsOf(tenant, id);
      if (digestOf(samples) !== draw.samples_digest || (outcome && digestOf(labels) !== outcome.labels_digest))
        throw edited(id);
      return { samples, labels };
    }),
  );
}

/** The ids of a spot check and of those that it extends. */
export function idsUpTo({ spot_checks }: RunRow, { id, draw }: SpotCheckRow): string[] {
  const ids = spot_checks?.find(({ score }) => score === draw.score)?.ids.slice(0, draw.round) ?? [];
  if (ids.at(-1) !== id) throw edited(id);
  return ids;
}

type FinishedState = GateInput & { tally: Tally };

async function tallied(tenant: Tenant, run: RunRow): Promise<TalliedRun> {
  const { spec, tally } = stateOf(run) as FinishedState;
  const tallier = new Tallier(spec);
  for await (const lineage of readLineage(tenant, run)) {
    for (const sample of lineage) tallier.add(sample);
  }
  return { spec, tally, tallier };
}

/** Holds while nothing more of the run's content has been erased. */
export async function contentGuard({ db }: Tenant, run: RunRow): Promise<SQL> {
  const erased = db.$count(runLogs, and(eq(runLogs.run_id, run.id), sql`${runLogs.erased} = 1`));
  return sql`${rowExists(runs, eq(runs.seq, run.seq), eq(runs.content, run.content))} and ${erased} = ${await erased}`;
}

let gateChanges = 0;

/** How often this isolate has changed a finished run's gate. */
export const gateChangeCount = () => gateChanges;
export const noteGateChange = () => void gateChanges++;

/** Commits a change to a run's spot checks, with what its gate and its retries read of them. */
async function changeGate(context: ActorContext, run: RunRow, spot_checks: SpotSummary[], mutation: Mutation) {
  const changed = { ...run, spot_checks, seal: sealRun(context, { ...run, spot_checks }) };
  const writes = [updateRun(context, run.id, { spot_checks, seal: changed.seal }), ...tryUpdates(context, changed)];
  const guard = and(rowExists(runs, eq(runs.seq, run.seq), eq(runs.seal, run.seal)), mutation.guard);
  await commit(context, { ...mutation, guard, writes: [...(mutation.writes ?? []), ...writes] }).finally(
    noteGateChange,
  );
  return changed;
}

async function finish(tenant: Tenant, check: SpotCheckRow, run: RunRow, conflict: () => Error) {
  const { id, draw } = check;
  const ids = idsUpTo(run, check);
  const rounds = await roundsOf(tenant, ids);
  const { labels = [] } = rounds.at(-1) ?? {};
  const { tally, results } = tallyRounds(await tallied(tenant, run), draw, rounds);
  const outcome = { finished_at: now(), labelled: labels.length, labels_digest: digestOf(labels), results };
  const changes = { outcome, seal: sealSpotCheck(tenant, { id, draw, outcome }) };
  const summaries = withSummary(run.spot_checks ?? [], { score: draw.score, ids, open: false, tally });
  const thisCheck = byId(tenant, spotChecks, id);
  const labelled = tenant.db.$count(spotItems, and(itemsOf(id), isNotNull(spotItems.verdict)));
  // Not the caller's own context: their Idempotency-Key belongs to the commit of their labels.
  const server = { ...tenantOf(tenant.env, tenant.workspaceId), actor: SERVER_ACTOR };
  const changed = await changeGate(server, run, summaries, {
    event: { id: doneEventId(id), type: "spot_check.done", subject: id, data: outcome },
    guard: and(rowExists(spotChecks, thisCheck, isNull(spotChecks.outcome)), sql`${labelled} = ${labels.length}`),
    writes: [tenant.db.update(spotChecks).set(changes).where(thisCheck)],
    conflict,
  });
  return { check: { ...check, ...changes }, run: changed };
}

/** People can label only what the workspace may show. */
export async function requireLogging(tenant: Tenant, run: RunRow): Promise<void> {
  const { request_logging } = await loadWorkspace(tenant);
  if (!run.frozen.content_kept) {
    const message = `Request logging was off when run ${run.id} started, so its answers are gone. Turn it on with PATCH /v1/workspace, and run again.`;
    throw new ApiError("logging_disabled", message);
  }
  if (request_logging) return;
  throw new ApiError(
    "logging_disabled",
    "Request logging is off, so no answer is shown. Turn it on with PATCH /v1/workspace.",
  );
}

export function judgedScorer(spec: RunSpec, name: string | undefined): Scorer {
  const judged = judgedScorers(spec.scorers);
  const [scorer, other] = judged.filter((each) => name === undefined || each.name === name);
  if (scorer && !other) return scorer;
  if (judged.length === 0) throw invalid(`No judge scored run ${spec.id}, so there is nothing to spot check.`, "score");
  throw invalid(
    `Set score, or --score in assay label, to one of the run's judged scores: ${judged.map(({ name }) => quoted(name)).join(", ")}.`,
    "score",
  );
}

/** Checks a request for a spot check, and settles its size. */
async function planDraw(tenant: Tenant, run: RunRow, body: NewSpotCheck): Promise<DrawRequest & { round: number }> {
  const { id } = run;
  const { spec, tally, spotChecks: summaries = [] } = stateOf(run);
  if (run.purpose === "calibration")
    throw invalid(`${id} is a calibration, whose answers people have labelled already.`);
  const scorer = judgedScorer(spec, body.score);
  const refuse = (message: string) => new ApiError("conflict", message);
  if (!tally) throw refuse(`Run ${id} is ${run.status}, and only a finished run can be spot checked.`);
  await requireLogging(tenant, run);
  if (run.content === "erased") throw refuse(`The content of run ${id} was erased, so nobody can label it. Run again.`);

  const { ids = [], open = false } = summaries.find(({ score }) => score === scorer.name) ?? {};
  if (open) throw refuse(`Spot check ${ids.at(-1)} of ${scorer.name} is open. Label its items first.`);
  const earlier = (await roundsOf(tenant, ids)).flatMap(({ samples }) => samples);
  const request = { scorer, size: body.size, drawn: earlier.length };
  const size = sizeOf(spec, tally, summaries, request);
  if (size === 0 || ids.length === MAX_SPOT_CHECK_ROUNDS) {
    throw refuse(`Spot checks of ${scorer.name} have drawn all that they may from run ${id}. Start another run.`);
  }
  if (body.size) requireSpotCheckSize(spec, scorer, body.size, earlier.length, "size");
  return { scorer, size, earlier, round: ids.length + 1 };
}

export async function dryDraw(
  tenant: Tenant,
  runId: string,
  body: NewSpotCheck,
): Promise<z.infer<typeof SpotCheckDryRun>> {
  const run = await withSpotChecksSettled(tenant, await loadRun(tenant, runId));
  const { scorer, size, round } = await planDraw(tenant, run, body);
  const models = modelsOf(run, coveredArms(specOf(run), scorer));
  return { object: "assay.spot_check.dry_run", run_id: runId, score: scorer.name, round, size, models };
}

/** Gives the new spot check's id. */
export function startSpotCheck(context: ActorContext, runId: string, body: NewSpotCheck): Promise<string> {
  return untilCommitted(async (conflict) => {
    const run = await withSpotChecksSettled(context, await loadRun(context, runId));
    const request = await planDraw(context, run, body);
    const guard = await contentGuard(context, run);
    const draw = await drawSpotCheck(context, run, await tallied(context, run), request, run.spot_checks ?? []);
    const [event] = draw.events as [AuditEvent];
    await changeGate(context, run, draw.summaries, { event, guard, writes: draw.writes, conflict });
    return event.subject;
  });
}

const modelsOf = ({ frozen }: RunRow, arms: number[]) => arms.flatMap((arm) => frozen.arms[arm]?.label ?? []);

export async function getSpotCheck(tenant: Tenant, id: string): Promise<SpotCheck> {
  const { check, run } = await loadSpotCheck(tenant, id);
  const { created_at, draw, outcome } = check;
  const { run_id, score, round, size, item_count } = draw;
  const [given] = outcome
    ? [outcome]
    : await tenant.db
        .select({ labelled: count(spotItems.verdict) })
        .from(spotItems)
        .where(itemsOf(id));
  return {
    ...{ id, object: "assay.spot_check", created_at, status: outcome ? "done" : "open" },
    ...{ run_id, score, round, size, models: modelsOf(run, draw.arms), item_count, labelled: given?.labelled ?? 0 },
    ...{ finished_at: outcome?.finished_at ?? null, results: outcome?.results ?? null },
  };
}
