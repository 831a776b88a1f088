import { and, eq } from "drizzle-orm";
import { commit, type Mutation } from "../../audit/commit.ts";
import {
  type Approval,
  type ApprovalDecision,
  decisionEventId,
  decisionRecord,
  isSameActor,
} from "../../core/report/approval.ts";
import { ApiError } from "../../platform/errors.ts";
import { now } from "../../platform/ids.ts";
import { loader, rowExists } from "../../platform/rows.ts";
import { type ApprovalRow, approvals } from "../../platform/schema/approvals.ts";
import { loadTemplate } from "../../platform/template-store.ts";
import type { Caller } from "../http/caller.ts";
import { changedMeanwhile, loadCandidate, markPublished, requireEvals } from "../templates/publish.ts";
import { partyOf, presentApproval } from "./schema.ts";

export const loadApproval = loader(approvals, "approval");

/** A request keeps the controls under which it was made, and gains any that were turned on since. */
export async function approve(caller: Caller, id: string, comment: string | null): Promise<Approval> {
  const row = await loadPending(caller, id);
  const { template_id, template_version: version, report_id, evals_required } = row.request;
  const candidate = await loadCandidate(caller, template_id, { version, report_id: report_id ?? undefined });
  const { template, project, guard } = candidate;
  requireNoSurpriseRollback(row, template.published_version);
  const checked_run_ids = await requireEvals(caller, candidate, evals_required || project.evals_required);
  const outcome = { comment, published_version_at_decision: template.published_version, checked_run_ids };
  return settle(caller, row, "approved", outcome, { guard, writes: [markPublished(caller, candidate)] });
}

export async function reject(caller: Caller, id: string, comment: string | null): Promise<Approval> {
  const row = await loadPending(caller, id);
  const { published_version } = await loadTemplate(caller, row.template_id);
  const outcome = { comment, published_version_at_decision: published_version, checked_run_ids: [] };
  return settle(caller, row, "rejected", outcome);
}

async function loadPending(caller: Caller, id: string): Promise<ApprovalRow> {
  const row = await loadApproval(caller, id);
  const { requester, author, template_id, template_version } = row.request;
  if (row.status !== "pending") {
    throw new ApiError("conflict", `${id} is already ${row.status}. To publish, make a new request.`);
  }
  const interest = isSameActor(caller.actor, requester.actor)
    ? "made this request"
    : isSameActor(caller.actor, author) && `wrote version ${template_version} of ${template_id}`;
  if (!interest) return row;
  throw new ApiError("forbidden", `${caller.actor} ${interest}. Another actor with the scope approve must settle it.`);
}

/** Going back is allowed, but only by a request that was made in sight of the version that it replaces. */
function requireNoSurpriseRollback({ id, request }: ApprovalRow, published: number | null): void {
  const { template_id, template_version, published_version_at_request } = request;
  if (published === null || published <= template_version || published === published_version_at_request) return;
  throw new ApiError(
    "conflict",
    `Version ${published} of ${template_id} was published after ${id} was requested, so approving it would roll back to version ${template_version}. Reject it, and make a new request if that is meant.`,
  );
}

async function settle(
  caller: Caller,
  row: ApprovalRow,
  status: "approved" | "rejected",
  outcome: Omit<ApprovalDecision, "approver" | "decided_at">,
  { guard, writes = [] }: Pick<Mutation, "guard" | "writes"> = {},
): Promise<Approval> {
  const decision = { approver: partyOf(caller), decided_at: now(), ...outcome };
  const settled = presentApproval({ ...row, status, decision });
  const thisRow = eq(approvals.seq, row.seq);
  await commit(caller, {
    event: { id: decisionEventId(row.id), type: `approval.${status}`, subject: row.id, data: decisionRecord(settled) },
    guard: and(rowExists(approvals, thisRow, eq(approvals.status, "pending")), guard),
    writes: [caller.db.update(approvals).set({ status, decision }).where(thisRow), ...writes],
    conflict: () => changedMeanwhile(row.id),
  });
  return settled;
}
