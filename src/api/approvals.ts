import { z } from "zod";
import { APPROVAL_EVIDENCE, ApprovalSections } from "../core/proof/bundle.ts";
import { Approval } from "../core/report/approval.ts";
import { listOf } from "../core/schemas/fields.ts";
import { listRows, matching } from "../platform/rows.ts";
import { approvals } from "../platform/schema/publishing.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import { loadProject } from "../platform/tenant.ts";
import { approvalEvidence, approve, loadApproval, reject } from "../publishing/approvals.ts";
import { publish } from "../publishing/publish.ts";
import { readinessOf } from "../publishing/readiness.ts";
import {
  ApprovalListQuery,
  ApproveBody,
  DecisionBody,
  PublishRequest,
  presentApproval,
  Readiness,
  ReadinessQuery,
  Template,
} from "../publishing/template-schema.ts";
import { EvidenceQuery } from "../runs/evidence.ts";
import { Evidence } from "./evidence.ts";
import { route } from "./http/route.ts";
import { showTemplate } from "./templates.ts";

const ApprovalEvidence = Evidence.extend({
  object: z.literal(APPROVAL_EVIDENCE),
  ...ApprovalSections.shape,
}).meta({ id: "ApprovalEvidence" });

const deciding = { method: "post", scope: "approve", body: DecisionBody, response: Approval } as const;

export const approvalRoutes = [
  route(
    {
      method: "get",
      path: "/v1/templates/{id}/readiness",
      summary: "See what stands between a version and publishing",
      scope: "evals:read",
      query: ReadinessQuery,
      response: Readiness,
    },
    async ({ caller, params, query }) => {
      const { template, version } = await loadTemplateVersion(caller, params.id, query.version ?? "latest");
      return readinessOf(caller, await loadProject(caller, template.project_id), version);
    },
  ),
  route(
    {
      method: "post",
      path: "/v1/templates/{id}/publish",
      summary: "Publish a version, or ask for its approval",
      idempotent: true,
      scope: "evals:write",
      body: PublishRequest,
      response: Template,
      otherResponses: { 202: Approval },
    },
    async ({ caller, params, body }) => {
      const outcome = await publish(caller, params.id, body);
      if (typeof outcome === "number") return showTemplate(caller, params.id, outcome);
      return Response.json(outcome, { status: 202 });
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/approvals",
      summary: "List approvals",
      scope: "evals:read",
      query: ApprovalListQuery,
      response: listOf(Approval),
    },
    ({ caller, query }) => {
      const filters = (["project_id", "template_id", "status"] as const).map((name) =>
        matching(approvals[name], query[name]),
      );
      return listRows(caller, approvals, query, (rows) => rows.map(presentApproval), ...filters);
    },
  ),
  route(
    { method: "get", path: "/v1/approvals/{id}", summary: "Get an approval", scope: "evals:read", response: Approval },
    async ({ caller, params }) => presentApproval(await loadApproval(caller, params.id)),
  ),
  route(
    {
      ...deciding,
      path: "/v1/approvals/{id}/approve",
      summary: "Approve a request, which publishes its version",
      body: ApproveBody,
    },
    ({ caller, params, body }) => approve(caller, params.id, body),
  ),
  route({ ...deciding, path: "/v1/approvals/{id}/reject", summary: "Reject a request" }, ({ caller, params, body }) =>
    reject(caller, params.id, body.comment ?? null),
  ),
  route(
    {
      method: "get",
      path: "/v1/approvals/{id}/evidence",
      summary: "Export an approval's evidence",
      scope: "evals:read",
      query: EvidenceQuery,
      response: ApprovalEvidence,
    },
    async ({ caller, params, query }) => approvalEvidence(caller, await loadApproval(caller, params.id), query),
  ),
];
