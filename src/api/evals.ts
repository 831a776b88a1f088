import { eq, isNull } from "drizzle-orm";
import type { HonoRequest } from "hono";
import pLimit from "p-limit";
import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { requirePermission } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { eraseDataset } from "../content/datasets.ts";
import { lengthOf } from "../core/chat.ts";
import { digestOf } from "../core/digest.ts";
import { ownGate } from "../core/gate/decide.ts";
import { Gate } from "../core/gate/schema.ts";
import { validate } from "../core/input.ts";
import { MAX_LIST_PAGE_BYTES, PLATFORM } from "../core/limits.ts";
import { spotCheckIdsOf } from "../core/report/report.ts";
import { runRecord } from "../core/run/records.ts";
import { failingValue } from "../core/run/spec.ts";
import { Deleted, listOf } from "../core/schemas/fields.ts";
import {
  CostCap,
  DiffQuery,
  DryRun,
  GateQuery,
  IdempotencyHeader,
  NewRun,
  Run,
  RunDiff,
  RunListQuery,
  RunSample,
  SampleQuery,
  WaitQuery,
} from "../core/schemas/runs.ts";
import { shownResults } from "../core/v1/lift.ts";
import { awaitRun, cancelRun, liveProgress, settledRun } from "../engine/control.ts";
import { erasureOfRuns } from "../engine/erasure.ts";
import type { Idempotency } from "../engine/launch.ts";
import { findReplay, launchRun, resumeRun } from "../engine/launch.ts";
import { contentReason, listSamples, sampleFilter } from "../engine/read-samples.ts";
import { RunFiles } from "../engine/run-files.ts";
import {
  integrityError,
  isIntact,
  loadRun,
  loadUncheckedRun,
  requireIntact,
  specOf,
  stateOf,
  systemsOf,
} from "../engine/run-row.ts";
import { findRow, listRows, matching } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { runs } from "../platform/schema/runs.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { deleteRun } from "../retention/deleted-runs.ts";
import { diffRuns } from "../runs/diff.ts";
import { dryRun } from "../runs/dry-run.ts";
import { streamOf } from "../runs/evidence.ts";
import { BLANK_SPEC, requirePrices } from "../runs/plan.ts";
import { planEval, readEvalAhead } from "../runs/plan-eval.ts";
import { samplesCsv } from "../runs/samples-csv.ts";
import { GATE_MEDIA_TYPES, gateResponse, readRun, recallGate } from "./gate.ts";
import { route } from "./http/route.ts";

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

export function idempotencyOf(request: HonoRequest, body: unknown): Idempotency | null {
  const key = validate(IdempotencyHeader, { "idempotency-key": request.header("idempotency-key") })["idempotency-key"];
  return key === undefined ? null : { key, requestDigest: digestOf([request.path, body]) };
}

export const evalRoutes = [
  route(
    {
      method: "post",
      path: "/v1/evals",
      summary: "Start a run",
      scope: "evals:write",
      headers: IdempotencyHeader,
      query: WaitQuery,
      body: NewRun,
      status: 201,
      response: Run,
      otherResponses: { 200: DryRun },
    },
    async ({ caller, body, query, http }) => {
      if (body.dry_run) return Response.json(await dryRun(await planEval(await readEvalAhead(caller, body), body)));
      const idempotency = idempotencyOf(http.req, body);
      const [replayed, planner] = await Promise.all([findReplay(caller, idempotency), readEvalAhead(caller, body)]);
      const row = replayed ?? (await launchRun(caller, await planEval(planner, body), idempotency));
      const { dataset_id = "" } = body.sample_filters;
      if (body.consume_dataset && (await findRow(caller, datasets, dataset_id))?.digest === row.frozen.dataset_digest)
        await eraseDataset(caller, dataset_id);
      return presentRun(caller, await settledRun(caller, row, query.wait));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals",
      summary: "List runs",
      scope: "evals:read",
      query: RunListQuery,
      response: listOf(Run),
    },
    ({ caller, query }) => {
      const filters = (["project_id", "name", "status", "suite_id", "criterion_id"] as const).map((name) =>
        matching(runs[name], query[name]),
      );
      return listRows(
        caller,
        runs,
        query,
        (rows) => presentRuns(caller, rows),
        eq(runs.purpose, "eval"),
        isNull(runs.deleted),
        ...filters,
      );
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/{id}",
      summary: "Get a run",
      scope: "evals:read",
      query: WaitQuery,
      response: Run,
    },
    async ({ caller, params, query }) => presentRun(caller, await awaitRun(caller, params.id, query.wait)),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/gate",
      summary: "Decide whether a run passes",
      scope: "evals:read",
      query: GateQuery,
      response: Gate,
      otherResponses: { 412: Gate },
      mediaTypes: Object.values(GATE_MEDIA_TYPES),
      recall: recallGate,
      readWithKey: (owner, { id = "" }) => readRun(owner, id),
    },
    async ({ caller, params, query, http, early }) =>
      gateResponse(caller, http.req.url, early ?? (await readRun(caller, params.id)), query),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/samples",
      summary: "List a run's samples",
      scope: "evals:read",
      query: SampleQuery,
      response: listOf(RunSample).extend({ content_reason: z.string().describe("As `content.reason` in evidence.") }),
      mediaTypes: ["text/csv"],
    },
    async ({ caller, params, query }) => {
      if (query.with_content) requirePermission(caller, "content:read");
      const row = await loadRun(caller, params.id);
      const withContent = query.with_content && (await loadWorkspace(caller)).request_logging;
      const selection = { ...query, withContent, keep: sampleFilter(specOf(row), query) };
      const content_reason = contentReason(row, query.with_content, withContent);
      if (query.format === "json") return { ...(await listSamples(caller, row, selection)), content_reason };
      const headers = {
        "content-type": "text/csv; charset=utf-8",
        "content-disposition": `attachment; filename="${row.id}.csv"`,
        "x-assay-content": content_reason,
      };
      return new Response(streamOf(samplesCsv(caller, row, selection)), { headers });
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/diff",
      summary: "Compare a run with an earlier one",
      scope: "evals:read",
      query: DiffQuery,
      response: RunDiff,
    },
    async ({ caller, params, query }) => {
      const [later, earlier] = await Promise.all([
        loadRun(caller, params.id),
        loadRun(caller, query.against, "against"),
      ]);
      return diffRuns(caller, later, earlier, query.limit);
    },
  ),
  route(
    { method: "post", path: "/v1/evals/{id}/cancel", summary: "Cancel a run", scope: "evals:write", response: Run },
    async ({ caller, params }) => presentRun(caller, await cancelRun(caller, params.id)),
  ),
  route(
    {
      method: "post",
      path: "/v1/evals/{id}/resume",
      summary: "Resume a run that failed",
      scope: "evals:write",
      query: WaitQuery,
      body: z.strictObject({ max_cost_usd: CostCap.nullable().optional() }),
      response: Run,
    },
    async ({ caller, params, query, body }) => {
      const row = await loadRun(caller, params.id);
      const { max_cost_usd = row.max_cost_usd } = body;
      requirePrices(row.frozen.model_pins, max_cost_usd);
      const resumed = await resumeRun(caller, row, max_cost_usd);
      return presentRun(caller, await settledRun(caller, resumed, query.wait));
    },
  ),
  route(
    { method: "delete", path: "/v1/evals/{id}", summary: "Delete a run", scope: "evals:write", response: Deleted },
    async ({ caller, params: { id } }) => {
      await deleteRun(caller, id);
      return { id, deleted: true as const };
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/evals/{id}/content",
      summary: "Erase a run's content",
      scope: "evals:write",
      response: Deleted,
    },
    async ({ caller, params }) => {
      const { id } = await loadUncheckedRun(caller, params.id);
      const { check, guard, writes, sweep } = erasureOfRuns(caller, [id]);
      await check();
      await commit(caller, { event: { type: "run.content_erased", subject: id }, guard, writes });
      await sweep();
      return { id, deleted: true as const };
    },
  ),
];
