import { and, desc, eq, sql } from "drizzle-orm";
import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { commit, eventWrite, type Mutation } from "../audit/commit.ts";
import { MAX_REJECTIONS_SHOWN } from "../core/limits.ts";
import {
  type ApprovalDecision,
  type ApprovalStatus,
  decisionEventId,
  decisionRecord,
  isSameActor,
} from "../core/report/approval.ts";
import { ApiError } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { loader, rowExists } from "../platform/rows.ts";
import { type ApprovalRow, approvals } from "../platform/schema/publishing.ts";
import { loadTemplate } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";
import { type ApproveBody, partyOf, presentApproval, type Review, type ShownApproval } from "./approval-schema.ts";
import { CANDIDATES } from "./candidates.ts";
import { proposeChange } from "./promote.ts";
import { changedMeanwhile, type Proposal, requireUnblocked } from "./proposal.ts";
import { proposeVersion } from "./publish.ts";
import { presentStanding, readinessOf } from "./readiness.ts";

export const loadApproval = loader(approvals, "approval");

/** Checks a waiting request again, as things are now. */
async function proposalOf(caller: Caller, { request }: ApprovalRow): Promise<Proposal> {
  const { template_id, template_version: version, promotion } = request;
  const report_id = request.report_id ?? undefined;
  if (!promotion) return proposeVersion(caller, template_id, { version, report_id }, request);
  return proposeChange(caller, await CANDIDATES[promotion.kind](caller, promotion.subject), report_id, request);
}

export async function approve(caller: Caller, id: string, body: z.output<typeof ApproveBody>): Promise<ShownApproval> {
  const row = await loadPending(caller, id);
  requireNoStake(caller, row);
  const proposal = await proposalOf(caller, row);
  const { surprise, guard, checked, serves, event } = proposal;
  const published = proposal.basis?.template.published_version ?? null;
  if (surprise) throw new ApiError("conflict", `${surprise} Reject it, and make a new request if that is meant.`);
  if (body.published_version !== undefined && body.published_version !== published) {
    const message = `The published version of ${row.template_id} is now ${published}, so this is not the change that you reviewed. Compare with that version, then approve again.`;
    throw new ApiError("conflict", message, "published_version");
  }
  requireUnblocked(proposal);
  if (body.live_state !== undefined && body.live_state !== proposal.live_state) {
    const message = `What ${id} would replace, or what would then serve, has changed since you reviewed it. Read it again, then approve with its new live_state.`;
    throw new ApiError("conflict", message, "live_state");
  }
  const checked_run_ids = checked.map((run) => run.id);
  const outcome = { comment: body.comment ?? null, published_version_at_decision: published, checked_run_ids };
  // A pin's or a policy's history can then be read from the rows that have it as their subject.
  const logged = row.request.promotion
    ? [eventWrite(caller, { ...event, data: { ...event.data, approval_id: id, serves } })]
    : [];
  return settle(caller, row, "approved", outcome, { guard, writes: [...proposal.writes, ...logged] });
}

export async function reject(caller: Caller, id: string, comment: string | null): Promise<ShownApproval> {
  const row = await loadPending(caller, id);
  requireNoStake(caller, row);
  return close(caller, row, "rejected", comment);
}

export async function withdraw(caller: Caller, id: string, comment: string | null): Promise<ShownApproval> {
  const row = await loadPending(caller, id);
  if (stakeOf(caller, row)) return close(caller, row, "withdrawn", comment);
  const owners = [...new Set([row.request.requester.actor, row.request.author])].join(" or ");
  throw new ApiError(
    "forbidden",
    `Only ${owners} may withdraw ${id}. Another actor with the scope approve may reject it.`,
  );
}

async function loadPending(caller: Caller, id: string): Promise<ApprovalRow> {
  const row = await loadApproval(caller, id);
  if (row.status === "pending") return row;
  throw new ApiError("conflict", `${id} is already ${row.status}. If the change is still wanted, make a new request.`);
}

function stakeOf({ actor }: Caller, { request }: ApprovalRow): string | null {
  const { requester, author, template_id, template_version, promotion } = request;
  if (isSameActor(actor, requester.actor)) return "made this request";
  if (!isSameActor(actor, author)) return null;
  if (!promotion) return `wrote version ${template_version} of ${template_id}`;
  return `${promotion.kind === "model" ? "staged the change to" : "made"} ${promotion.subject}`;
}

function requireNoStake(caller: Caller, row: ApprovalRow): void {
  const stake = stakeOf(caller, row);
  if (stake)
    throw new ApiError("forbidden", `${caller.actor} ${stake}. Another actor with the scope approve must settle it.`);
}

async function close(caller: Caller, row: ApprovalRow, status: "rejected" | "withdrawn", comment: string | null) {
  const { published_version } = await loadTemplate(caller, row.template_id);
  return settle(caller, row, status, {
    comment,
    published_version_at_decision: published_version,
    checked_run_ids: [],
  });
}

async function settle(
  caller: Caller,
  row: ApprovalRow,
  status: Exclude<ApprovalStatus, "pending">,
  outcome: Omit<ApprovalDecision, "approver" | "decided_at">,
  { guard, writes = [] }: Pick<Mutation, "guard" | "writes"> = {},
): Promise<ShownApproval> {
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

/** What the reviewer of a waiting request should know, beyond what it recorded. */
export async function reviewOf(caller: Caller, row: ApprovalRow): Promise<Review> {
  const rejections = await rejectionsOf(caller, row);
  const proposal = await proposalOf(caller, row).catch((error: unknown) => {
    // The staged pin may be gone, or the report edited. The request can still be read, and rejected.
    if (error instanceof ApiError && (error.status < 500 || error.code === "integrity_error")) return error;
    throw error;
  });
  if (proposal instanceof ApiError)
    return { live_state: "none", blockers: [proposal.message], suites: [], serves: [], rejections };
  const { live_state, surprise, blockers, serves, basis } = proposal;
  const { template_id, template_version } = row.request;
  // Without evals_required no suite can block it, but a failing one is still worth knowing of.
  const suites =
    basis?.evalsRequired === false
      ? (await readinessOf(caller, template_id, template_version)).suites
      : proposal.suites.map(presentStanding);
  return { live_state, blockers: surprise ? [surprise, ...blockers] : blockers, suites, serves, rejections };
}

/** The same messages may have been saved again as another version, and the same policy under another id. */
async function rejectionsOf(
  { db, workspaceId }: Tenant,
  { kind, request }: ApprovalRow,
): Promise<Review["rejections"]> {
  const { promotion, template_id, template_digest } = request;
  const isSame = promotion
    ? sql`${approvals.request} ->> '$.promotion.digest' = ${promotion.digest}`
    : and(eq(approvals.template_id, template_id), sql`${approvals.request} ->> 'template_digest' = ${template_digest}`);
  const rows = await db
    .select()
    .from(approvals)
    .where(
      and(eq(approvals.workspace_id, workspaceId), eq(approvals.kind, kind), eq(approvals.status, "rejected"), isSame),
    )
    .orderBy(desc(approvals.seq))
    .limit(MAX_REJECTIONS_SHOWN);
  return rows.flatMap(({ id, request: { template_version }, decision }) =>
    decision
      ? {
          id,
          actor: decision.approver.actor,
          decided_at: decision.decided_at,
          comment: decision.comment,
          template_version,
        }
      : [],
  );
}
