// An override ends when the published version passes its suites on what now serves it.

import { lte, sql } from "drizzle-orm";
import { commit } from "../audit/commit.ts";
import { loadRouting, servedUnder } from "../gateway/serving.ts";
import type { Env } from "../platform/env.ts";
import { isConflict } from "../platform/errors.ts";
import { now, SERVER_ACTOR } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { byId } from "../platform/rows.ts";
import { templates } from "../platform/schema/publishing.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import { database, type Tenant, tenantOf } from "../platform/tenant.ts";
import { clearanceWrite } from "./changes.ts";
import { isAmong } from "./clearance.ts";
import { guardEvals } from "./guards.ts";
import { runIdsOf, standingOfVersion } from "./readiness.ts";

/** The flag and what it let serve go in one write, so nothing untested ever serves without the flag. */
export async function clearOverrides({ env, workspaceId }: Tenant, id: string): Promise<void> {
  const context = { ...tenantOf(env, workspaceId), actor: SERVER_ACTOR };
  const guard = await guardEvals(context, byId(context, templates, id));
  const { template, version } = await loadTemplateVersion(context, id, "published");
  const { seq, clearance, overridden_at } = template;
  if (!clearance || !overridden_at) return;
  const routing = await loadRouting(context, template);
  const { blockers, suites, passed, dropped } = await standingOfVersion(context, routing.project, template, version);
  if (!passed || blockers.length > 0 || dropped?.models.length) return;
  if (suites.some(({ run }) => !run || run.created_at < overridden_at)) return;

  // Nobody has approved this, so it adds no model, and takes away only a fallback that the override let in untested.
  const pins = clearance.pins.flatMap(({ waived, ...pin }) => (waived && !isAmong(passed.pins, pin) ? [] : pin));
  const cleared = { ...clearance, id: passed.id, pins, overrides: [] };
  if (servedUnder(cleared, routing).models.length < servedUnder(clearance, routing).models.length) return;
  const data = { template_version: version.version, checked_run_ids: runIdsOf(suites) };
  const event = { type: "template.override_cleared", subject: id, data };
  await commit(context, { event, guard, writes: [clearanceWrite(context, [{ seq, clearance: cleared }])] }).catch(
    (error) => {
      // Whoever reads the template next tries again.
      if (!isConflict(error)) throw error;
    },
  );
}

/** Each may take as many queries as publishing does, though few come near that. */
const TEMPLATES_PER_MINUTE = 3;

/** The cron's work, for templates that nobody reads. */
export async function sweepOverrides(env: Env): Promise<void> {
  const due = await database(env)
    .select({ workspace_id: templates.workspace_id, id: templates.id })
    .from(templates)
    .where(lte(templates.overridden_at, now()))
    .orderBy(sql`random()`)
    .limit(TEMPLATES_PER_MINUTE);
  for (const { workspace_id, id } of due) {
    if (isShareSpent(env)) return;
    await clearOverrides(tenantOf(env, workspace_id), id);
  }
}
