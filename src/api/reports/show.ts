import type { Message } from "../../core/chat/schema.ts";
import { messageText } from "../../core/chat/text.ts";
import { type Report, type SampleFailure, withDigest } from "../../core/report/schema.ts";
import type { SampleContent } from "../../core/run/lineage.ts";
import { contentReason, readBlock } from "../../engine/frozen.ts";
import { Plan } from "../../engine/plan.ts";
import { loadRun } from "../../engine/run-row.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import { loadWorkspace } from "../../platform/tenancy.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { excerpt } from "./excerpt.ts";
import type { FailureText, ShownReport } from "./schema.ts";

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
  const plan = new Plan(run);
  const texts = new Map<SampleFailure, FailureText>();
  for (const [block, inBlock] of Map.groupBy(failures, ({ index }) => plan.blockOf(index))) {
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

/** A role has a line to itself, so that it does not set the direction of right-to-left text. */
function promptText(messages: Message[]): string {
  const lines = messages.flatMap((message) => [`[${message.role}]`, messageText(message)]);
  return lines.slice(messages.length === 1 ? 1 : 0).join("\n");
}
