import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { Assertion } from "../scorers/assertions.ts";
import { Verdict } from "./criterion.ts";

export const Incomplete = z.enum(["truncated", "empty", "filtered", "fell_back"]);
export type Incomplete = z.infer<typeof Incomplete>;

/** One arm's answer to one sample, free of content. */
export const Answer = z.object({
  model: z.string().describe("The arm's label."),
  status: z.enum(["ok", "incomplete", "failed"]),
  incomplete: Incomplete.optional().describe("Why the answer proves no pass, whatever it scored."),
  truncated: z.boolean(),
  limit_unknown: z.literal(true).optional().describe("A stored answer was cut off at a limit that is not on record."),
  error: z
    .string()
    .nullable()
    .describe("Why the answer, or else the first criterion's verdict, is missing, as a code."),
  scores: z.record(z.string(), z.boolean().nullable()).describe("Null is unscored. One that is left out is absent."),
  score_errors: z.record(z.string(), z.string()).optional().describe("Why an answer that exists is unscored."),
  assertions: z.array(z.boolean()).describe("The run's, then the case's."),
  served_by: z.string().nullable(),
  reported_model: z.string().optional().describe("The name that the provider gave in its reply."),
  left_out_params: z.array(z.string()).optional().describe("Parameters that the provider does not take."),
  judged_by: z.record(z.string(), z.array(z.string())).optional().describe("The same for the judges, by score."),
  redacted: z.literal(true).optional().describe("Redaction changed what the model or a judge was sent."),
  reused_from: z.string().optional().describe("The run that made the call, whose latency and names these are."),
  verdicts_reused_from: z.record(z.string(), z.string()).optional().describe("The same for verdicts, by score."),
  cost_usd: z.number().nullable(),
  latency_ms: z.number().nullable(),
});
export type Answer = z.infer<typeof Answer>;

export const PairVerdict = z.enum(["A", "B", "tie"]);
export type PairVerdict = z.infer<typeof PairVerdict>;

/** A pairwise judge's verdicts on one candidate. */
export const Comparison = z.object({
  model: z.string(),
  orderings: z
    .array(
      z.object({ order: z.enum(["ab", "ba"]), verdict: PairVerdict.nullable(), reused_from: z.string().optional() }),
    )
    .describe("In `ab` the baseline is shown first. Empty without a rubric."),
});
export type Comparison = z.infer<typeof Comparison>;

/** Where a sample stands in its run. */
export const SamplePlace = z.object({
  source_id: z.string(),
  case_key: z.string().optional().describe("A keyed digest of a case's input, by which two runs find the same case."),
  group: z.int().optional().describe("The first sample with the same prompt, if that is an earlier one."),
  repeat: z.int().optional().describe("From 1, in a run with repeats."),
  slices: z.record(z.string(), z.string()).optional().describe("Its value for each key of `slice_by` that it has."),
  label: Verdict.optional().describe("In a calibration, people's verdict on the stored answer."),
});
export type SamplePlace = z.infer<typeof SamplePlace>;

/** One sample's outcomes, free of content. */
export const SampleLineage = SamplePlace.extend({
  index: z.int(),
  arms: z.array(Answer),
  comparisons: z.array(Comparison),
  content_digest: z.string().nullable().describe("The salted digest of the sample's content, if the run kept it."),
});
export type SampleLineage = z.infer<typeof SampleLineage>;

const AnswerContent = z.object({
  prompt: z.array(Message).nullable().describe("This arm's prompt, where that differs from the sample's."),
  sent: z.array(Message).optional().describe("What the model was really sent, if redaction changed it."),
  sent_to_judge: z.array(Message).optional().describe("Otherwise, the first judge's prompt that redaction changed."),
  context: z.array(z.string()).optional(),
  steps: z.array(Message).optional(),
  answer: z.string().nullable(),
  tool_names: z.array(z.string()).optional().describe("The tools that a model really called in its answer."),
  refused: z.literal(true).optional().describe("The provider marked the answer as a refusal."),
  reason: z.string().nullable().describe("The first criterion's."),
  metric_reasons: z.record(z.string(), z.string()).describe("Those of the other scores, by name."),
  error_detail: z.string().nullable(),
});
export type AnswerContent = z.infer<typeof AnswerContent>;

/** One sample's text. `arms` and `comparisons` line up with the lineage's. */
export const SampleContent = z.object({
  salt: z.string(),
  prompt: z.array(Message),
  tools: z.array(Tool).nullable(),
  params: z.record(z.string(), z.unknown()).optional().describe("The log's, which every live arm was given."),
  rubric: z.string().nullable(),
  reference: z.unknown().describe("The case's `expected`, or null."),
  instructions: z
    .record(z.string(), z.string())
    .optional()
    .describe("Judges' prompts that are templates, as rendered."),
  assertions: z.array(Assertion).optional().describe("As they were checked, where they differ from the run's."),
  arms: z.array(AnswerContent),
  comparisons: z.array(z.object({ reasons: z.array(z.string().nullable()) })),
});
export type SampleContent = z.infer<typeof SampleContent>;

type Halves = { arms: object[]; comparisons: object[] };

/** A sample with its text beside the outcomes that the text explains. The salt is left to the caller. */
export function withText<Entry extends Halves>(entry: Entry, { salt: _, ...content }: SampleContent): Entry {
  const arms = entry.arms.map((arm, position) => ({ ...arm, ...content.arms[position] }));
  const comparisons = entry.comparisons.map((each, position) => ({ ...each, ...content.comparisons[position] }));
  return { ...entry, ...content, arms, comparisons };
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
export function splitText<Entry extends Halves>(sample: Entry): { entry: Entry; content: SampleContent } {
  const [text, outcomes] = divide(sample, SampleText);
  const arms = sample.arms.map((arm) => divide(arm, ArmTexts.element.shape));
  const comparisons = sample.comparisons.map((each) => divide(each, ComparisonTexts.element.shape));
  const half = (side: 0 | 1) => ({
    arms: arms.map((each) => each[side]),
    comparisons: comparisons.map((each) => each[side]),
  });
  return { entry: { ...outcomes, ...half(1) } as Entry, content: { ...text, ...half(0) } as SampleContent };
}
