import { digestOf } from "../core/digest.ts";
import type { ApprovalRequest } from "../core/report/approval.ts";
import type { Report } from "../core/report/report.ts";
import type { Warning } from "../core/run/spec.ts";
import { loadRun } from "../engine/run-row.ts";
import { byId } from "../platform/rows.ts";
import { templates } from "../platform/schema/publishing.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { loadTemplateVersion, type TemplateRow, type TemplateVersionRow } from "../platform/template-store.ts";
import { type ActorContext, loadProject } from "../platform/tenant.ts";
import { guardEvals } from "./guards.ts";
import { citing, outdated, type Proposal } from "./proposal.ts";
import { faultOf, type Standing, standingOfVersion, type VersionStanding } from "./readiness.ts";
import { loadReport } from "./reports.ts";
import { authorOf } from "./review-warnings.ts";
import type { PublishRequest } from "./template-schema.ts";

/** A request that is `waiting` keeps the controls under which it was made, and gains any that were turned on since. */
export async function proposeVersion(
  context: ActorContext,
  id: string,
  body: PublishRequest,
  waiting?: ApprovalRequest,
): Promise<Proposal> {
  const thisRow = byId(context, templates, id);
  const guard = await guardEvals(context, thisRow);
  const { template, version } = await loadTemplateVersion(context, id, body.version ?? "latest", "version");
  const project = await loadProject(context, template.project_id);
  const report = body.report_id ? await loadReport(context, body.report_id, "report_id") : null;
  const required = project.evals_required || waiting?.evals_required === true;

  const standing = required ? await standingOfVersion(context, project, template, version) : null;
  const stillCounts = async ({ suite }: Standing, run: RunRow) =>
    (await faultOf(context, project, suite, run)) === null;
  const { checked, fault } = standing
    ? await citing(context, report, standing.suites, waiting && stillCounts)
    : { checked: [], fault: report && outdated(report, await loadRun(context, report.run_id)) };
  const serves = standing?.served ? [{ template_id: id, ...standing.served }] : [];
  const published = { published_version: version.version, clearance: standing?.passed ?? null, overridden_at: null };
  return {
    event: { type: "template.published", subject: id },
    refusal: `Version ${version.version} of ${id} cannot be published${required ? " under evals_required" : ""}.`,
    blockers: [standing?.blockers ?? [], (report && irrelevance(report, version)) ?? fault ?? []].flat(),
    surprise: waiting ? surpriseRollback(waiting, template.published_version) : null,
    suites: standing?.suites ?? [],
    checked,
    serves,
    live_state: digestOf([template.published_version, serves, standing?.passed?.pins ?? []]),
    dualControl: project.dual_control,
    guard,
    writes: [context.db.update(templates).set(published).where(thisRow)],
    basis: {
      ...{ template, version, report },
      author: authorOf(version),
      evalsRequired: required,
      warnings: standing ? droppedModels(template, standing) : [],
    },
  };
}

/** Even where no report is required, one about something else would mislead the approver. */
function irrelevance(
  { id, template_id, template_version, staged }: Report,
  version: TemplateVersionRow,
): string | null {
  if (template_id !== version.template_id || template_version !== version.version) {
    const subject = template_id ? `version ${template_version} of ${template_id}` : "a suite without a template";
    return `Report ${id} is about ${subject}. Give a report on this version.`;
  }
  return staged
    ? `Report ${id} is of a staged run, which did not test what is live. Give a report of an ordinary run.`
    : null;
}

/** Going back is allowed, but only by a request that was made in sight of the version that it replaces. */
function surpriseRollback(request: ApprovalRequest, published: number | null): string | null {
  const { template_id, template_version, published_version_at_request } = request;
  if (published === null || published <= template_version || published === published_version_at_request) return null;
  return `Version ${published} of ${template_id} was published after this was requested, so approving it would roll back to version ${template_version}.`;
}

function droppedModels({ published_version, clearance }: TemplateRow, { served, dropped }: VersionStanding): Warning[] {
  if (!served || !dropped) return [];
  const isUntested = published_version !== null && !clearance;
  const messages = [
    isUntested &&
      `Any model serves this template today. Once this version is published, calls must name ${served.models.join(" or ")}.`,
    dropped.models.length > 0 &&
      `Calls that name ${dropped.models.join(" or ")} are served today, and will be refused once this version is published, because no suite lists that any more.`,
    dropped.auto_route.length > 0 &&
      `Once this version is published, auto will no longer try ${dropped.auto_route.join(" or ")}. To keep a fallback, list it in every suite.`,
  ];
  return messages.flatMap((message) => (message ? { code: "drops_model", message } : []));
}
