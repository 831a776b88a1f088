import { eq, isNull } from "drizzle-orm";
import type { HonoRequest } from "hono";
import { z } from "zod";
import { requirePermission } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { eraseDataset } from "../content/datasets.ts";
import { digestOf } from "../core/digest.ts";
import { Gate } from "../core/gate/schema.ts";
import { validate } from "../core/input.ts";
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
import { awaitRun, cancelRun, settledRun } from "../engine/control.ts";
import { erasureOfRuns } from "../engine/erasure.ts";
import type { Idempotency } from "../engine/launch.ts";
import { findReplay, launchRun, resumeRun } from "../engine/launch.ts";
import { contentReason, listSamples, sampleFilter } from "../engine/read-samples.ts";
import { loadRun, loadUncheckedRun, specOf } from "../engine/run-row.ts";
import { findRow, listRows, matching } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { runs } from "../platform/schema/runs.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { deleteRun } from "../retention/deleted-runs.ts";
import { diffRuns } from "../runs/diff.ts";
import { dryRun } from "../runs/dry-run.ts";
import { streamOf } from "../runs/evidence.ts";
import { requirePrices } from "../runs/plan.ts";
import { planEval, readEvalAhead } from "../runs/plan-eval.ts";
import { samplesCsv } from "../runs/samples-csv.ts";
import { GATE_MEDIA_TYPES, gateResponse, readRun, recallGate } from "./gate.ts";
import { route } from "./http/route.ts";
import { presentRun, presentRuns } from "./present-run.ts";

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
