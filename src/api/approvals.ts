import { z } from "zod";
import { APPROVAL_EVIDENCE, ApprovalSections } from "../core/proof/approval-bundle.ts";
import { listOf } from "../core/schemas/fields.ts";
import { listRows, matching } from "../platform/rows.ts";
import { approvals } from "../platform/schema/publishing.ts";
import { approvalEvidence } from "../publishing/approval-evidence.ts";
import {
  ApprovalListQuery,
  ApproveBody,
  DecisionBody,
  presentApproval,
  ShownApproval,
} from "../publishing/approval-schema.ts";
import { approve, loadApproval, reject, reviewOf, withdraw } from "../publishing/approvals.ts";
import { submit } from "../publishing/proposal.ts";
import { proposeVersion } from "../publishing/publish.ts";
import { readinessOf } from "../publishing/readiness.ts";
import { PublishRequest, Readiness, ReadinessQuery, Template } from "../publishing/template-schema.ts";
import { EvidenceQuery } from "../runs/evidence.ts";
import { Evidence } from "./evidence.ts";
import { route } from "./http/route.ts";
import { editable, showTemplate } from "./templates.ts";

const ApprovalEvidence = Evidence.extend({
  object: z.literal(APPROVAL_EVIDENCE),
  ...ApprovalSections.shape,
}).meta({ id: "ApprovalEvidence" });

const deciding = { method: "post", scope: "approve", body: DecisionBody, response: ShownApproval } as const;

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
    ({ caller, params, query }) => readinessOf(caller, params.id, query.version ?? "latest"),
  ),
  route(
    {
      method: "post",
      path: "/v1/templates/{id}/publish",
      summary: "Publish a version, or ask for its approval",
      idempotent: true,
      editable,
      scope: "evals:write",
      body: PublishRequest,
      response: Template,
      otherResponses: { 202: ShownApproval },
    },
    async ({ caller, params, body }) => {
      const proposal = await proposeVersion(caller, params.id, body);
      const approval = await submit(caller, proposal);
      if (approval) return Response.json(approval, { status: 202 });
      return showTemplate(caller, params.id, proposal.basis?.version.version ?? "latest");
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/approvals",
      summary: "List approvals",
      scope: "evals:read",
      query: ApprovalListQuery,
      response: listOf(ShownApproval),
    },
    ({ caller, query }) => {
      // A promotion has the template of its report, and is no request to publish that.
      const wanted = { ...query, kind: query.kind ?? (query.template_id && "template") };
      const filters = (["project_id", "template_id", "kind", "status"] as const).map((name) =>
        matching(approvals[name], wanted[name]),
      );
      return listRows(caller, approvals, query, (rows) => rows.map(presentApproval), ...filters);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/approvals/{id}",
      summary: "Get an approval",
      scope: "evals:read",
      response: ShownApproval,
    },
    async ({ caller, params }) => {
      const row = await loadApproval(caller, params.id);
      return { ...presentApproval(row), ...(row.status === "pending" && (await reviewOf(caller, row))) };
    },
  ),
  route(
    {
      ...deciding,
      path: "/v1/approvals/{id}/approve",
      summary: "Approve a request, which makes its change live",
      body: ApproveBody,
    },
    ({ caller, params, body }) => approve(caller, params.id, body),
  ),
  route({ ...deciding, path: "/v1/approvals/{id}/reject", summary: "Reject a request" }, ({ caller, params, body }) =>
    reject(caller, params.id, body.comment ?? null),
  ),
  route(
    { ...deciding, path: "/v1/approvals/{id}/withdraw", summary: "Withdraw your own request", scope: "evals:write" },
    ({ caller, params, body }) => withdraw(caller, params.id, body.comment ?? null),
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
