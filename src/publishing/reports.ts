import { and, eq } from "drizzle-orm";
import { commit } from "../audit/commit.ts";
import { promptText } from "../core/chat.ts";
import { digestOf } from "../core/digest.ts";
import type { GateInput } from "../core/gate/decide.ts";
import { counted } from "../core/gate/wording.ts";
import { MAX_EXCERPT_LENGTH } from "../core/limits.ts";
import type { Claim } from "../core/proof/bundle.ts";
import { FailurePicker } from "../core/report/failures.ts";
import {
  buildReport,
  type Report,
  reportEventId,
  rulingOn,
  type SampleFailure,
  spotCheckIdsOf,
  withDigest,
} from "../core/report/report.ts";
import type { Tally } from "../core/results/tally.ts";
import type { SampleContent } from "../core/run/lineage.ts";
import { recordOf } from "../core/v1/lift.ts";
import { contentReason, readBlock } from "../engine/read-samples.ts";
import { RunFiles } from "../engine/run-files.ts";
import { loadRun, stateOf } from "../engine/run-row.ts";
import { TaskGrid } from "../engine/task-grid.ts";
import { ApiError } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { loader } from "../platform/rows.ts";
import { type ReportRow, reports } from "../platform/schema/publishing.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { isSealed, seal } from "../platform/seal.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { agreesWithRow } from "../runs/evidence.ts";
import { withSpotChecksSettled } from "../runs/spot-checks.ts";
import type { FailureText, ShownReport } from "./suite-schema.ts";
import { suiteOf } from "./suites.ts";

const sealContext = (tenant: Tenant, id: string) => `report ${tenant.workspaceId} ${id}`;
export const loadUncheckedReport = loader(reports, "report");

export function sealErrorOf(tenant: Tenant, { id, report, seal: claimed }: ReportRow) {
  if (isSealed(tenant.env, sealContext(tenant, id), JSON.stringify(report), claimed)) return null;
  const message = `Report ${id} does not match its seal: the database was edited, or ASSAY_SEAL_KEY has changed. Restore it, or run the suite again.`;
  return { code: "integrity_error" as const, message };
}

function intactReport(tenant: Tenant, row: ReportRow): Report {
  const error = sealErrorOf(tenant, row);
  if (error) throw new ApiError(error.code, error.message);
  return row.report;
}

export async function loadReport(tenant: Tenant, id: string, param: string | null = null): Promise<Report> {
  return intactReport(tenant, await loadUncheckedReport(tenant, id, param));
}

async function findReport(tenant: Tenant, runId: string, spotChecks: number): Promise<Report | undefined> {
  const [row] = await tenant.db
    .select()
    .from(reports)
    .where(
      and(eq(reports.workspace_id, tenant.workspaceId), eq(reports.run_id, runId), eq(reports.spot_checks, spotChecks)),
    );
  return row && intactReport(tenant, row);
}

/** The run's report, which the first request makes. A later spot check calls for a new one. */
export async function reportOn(context: ActorContext, found: RunRow): Promise<Report> {
  suiteOf(found.frozen);
  const run = await withSpotChecksSettled(context, found);
  const open = run.spot_checks?.find((summary) => summary.open);
  if (open) {
    const message = `Spot check ${open.ids.at(-1)} of run ${run.id} awaits labels, so the run has no report yet. Label its items.`;
    throw new ApiError("precondition_failed", message);
  }
  const spot_checks = spotCheckIdsOf(run.spot_checks ?? []).length;
  const existing = await findReport(context, run.id, spot_checks);
  if (existing) return existing;
  const report = await computeReport(context, run);
  const { id, created_at, project_id, suite_id, run_id, passed } = report;
  const row = { id, workspace_id: context.workspaceId, created_at, project_id, suite_id, run_id, spot_checks, report };
  const sealed = seal(context.env, sealContext(context, id), JSON.stringify(report));
  const data = { run_id, passed, report_digest: digestOf(report) };
  try {
    await commit(context, {
      event: { id: reportEventId(id), type: "report.created", subject: id, data },
      writes: [context.db.insert(reports).values({ ...row, seal: sealed })],
    });
    return report;
  } catch (error) {
    const rival = await findReport(context, run.id, spot_checks);
    if (rival) return rival;
    throw error;
  }
}

async function computeReport(context: ActorContext, run: RunRow): Promise<Report> {
  const claim = await claimOf(context, run);
  const { spec, tally, spotChecks } = stateOf(run) as GateInput & { tally: Tally };
  const ruling = rulingOn(spec, tally, spotChecks);
  const picker = new FailurePicker(spec);
  for (let block = 0; block < run.blocks.length && !picker.isComplete(tally, ruling.failsWhen); block++) {
    for (const sample of (await readBlock(context, run, block)).lineage) picker.add(sample);
  }
  const { template_id, template_version } = run.frozen;
  const template =
    template_id && template_version && (await loadTemplateVersion(context, template_id, template_version));
  const template_digest = template ? template.version.digest : null;
  return buildReport(claim, ruling, picker, {
    id: newId("rpt"),
    created_at: now(),
    created_by: context.actor,
    template_digest,
  });
}

async function claimOf(tenant: Tenant, run: RunRow): Promise<Claim> {
  const { id, status, frozen } = run;
  if (status !== "DONE") {
    const remedy = status === "RUNNING" ? `Wait for it with GET /v1/evals/runs/${id}?wait=30` : "Run the suite again";
    throw new ApiError("precondition_failed", `Run ${id} is not completed, so it has no report. ${remedy}.`);
  }
  const files = new RunFiles(tenant, frozen);
  const claim = await files.store.json<Claim>(files.claim);
  if (digestOf(claim.run) === digestOf(recordOf(frozen)) && agreesWithRow(claim, run)) return claim;
  throw new ApiError(
    "integrity_error",
    `The stored claim of run ${id} was edited. Restore it, or run the suite again.`,
  );
}

/** A report keeps no text: it is read from the run each time, so whatever erases it there erases it here. */
export async function showReport(tenant: Tenant, report: Report, withContent: boolean): Promise<ShownReport> {
  const shown = { ...withDigest(report), content_reason: "not_requested" };
  if (!withContent) return shown;
  const [run, { request_logging }] = await Promise.all([loadRun(tenant, report.run_id), loadWorkspace(tenant)]);
  const content_reason = contentReason(run, true, request_logging);
  if (content_reason !== "included") return { ...shown, content_reason };
  return { ...shown, content_reason, sample_failures: await withText(tenant, run, report.sample_failures) };
}

async function withText(tenant: Tenant, run: RunRow, failures: SampleFailure[]) {
  const grid = new TaskGrid(run);
  const texts = new Map<SampleFailure, FailureText>();
  for (const [block, inBlock] of Map.groupBy(failures, ({ index }) => grid.blockOf(index))) {
    const lines = await (await readBlock(tenant, run, block)).content();
    for (const failure of inBlock) {
      const content: SampleContent | null = JSON.parse(
        lines[failure.index - (run.blocks[block]?.first ?? 0)] ?? "null",
      );
      const arm = run.frozen.arms.findIndex(({ label }) => label === failure.model);
      if (content) texts.set(failure, failureText(content, arm, failure.metric));
    }
  }
  return failures.map((failure) => ({ ...failure, ...texts.get(failure) }));
}

function failureText(
  { prompt, reference, rubric, arms }: SampleContent,
  position: number,
  metric: string,
): FailureText {
  const arm = arms[position];
  const shown = (text: string | null | undefined) => (typeof text === "string" ? excerpt(text) : null);
  return {
    prompt: excerpt(promptText(arm?.prompt ?? prompt)),
    expected: shown(typeof reference === "string" || reference === null ? reference : JSON.stringify(reference)),
    rubric: shown(rubric),
    answer: shown(arm?.answer),
    reason: shown(arm?.metric_reasons[metric] ?? arm?.error_detail),
  };
}

/** Keeps both ends, because a prompt's question and an answer's conclusion tend to come last. */
export function excerpt(text: string): string {
  if (text.length <= MAX_EXCERPT_LENGTH) return text;
  const half = MAX_EXCERPT_LENGTH / 2;
  const head = text.slice(0, half).replace(/\p{Surrogate}$/u, "");
  const tail = text.slice(-half).replace(/^\p{Surrogate}/u, "");
  return `${head}\n[… ${counted(text.length - head.length - tail.length, "character")} left out …]\n${tail}`;
}
