import { z } from "zod";
import { presentLogs } from "../content/logs.ts";
import { Log } from "../content/schema.ts";
import { MAX_LABEL_BODY_BYTES } from "../core/limits.ts";
import {
  type Agreement,
  Calibrate,
  Certificate,
  Criterion,
  CriterionChanges,
  Disagreement,
  Label,
  LabelCounts,
  NewCriterion,
  NewLabels,
  Power,
  PowerQuery,
} from "../core/schemas/criteria.ts";
import { Deleted, listOf, Name, PageQuery, ProjectPageQuery, QueryFlag } from "../core/schemas/fields.ts";
import { WaitQuery } from "../core/schemas/runs.ts";
import { samplesForEqualModels } from "../core/stats/noninferiority.ts";
import { awaitRun } from "../engine/control.ts";
import { launchRun } from "../engine/launch.ts";
import { integrityError } from "../engine/run-row.ts";
import type { CalibrationStatus } from "../judges/calibration-status.ts";
import {
  calibrationStatuses,
  calibrationStatusOf,
  certificateOf,
  loadCriterion,
} from "../judges/calibration-status.ts";
import { changeCriterion, createCriterion } from "../judges/criteria.ts";
import { agreementsOf, dealLogs } from "../judges/labellers.ts";
import { addLabels, isDisputed, labelCounts, listLabels, withdrawLabel } from "../judges/labels.ts";
import { listRows, matching, page } from "../platform/rows.ts";
import { criteria } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { listDisagreements } from "../runs/disagreements.ts";
import { planCalibration } from "../runs/plan-calibration.ts";
import { route } from "./http/route.ts";

function presentCriterion(
  { row, snapshot, latest, measured, edited }: CalibrationStatus,
  agreement: Agreement,
): Criterion {
  return {
    ...snapshot,
    object: "assay.criterion",
    created_at: row.created_at,
    project_id: row.project_id,
    calibrating: latest?.status === "RUNNING",
    calibration_run_id: latest?.id ?? null,
    calibration_error: edited ? integrityError(edited.id) : (latest?.error ?? null),
    warnings: measured?.frozen.warnings ?? [],
    agreement,
  };
}

async function presentCriteria(tenant: Tenant, statuses: CalibrationStatus[]): Promise<Criterion[]> {
  const agreements = await agreementsOf(
    tenant,
    statuses.map(({ row }) => row),
  );
  return statuses.map((status, position) => presentCriterion(status, agreements[position] as Agreement));
}

async function getCriterion(tenant: Tenant, id: string, waitSeconds = 0): Promise<Criterion> {
  const status = await calibrationStatusOf(tenant, await loadCriterion(tenant, id));
  if (status.latest?.status !== "RUNNING" || waitSeconds === 0)
    return (await presentCriteria(tenant, [status]))[0] as Criterion;
  await awaitRun(tenant, status.latest.id, waitSeconds);
  return getCriterion(tenant, id);
}

const editable = { table: criteria, schema: Criterion };

export const criterionRoutes = [
  route(
    {
      method: "post",
      path: "/v1/criteria",
      summary: "Create a criterion",
      idempotent: true,
      scope: "evals:write",
      body: NewCriterion,
      status: 201,
      response: Criterion,
    },
    async ({ caller, body }) => getCriterion(caller, await createCriterion(caller, body)),
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria",
      summary: "List criteria",
      scope: "evals:read",
      query: ProjectPageQuery,
      response: listOf(Criterion),
    },
    ({ caller, query }) =>
      listRows(
        caller,
        criteria,
        query,
        async (rows) => presentCriteria(caller, await calibrationStatuses(caller, rows)),
        matching(criteria.project_id, query.project_id),
      ),
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}",
      summary: "Get a criterion",
      editable,
      scope: "evals:read",
      query: WaitQuery,
      response: Criterion,
    },
    ({ caller, params, query }) => getCriterion(caller, params.id, query.wait),
  ),
  route(
    {
      method: "patch",
      path: "/v1/criteria/{id}",
      summary: "Change a criterion",
      editable,
      scope: "evals:write",
      body: CriterionChanges,
      response: Criterion,
    },
    async ({ caller, params, body }) => {
      await changeCriterion(caller, await loadCriterion(caller, params.id), body);
      return getCriterion(caller, params.id);
    },
  ),
  route(
    {
      method: "post",
      path: "/v1/criteria/{id}/calibrate",
      summary: "Measure a criterion's judge against labels",
      idempotent: true,
      scope: "evals:write",
      query: WaitQuery,
      body: Calibrate,
      status: 202,
      response: Criterion,
    },
    async ({ caller, params, query, body }) => {
      await launchRun(caller, await planCalibration(caller, await loadCriterion(caller, params.id), body));
      return getCriterion(caller, params.id, query.wait);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/disagreements",
      summary: "List what the judge got wrong",
      scope: "content:read",
      query: PageQuery,
      response: listOf(Disagreement),
    },
    async ({ caller, params, query }) => listDisagreements(caller, await loadCriterion(caller, params.id), query),
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/certificate",
      summary: "Get a criterion's certificate",
      scope: "evals:read",
      response: Certificate,
    },
    async ({ caller, params }) => certificateOf(caller, await loadCriterion(caller, params.id)),
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/power",
      summary: "Size a switch test",
      scope: "evals:read",
      query: PowerQuery,
      response: Power,
    },
    async ({ caller, params, query }) => {
      const { calibration, trust } = await getCriterion(caller, params.id);
      const required_samples = calibration && samplesForEqualModels(calibration, query.margin, query.disagreement);
      const isUsable = trust === "trusted" || trust === "stale";
      const reason = isUsable
        ? "No sample size is enough at this margin."
        : `The criterion is ${trust}. Add labels and calibrate it.`;
      return { ...query, required_samples, reason: required_samples === null ? reason : null };
    },
  ),
];

export const labelRoutes = [
  route(
    {
      method: "post",
      path: "/v1/criteria/{id}/labels",
      summary: "Label logs",
      idempotent: true,
      scope: "label",
      body: NewLabels,
      maxBodyBytes: MAX_LABEL_BODY_BYTES,
      status: 201,
      response: z.object({
        labelled: z.int(),
        outside_population: z.int().describe("Labels on logs that lack the population's tag. Calibration skips them."),
        counts: LabelCounts,
      }),
    },
    async ({ caller, params, body }) => {
      const criterion = await loadCriterion(caller, params.id);
      return { ...(await addLabels(caller, criterion, body.labels)), counts: await labelCounts(caller, criterion) };
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/labels",
      summary: "List labels",
      scope: "content:read",
      query: PageQuery.extend({ disputed: QueryFlag.describe("Only those of logs on which labellers differ.") }),
      response: listOf(Label).extend({ counts: LabelCounts }),
    },
    async ({ caller, params, query }) => {
      const criterion = await loadCriterion(caller, params.id);
      return {
        ...(await listLabels(caller, criterion, query, query.disputed ? isDisputed : undefined)),
        counts: await labelCounts(caller, criterion),
      };
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/labels/next",
      summary: "Take random logs to label, which no other labeller has in hand",
      scope: "content:read",
      orScope: "label",
      query: PageQuery.pick({ limit: true }).extend({
        second_opinion: QueryFlag.describe("Logs that only others have labelled, in place of unlabelled ones."),
      }),
      response: listOf(Log).extend({ criterion: z.string().describe("What to judge by: the judge's prompt.") }),
    },
    async ({ caller, params, query }) => {
      const criterion = await loadCriterion(caller, params.id);
      const logs = await presentLogs(caller, await dealLogs(caller, criterion, query));
      return { ...page(logs), criterion: criterion.judge_prompt };
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/criteria/{id}/labels/{request_id}",
      summary: "Withdraw a label",
      idempotent: true,
      scope: "label",
      query: z.strictObject({ actor: Name.optional().describe("For an admin: whose label.") }),
      response: Deleted,
    },
    async ({ caller, params, query }) => {
      await withdrawLabel(caller, await loadCriterion(caller, params.id), params.request_id, query.actor);
      return { id: params.request_id, deleted: true as const };
    },
  ),
];
