import { and, eq } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { type AuditEvent, commit, eventWrite } from "../../audit/commit.ts";
import { canonicalJson } from "../../core/digest.ts";
import { ownGate } from "../../core/gate/decide.ts";
import { claimDigest, closingEventId, contentDigest, LineageHasher } from "../../core/proof/bundle.ts";
import { resultsOf } from "../../core/results/results.ts";
import { Tallier, type Tally } from "../../core/results/tally.ts";
import type { RunSpec } from "../../core/run/spec.ts";
import { criterionOf } from "../../core/scorers/scorers.ts";
import { unknownModel } from "../../core/stats/calibration.ts";
import { recordOf } from "../../core/v1/lift.ts";
import { isConflict } from "../../platform/errors.ts";
import { now, SERVER_ACTOR } from "../../platform/ids.ts";
import { usage } from "../../platform/schema/models.ts";
import type { Block, Progress, RunError, RunRow } from "../../platform/schema/runs.ts";
import { runs } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { assembleContent, assembleLineage } from "../assemble.ts";
import { afterLateWrites, afterResumeWindow } from "../erasure.ts";
import { ObjectCache } from "../object-cache.ts";
import type { Spend, Spending } from "../protocol.ts";
import { NO_SPEND } from "../protocol.ts";
import { type RunFile, RunFiles } from "../run-files.ts";
import { sealRun, stillIn, updateRun } from "../run-row.ts";
import { drawRequired } from "../spot-draw.ts";
import { TaskGrid } from "../task-grid.ts";
import { tryWrites } from "../tries.ts";
import type { OutcomeStore } from "./outcome-store.ts";
import type { RunState } from "./run-state.ts";

/** Well inside the subrequests that one invocation may make. */
const READS_PER_PASS = 5000;

/**
 * Stores the content that the run keeps, by block, and notes its digests. False means that another pass is needed.
 * A crash between the two leaves a chunk that the next pass writes again.
 */
export async function storeContent({ tenant, store, dispatcher }: RunState, blocks: Block[]): Promise<boolean> {
  const { grid, states } = dispatcher;
  if (!grid.run.content_kept) return true;
  const files = new RunFiles(tenant, grid.run);
  const objects = new ObjectCache();
  let reads = 0;
  for (let block = store.blocksWithContent(); block < blocks.length; block++) {
    if (reads > READS_PER_PASS) return false;
    const outcomes = states.reportsOf(block);
    reads += 1 + new Set(outcomes.map(({ report }) => report)).size;
    const contents = await assembleContent(files, grid, block, outcomes, objects);
    await files.write(files.content(block), contents.map((content) => JSON.stringify(content)).join("\n"));
    store.setContentDigests(block, contents.map(contentDigest));
  }
  return true;
}

/** Stores the lineage, tallies it, stores the claim that commits to both, and marks the run as done. */
export async function finishRun(
  tenant: Tenant,
  row: RunRow,
  store: OutcomeStore,
  totals: Totals,
  finished_at: string,
): Promise<void> {
  const grid = new TaskGrid(row);
  const spec = grid.run;
  const files = new RunFiles(tenant, spec);
  const tallier = new Tallier(spec);
  const hasher = new LineageHasher();
  function lineageOf(block: number): RunFile {
    const digests = store.contentDigests(block);
    const lines = assembleLineage(grid, block, store.outcomes(block)).map((entry, offset) => {
      entry.content_digest = digests?.[offset] ?? null;
      tallier.add(entry);
      return hasher.add(entry);
    });
    return [files.lineage(block), lines.join("\n")];
  }
  await files.writeAll(grid.blocks.keys().map(lineageOf));
  const tally = tallier.tally();
  const [results, gate] = [resultsOf(spec, tally), ownGate(spec, tally)];
  const claim = { run: recordOf(row.frozen), finished_at, results, gate, lineage_digest: hasher.digest() };
  await files.write(files.claim, canonicalJson(claim));

  const event = {
    id: closingEventId(row.id),
    type: "run.finished",
    subject: row.id,
    data: { claim_digest: claimDigest(claim) },
  };
  const draw = await drawRequired(tenant, row, { spec, tally, tallier });
  const sealed = { results: tally, spot_checks: draw.summaries.length > 0 ? draw.summaries : null };
  const seal = sealRun(tenant, { ...row, ...sealed });
  const changes = {
    ...sealed,
    status: "DONE" as const,
    blocks: row.blocks,
    finished_at,
    seal,
    sweep_at: afterLateWrites(),
  };
  const consequences = [
    ...tryWrites(tenant, spec, tally, finished_at, draw.summaries),
    ...staleCalibrations(tenant, spec, tally),
    ...draw.writes,
    ...draw.events.map((drawn) => eventWrite({ ...tenant, actor: SERVER_ACTOR }, drawn)),
  ];
  const steps = grid.lanes.length * tally.sample_count;
  await end(tenant, row, { ...totals, progress: { done: steps, total: steps } }, event, changes, consequences);
}

/** A judge that has answered under a name which its calibration never saw is not the judge that was measured. */
function staleCalibrations({ db, workspaceId }: Tenant, { scorers }: RunSpec, { per_model }: Tally) {
  return scorers.flatMap((scorer, position) => {
    const { id = "", calibration } = criterionOf(scorer) ?? {};
    const name = unknownModel(
      calibration,
      per_model.flatMap(({ scores }) => scores[position]?.judged_by ?? []),
    );
    if (!calibration || name === undefined) return [];
    const ofCriterion = [
      eq(runs.workspace_id, workspaceId),
      eq(runs.criterion_id, id),
      eq(runs.purpose, "calibration"),
    ];
    return db
      .update(runs)
      .set({ judge_replaced_by: name })
      .where(and(...ofCriterion, eq(runs.created_at, calibration.calibrated_at)));
  });
}

interface Totals {
  spending: Spending;
  progress: Progress;
}

/** These write running totals, not increments, so they can be repeated. */
function usageWrites({ db, workspaceId }: Tenant, row: RunRow, spending: Spending) {
  const owner = { workspace_id: workspaceId, project_id: row.project_id, eval_run_id: row.id, at: row.created_at };
  const write = (id: string, model: string, spend: Spend) =>
    db
      .insert(usage)
      .values({ id, ...owner, model, ...spend })
      .onConflictDoUpdate({ target: usage.id, set: spend });
  return [...spending].flatMap(([model, { cut_short, ...spend }]) => [
    write(`${row.id} ${model}`, model, spend),
    ...(cut_short ? [write(`cut ${row.id} ${model}`, model, { ...NO_SPEND, calls: cut_short, cost_usd: null })] : []),
  ]);
}

export async function recordTotals(tenant: Tenant, row: RunRow, { spending, progress }: Totals): Promise<void> {
  await tenant.db.batch([updateRun(tenant, row.id, { progress }), ...usageWrites(tenant, row, spending)]);
}

/** The guard makes a run end exactly once. If a cancel or an earlier try got there first, this changes nothing. */
async function end(
  tenant: Tenant,
  row: RunRow,
  totals: Totals,
  event: AuditEvent,
  changes: Partial<RunRow>,
  more: BatchItem<"sqlite">[] = [],
) {
  const update = updateRun(tenant, row.id, { ...changes, progress: totals.progress });
  const writes = [update, ...usageWrites(tenant, row, totals.spending), ...more];
  try {
    await commit({ ...tenant, actor: SERVER_ACTOR }, { event, guard: stillIn(tenant, row, "RUNNING"), writes });
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
}

export function markFailed(tenant: Tenant, row: RunRow, totals: Totals, error: RunError): Promise<void> {
  return end(
    tenant,
    row,
    totals,
    { type: "run.failed", subject: row.id, data: { code: error.code } },
    { status: "ERROR", error, finished_at: now(), sweep_at: row.frozen.content_kept ? null : afterResumeWindow() },
  );
}
