import { z } from "zod";
import { Message } from "../chat.ts";
import { Approval } from "../report/approval.ts";
import { DigestedReport } from "../report/report.ts";

export const APPROVAL_EVIDENCE = "assay.approval.evidence";

/** What an approval's evidence adds to the bundle of its report's run. */
export const ApprovalSections = z.object({
  approval: Approval,
  template: z.object({
    id: z.string(),
    version: z.int(),
    actor: z.string().describe("The author."),
    digest: z.string(),
    messages: z.array(Message).nullable().describe("Null without the scope `content:read`."),
  }),
  report: DigestedReport,
});
export type ApprovalSections = z.infer<typeof ApprovalSections>;
