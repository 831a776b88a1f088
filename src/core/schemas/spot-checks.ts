import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { MAX_CRITIQUE_LENGTH, MAX_LABELS_PER_CALL } from "../limits.ts";
import { SpotCheckSize } from "../run/spec.ts";
import { SpotDraw, SpotLabel, SpotResults, SpotVerdict } from "../spot/schema.ts";
import { Name, PageQuery, resource } from "./fields.ts";

export const NewSpotCheck = z.strictObject({
  size: SpotCheckSize.optional().describe(
    "Prompts. Default: enough to pass if the judge's figure is right, or else 100.",
  ),
  score: Name.optional().describe("Needed if the run has several judged scores. `rubric` is the pairwise one."),
  dry_run: z.boolean().default(false),
});
export type NewSpotCheck = z.infer<typeof NewSpotCheck>;

const Scope = SpotDraw.pick({ run_id: true, score: true, round: true, size: true });
const Models = z.array(z.string()).describe("The arms that it covers.");

export const SpotCheckDryRun = Scope.extend({ object: z.literal("assay.spot_check.dry_run"), models: Models });

export const SpotCheckProgress = resource("assay.spot_check").extend({
  status: z.enum(["open", "done"]),
  item_count: z.int(),
  labelled: z.int().describe("Once it is done, the other items were erased while they waited."),
});

export const SpotCheck = SpotCheckProgress.extend({
  ...Scope.shape,
  models: Models,
  finished_at: z.string().nullable(),
  results: SpotResults.nullable(),
}).meta({ id: "SpotCheck" });
export type SpotCheck = z.infer<typeof SpotCheck>;

const [Text, Context, Steps] = [z.string().optional(), z.array(z.string()).optional(), z.array(Message).optional()];

export const SpotItem = z
  .object({
    item_id: z.string(),
    criterion: z.string().nullable().describe("What to judge by. If it is null, go by `rubric`."),
    prompt: z.array(Message).describe("If the arms were sent different ones, the baseline's without its own `system`."),
    tools: z.array(Tool).optional(),
    rubric: Text,
    expected: z.unknown().optional(),
    ...{ answer: Text, context: Context, steps: Steps },
    answer_a: Text.describe("A rubric's item has this and `answer_b` in place of `answer`."),
    ...{ context_a: Context, steps_a: Steps, answer_b: Text, context_b: Context, steps_b: Steps },
  })
  .meta({ id: "SpotCheckItem" });
export type SpotItem = z.infer<typeof SpotItem>;

export const SpotItemQuery = PageQuery.extend({
  format: z.enum(["json", "csv"]).default("json").describe("`csv` is one sheet of all the items, to fill in."),
});

const NewSpotLabel = z.strictObject({
  item_id: Name,
  verdict: SpotVerdict,
  critique: z.string().max(MAX_CRITIQUE_LENGTH).nullish(),
});
export type NewSpotLabel = z.infer<typeof NewSpotLabel>;
export const NewSpotLabels = z.strictObject({ labels: z.array(NewSpotLabel).min(1).max(MAX_LABELS_PER_CALL) });

export const GivenSpotLabel = SpotLabel.extend({
  critique: z.string().nullable(),
  answers: z
    .array(z.object({ index: z.int(), model: z.string() }))
    .describe("The sample and arm of each that it labels."),
}).meta({ id: "SpotCheckLabel" });
