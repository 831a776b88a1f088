// A run's row as the API shows it.

import pLimit from "p-limit";
import type { Caller } from "../access/caller.ts";
import { lengthOf } from "../core/chat.ts";
import { ownGate } from "../core/gate/decide.ts";
import { MAX_LIST_PAGE_BYTES, PLATFORM } from "../core/limits.ts";
import { spotCheckIdsOf } from "../core/report/report.ts";
import { runRecord } from "../core/run/records.ts";
import { failingValue } from "../core/run/spec.ts";
import type { Run } from "../core/schemas/runs.ts";
import { shownResults } from "../core/v1/lift.ts";
import { liveProgress } from "../engine/control.ts";
import { RunFiles } from "../engine/run-files.ts";
import { integrityError, isIntact, requireIntact, specOf, stateOf, systemsOf } from "../engine/run-row.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { BLANK_SPEC } from "../runs/plan.ts";

export async function presentRun(
  caller: Caller,
  row: RunRow,
  room = { characters: MAX_LIST_PAGE_BYTES },
): Promise<Run> {
  requireIntact(caller, row);
  const { status, error, finished_at, max_cost_usd, sweep_at } = row;
  const spec = specOf(row);
  const record = runRecord(spec);
  // Without logging, a run that failed holds its content until it can no longer be resumed.
  const isHeldForResume = !spec.content_kept && status === "ERROR" && row.content === "held";
  const content: Run["content"] =
    (spec.content_kept || isHeldForResume) && row.content !== "expired" ? row.content : "not_kept";
  const isHeld = status === "RUNNING" || content === "held" || (content === "partly_erased" && status === "DONE");
  const mayReadSystems = room.characters > 0 && isHeld && caller.permissions.has("content:read");
  const [progress, systems] = await Promise.all([
    liveProgress(caller, row),
    // The run may have ended, and its content gone, since the row was read.
    mayReadSystems ? systemsOf(new RunFiles(caller, spec), row).catch((): null[] => []) : [],
  ]);
  room.characters -= lengthOf(systems);
  const arms = record.arms.map((arm, position) => {
    const system_digest = arm.source.kind === "model" ? arm.source.system_digest : null;
    return { ...arm, system: systems[position] ?? null, system_digest };
  });
  const { tally, spotChecks } = stateOf(row);
  return {
    ...record,
    attempt: row.frozen.attempt,
    stop_early: spec.looks !== undefined,
    reuse: spec.reused_runs !== undefined,
    status,
    error,
    arms,
    max_cost_usd,
    progress,
    finished_at,
    content,
    content_expires_at: isHeldForResume ? sweep_at : null,
    lower_is_better: spec.scorers.filter((scorer) => failingValue(spec, scorer)).map(({ name }) => name),
    results: row.results && shownResults(spec, row.results),
    gate_result: tally && ownGate(spec, tally, spotChecks),
    ...(row.spot_checks && { spot_check_ids: spotCheckIdsOf(spotChecks) }),
  };
}

/** System prompts lie outside the rows by which a page is sized, so they have a limit of their own. */
export function presentRuns(caller: Caller, rows: RunRow[]): Promise<Run[]> {
  const room = { characters: MAX_LIST_PAGE_BYTES };
  return pLimit(PLATFORM.connectionsAwaitingHeaders).map(rows, (row) =>
    isIntact(caller, row) ? presentRun(caller, row, room) : editedRun(row),
  );
}

/** One run with a broken seal must not hide the others. It is listed as an error, with nothing that the seal covers. */
function editedRun(row: RunRow): Run {
  const { id, created_at, project_id, progress, finished_at, max_cost_usd, suite_id } = row;
  const suite = suite_id === null ? null : { id: suite_id, name: "", version: 0 };
  const record = runRecord({ ...BLANK_SPEC, id, created_at, project_id, max_cost_usd, suite });
  const unknown = {
    arms: [],
    stop_early: false,
    reuse: false,
    content: "not_kept" as const,
    content_expires_at: null,
    lower_is_better: [],
    results: null,
    gate_result: null,
  };
  return { ...record, ...unknown, progress, finished_at, status: "ERROR", error: integrityError(id) };
}
