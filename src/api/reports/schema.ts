import { z } from "zod";
import { DigestedReport, SampleFailure } from "../../core/report/schema.ts";
import { Name, ProjectPageQuery } from "../http/fields.ts";

const Excerpt = z.string().nullable();

export const FailureText = z.object({
  prompt: Excerpt,
  expected: Excerpt,
  rubric: Excerpt,
  answer: Excerpt,
  reason: Excerpt.describe("The judge's reason, or the provider's error."),
});
export type FailureText = z.infer<typeof FailureText>;

export const ShownReport = DigestedReport.extend({
  sample_failures: z.array(SampleFailure.extend(FailureText.partial().shape)),
  content_reason: z.string().describe("As `content.reason` in evidence. A key without `content:read` requests none."),
}).meta({ id: "Report" });
export type ShownReport = z.infer<typeof ShownReport>;

export const ReportQuery = z.strictObject({
  format: z.enum(["json", "pdf"]).default("json"),
  with_content: z
    .enum(["true", "false"])
    .optional()
    .describe("Whether to quote failed samples. Default: if the key may read content."),
});

export const ReportListQuery = ProjectPageQuery.extend({ run_id: Name.optional(), suite_id: Name.optional() });
