import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { Verdict } from "./criterion.ts";

export const ArmLineage = z.object({
  model: z.string().describe("The arm's label."),
  served_by: z.string().nullable(),
  verdict: Verdict.nullable(),
  truncated: z.boolean(),
  assertions: z.array(z.boolean()),
  metrics: z
    .record(z.string(), z.boolean().nullable())
    .describe("Null is unscored. A metric that does not apply to the case is absent."),
  error: z.string().nullable().describe("Why the answer or its verdict is missing, as a code."),
  cost_usd: z.number().nullable(),
  latency_ms: z.number().nullable(),
});
export type ArmLineage = z.infer<typeof ArmLineage>;

export const PairVerdict = z.enum(["A", "B", "tie"]);
export type PairVerdict = z.infer<typeof PairVerdict>;

export const ComparisonLineage = z.object({
  model: z.string(),
  outcome: z.enum(["win", "loss", "tie", "unscored"]),
  orderings: z
    .array(z.object({ order: z.enum(["ab", "ba"]), verdict: PairVerdict.nullable() }))
    .describe("In `ab` the baseline is shown first. Empty when a criterion's verdicts decide the outcome."),
});
export type ComparisonLineage = z.infer<typeof ComparisonLineage>;

/** One sample's outcomes, free of content. */
export const SampleLineage = z.object({
  index: z.int(),
  source_id: z.string(),
  label: Verdict.optional().describe("In a calibration, a person's verdict on the stored answer."),
  arms: z.array(ArmLineage),
  comparisons: z.array(ComparisonLineage),
  content_digest: z.string().nullable().describe("The salted digest of the sample's content, if the run kept it."),
});
export type SampleLineage = z.infer<typeof SampleLineage>;

/** One sample's text. `arms` and `comparisons` line up with the lineage's. */
export const SampleContent = z.object({
  salt: z.string(),
  prompt: z.array(Message),
  tools: z.array(Tool).nullable(),
  rubric: z.string().nullable(),
  reference: z.unknown().describe("The case's `expected`, or null."),
  arms: z.array(
    z.object({
      prompt: z.array(Message).nullable().describe("What this arm was sent, where that differs from the sample's."),
      answer: z.string().nullable(),
      reason: z.string().nullable(),
      metric_reasons: z.record(z.string(), z.string()),
      error_detail: z.string().nullable(),
    }),
  ),
  comparisons: z.array(z.object({ reasons: z.array(z.string().nullable()) })),
});
export type SampleContent = z.infer<typeof SampleContent>;

/** A sample with its text beside the outcomes that the text explains. The salt is left to the caller. */
export function withText(entry: SampleLineage, content: SampleContent) {
  const { prompt, tools, rubric, reference } = content;
  const arms = entry.arms.map((arm, position) => ({ ...arm, ...content.arms[position] }));
  const comparisons = entry.comparisons.map((each, position) => ({ ...each, ...content.comparisons[position] }));
  return { ...entry, prompt, tools, rubric, reference, arms, comparisons };
}

const { arms: ArmTexts, comparisons: ComparisonTexts, ...SampleText } = SampleContent.shape;

/** The members that `shape` names, and all the others. */
function divide(value: object, shape: object): [named: object, others: object] {
  const { named = [], others = [] } = Object.groupBy(Object.entries(value), ([key]) =>
    Object.hasOwn(shape, key) ? "named" : "others",
  );
  return [Object.fromEntries(named), Object.fromEntries(others)];
}

/** Undoes `withText` for a sample that has its salt. Every member lands in one half, so some digest covers it. */
export function splitText(sample: SampleLineage): { entry: SampleLineage; content: SampleContent } {
  const [text, outcomes] = divide(sample, SampleText);
  const arms = sample.arms.map((arm) => divide(arm, ArmTexts.element.shape));
  const comparisons = sample.comparisons.map((each) => divide(each, ComparisonTexts.element.shape));
  const half = (side: 0 | 1) => ({
    arms: arms.map((each) => each[side]),
    comparisons: comparisons.map((each) => each[side]),
  });
  return { entry: { ...outcomes, ...half(1) } as SampleLineage, content: { ...text, ...half(0) } as SampleContent };
}
