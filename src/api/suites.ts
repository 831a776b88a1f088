import { isNotNull, isNull, type SQL } from "drizzle-orm";
import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { Deleted, listOf, PageQuery } from "../core/schemas/fields.ts";
import { IdempotencyHeader, type Run, WaitQuery } from "../core/schemas/runs.ts";
import { awaitRun, settledRun } from "../engine/control.ts";
import { findReplay, launchRun } from "../engine/launch.ts";
import { listRows, matching, type PageQuery as Paging, publicFields } from "../platform/rows.ts";
import { type SuiteRow, suites } from "../platform/schema/publishing.ts";
import { runs } from "../platform/schema/runs.ts";
import { planSuiteRun } from "../publishing/plan-suite.ts";
import {
  NewSuite,
  NewSuiteRun,
  Suite,
  SuiteChanges,
  SuiteListQuery,
  SuiteRun,
  SuiteRunListQuery,
} from "../publishing/suite-schema.ts";
import { changeSuite, createSuite, deleteSuite, loadSuite, runsOf, suiteOf } from "../publishing/suites.ts";
import { idempotencyOf } from "./evals.ts";
import { route } from "./http/route.ts";
import { presentRun, presentRuns } from "./present-run.ts";

function present(row: SuiteRow): z.infer<typeof Suite> {
  const { templated: _, ...fields } = publicFields(row);
  return { ...fields, object: "assay.eval.suite" };
}

const STATUSES = { RUNNING: "running", DONE: "completed", ERROR: "failed", CANCELLED: "cancelled" } as const;

function suiteRun(run: Run): SuiteRun {
  const { id, object, created_at, project_id, actor, template_id, template_version, routing_policy_id } = run;
  const { promote_if, progress, error, finished_at, warnings, results } = run;
  const suite = suiteOf(run);
  const nullReasons = results?.per_model.flatMap(({ model, metrics }) => {
    const reasons = metrics.flatMap(({ metric, score_refused }) => (score_refused ? [[metric, score_refused]] : []));
    return reasons.length > 0 ? [[model, Object.fromEntries(reasons)]] : [];
  });
  return {
    ...{ id, object, created_at, project_id, actor, template_id, template_version, routing_policy_id },
    status: STATUSES[run.status],
    suite_id: suite.id,
    version: suite.version,
    attempt: run.attempt ?? 1,
    staged: suite.staged ?? [],
    models: run.arms.map(({ label }) => label),
    metrics: run.metrics.map(({ name }) => name),
    case_count: run.sample_count,
    passed: results && run.gate_result?.pass === true,
    scores: results?.scores ?? null,
    intervals: results?.intervals ?? null,
    counts: results?.counts ?? null,
    null_reasons: Object.fromEntries(nullReasons ?? []),
    ...{ promote_if, progress, error, finished_at, warnings },
  };
}

function listRuns(tenant: Caller, query: Paging, ...conditions: (SQL | undefined)[]) {
  return listRows(
    tenant,
    runs,
    query,
    async (rows) => (await presentRuns(tenant, rows)).map(suiteRun),
    isNull(runs.deleted),
    ...conditions,
  );
}

const editable = { table: suites, schema: Suite };

export const suiteRoutes = [
  route(
    {
      method: "post",
      path: "/v1/evals/suites",
      summary: "Create a suite",
      idempotent: true,
      scope: "evals:write",
      body: NewSuite,
      status: 201,
      response: Suite,
    },
    async ({ caller, body }) => present(await loadSuite(caller, await createSuite(caller, body))),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/suites",
      summary: "List suites",
      scope: "evals:read",
      query: SuiteListQuery,
      response: listOf(Suite),
    },
    ({ caller, query }) => {
      const filters = [matching(suites.project_id, query.project_id), matching(suites.template_id, query.template_id)];
      return listRows(caller, suites, query, (rows) => rows.map(present), ...filters);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/suites/{id}",
      summary: "Get a suite",
      editable,
      scope: "evals:read",
      response: Suite,
    },
    async ({ caller, params }) => present(await loadSuite(caller, params.id)),
  ),
  route(
    {
      method: "patch",
      path: "/v1/evals/suites/{id}",
      summary: "Change a suite",
      editable,
      scope: "evals:write",
      body: SuiteChanges,
      response: Suite,
    },
    async ({ caller, params, body }) => {
      await changeSuite(caller, await loadSuite(caller, params.id), body);
      return present(await loadSuite(caller, params.id));
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/evals/suites/{id}",
      summary: "Delete a suite",
      editable,
      scope: "evals:write",
      response: Deleted,
    },
    async ({ caller, params: { id } }) => {
      await deleteSuite(caller, await loadSuite(caller, id));
      return { id, deleted: true as const };
    },
  ),
  route(
    {
      method: "post",
      path: "/v1/evals/suites/{id}/runs",
      summary: "Run a suite",
      scope: "evals:write",
      headers: IdempotencyHeader,
      query: WaitQuery,
      body: NewSuiteRun,
      status: 201,
      response: SuiteRun,
    },
    async ({ caller, params, query, body, http }) => {
      const idempotency = idempotencyOf(http.req, body);
      const [suite, replayed] = await Promise.all([loadSuite(caller, params.id), findReplay(caller, idempotency)]);
      const row = replayed ?? (await launchRun(caller, await planSuiteRun(caller, suite, body), idempotency));
      return suiteRun(await presentRun(caller, await settledRun(caller, row, query.wait)));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/suites/{id}/runs",
      summary: "List a suite's runs",
      scope: "evals:read",
      query: PageQuery,
      response: listOf(SuiteRun),
    },
    async ({ caller, params, query }) =>
      listRuns(caller, query, runsOf(caller, (await loadSuite(caller, params.id)).id)),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/runs",
      summary: "List the runs of all suites",
      scope: "evals:read",
      query: SuiteRunListQuery,
      response: listOf(SuiteRun),
    },
    ({ caller, query }) => {
      const ofSuite = matching(runs.suite_id, query.suite_id) ?? isNotNull(runs.suite_id);
      return listRuns(caller, query, ofSuite, matching(runs.project_id, query.project_id));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/runs/{id}",
      summary: "Get a suite's run",
      scope: "evals:read",
      query: WaitQuery,
      response: SuiteRun,
    },
    async ({ caller, params, query }) =>
      suiteRun(await presentRun(caller, await awaitRun(caller, params.id, query.wait))),
  ),
];
