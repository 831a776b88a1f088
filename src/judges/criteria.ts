import { eq } from "drizzle-orm";
import type { z } from "zod";
import { commit } from "../audit/commit.ts";
import { sha256Hex } from "../core/digest.ts";
import { explained } from "../core/input.ts";
import type { CriterionChanges, NewCriterion } from "../core/schemas/criteria.ts";
import { requireUnchanged } from "../core/schemas/fields.ts";
import { compileText } from "../core/templates.ts";
import { resolveJudge } from "../gateway/routing.ts";
import { newId, now } from "../platform/ids.ts";
import { rowExists } from "../platform/rows.ts";
import { type CriterionRow, criteria } from "../platform/schema/runs.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";

function auditData({ name, judge_model, population, judge_prompt, revision }: Omit<CriterionRow, "seq">) {
  return { name, judge_model, population, revision, judge_prompt_digest: sha256Hex(judge_prompt) };
}

export async function createCriterion(
  context: ActorContext,
  { id = newId("crt"), ...body }: z.infer<typeof NewCriterion>,
): Promise<string> {
  await resolveJudge(context, await loadProject(context, body.project_id, "project_id"), body.judge_model);
  const row = { ...body, id, workspace_id: context.workspaceId, created_at: now(), revision: 1, templated: true };
  requireTemplate(body.judge_prompt);
  await commit(context, {
    event: { type: "criterion.created", subject: id, data: auditData(row) },
    writes: [context.db.insert(criteria).values(row)],
  });
  return id;
}

export async function changeCriterion(
  context: ActorContext,
  row: CriterionRow,
  { id, project_id, ...changes }: z.infer<typeof CriterionChanges>,
): Promise<void> {
  requireUnchanged(row, { id, project_id });
  if (changes.judge_model) await resolveJudge(context, await loadProject(context, row.project_id), changes.judge_model);
  const changed = { ...row, ...changes };
  const isNewJudge = (["judge_prompt", "judge_model", "population"] as const).some(
    (name) => changed[name] !== row[name],
  );
  const revision = row.revision + Number(isNewJudge);
  const hasNewPrompt = changed.judge_prompt !== row.judge_prompt;
  if (hasNewPrompt) requireTemplate(changed.judge_prompt);
  await commit(context, {
    event: { type: "criterion.updated", subject: row.id, data: auditData({ ...changed, revision }) },
    guard: rowExists(criteria, eq(criteria.seq, row.seq), eq(criteria.revision, row.revision)),
    writes: [
      context.db
        .update(criteria)
        .set({ ...changes, revision, templated: row.templated || hasNewPrompt })
        .where(eq(criteria.seq, row.seq)),
    ],
  });
}

function requireTemplate(prompt: string): void {
  explained("judge_prompt is a template over the case", "judge_prompt", () => compileText(prompt));
}
