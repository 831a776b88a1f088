import { eq } from "drizzle-orm";
import type { HonoRequest } from "hono";
import { z } from "zod";
import { requirePermission } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { ownGate } from "../core/gate/decide.ts";
import { Gate } from "../core/gate/schema.ts";
import { validate } from "../core/input.ts";
import { Deleted, listOf } from "../core/schemas/fields.ts";
import {
  CostCap,
  DryRun,
  GateQuery,
  IdempotencyHeader,
  NewRun,
  Run,
  RunListQuery,
  RunSample,
  SampleQuery,
  WaitQuery,
} from "../core/schemas/runs.ts";
import { awaitRun, cancelRun, liveProgress, resumeRun } from "../engine/control.ts";
import { erasureOfRun } from "../engine/erasure.ts";
import type { Idempotency } from "../engine/launch.ts";
import { findReplay, launchRun } from "../engine/launch.ts";
import { contentReason, listSamples, SAMPLE_FILTERS } from "../engine/read-samples.ts";
import { loadRun, loadUncheckedRun, requireIntact } from "../engine/run-row.ts";
import { listRows, matching } from "../platform/rows.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { runs } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { dryRun } from "../runs/dry-run.ts";
import { requirePrices } from "../runs/plan.ts";
import { planEval } from "../runs/plan-eval.ts";
import { GATE_MEDIA_TYPES, gateResponse, recallGate } from "./gate.ts";
import { route } from "./http/route.ts";

export async function presentRun(tenant: Tenant, row: RunRow): Promise<Run> {
  const { frozen, status, error, finished_at, results, max_cost_usd } = requireIntact(tenant, row);
  const content = frozen.content_kept && row.content !== "expired" ? row.content : "not_kept";
  const progress = await liveProgress(tenant, row);
  const gate_result = status === "DONE" && results ? ownGate(frozen, results) : null;
  return { ...frozen, max_cost_usd, status, error, progress, finished_at, content, results, gate_result };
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
      if (body.dry_run) return Response.json(await dryRun(await planEval(caller, body, null)));
      const idempotency = idempotencyOf(http.req, body);
      const row =
        (await findReplay(caller, idempotency)) ?? (await launchRun(caller, await planEval(caller, body, idempotency)));
      return presentRun(caller, query.wait > 0 ? await awaitRun(caller, row.id, query.wait) : row);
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
      const filters = (["project_id", "status", "suite_id", "criterion_id"] as const).map((name) =>
        matching(runs[name], query[name]),
      );
      return listRows(
        caller,
        runs,
        query,
        (rows) => Promise.all(rows.map((row) => presentRun(caller, row))),
        eq(runs.purpose, "eval"),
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
    },
    ({ caller, params, query, http }) => gateResponse(caller, http.req.url, params.id, query),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/samples",
      summary: "List a run's samples",
      scope: "evals:read",
      query: SampleQuery,
      response: listOf(RunSample).extend({ content_reason: z.string().describe("As `content.reason` in evidence.") }),
    },
    async ({ caller, params, query }) => {
      if (query.with_content) requirePermission(caller, "content:read");
      const row = await loadRun(caller, params.id);
      const withContent = query.with_content && (await loadWorkspace(caller)).request_logging;
      const samples = await listSamples(caller, row, {
        ...query,
        withContent,
        keep: query.filter && SAMPLE_FILTERS[query.filter],
      });
      return { ...samples, content_reason: contentReason(row, query.with_content, withContent) };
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
      return presentRun(caller, query.wait > 0 ? await awaitRun(caller, row.id, query.wait) : resumed);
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
      const { check, guard, writes, sweep } = erasureOfRun(caller, id);
      await check();
      await commit(caller, { event: { type: "run.content_erased", subject: id }, guard, writes });
      await sweep();
      return { id, deleted: true as const };
    },
  ),
];
