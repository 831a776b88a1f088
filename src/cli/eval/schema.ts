// An eval file is the body of `POST /v1/evals`, in which files and definitions may stand where the API takes ids.
import { z } from "zod";
import { ColumnChoices } from "../../core/cases/columns.ts";
import { Message } from "../../core/chat.ts";
import { NewCriterion } from "../../core/schemas/criteria.ts";
import { Name } from "../../core/schemas/fields.ts";
import { ModelName, NewModel } from "../../core/schemas/models.ts";
import { Instructions, NewRun } from "../../core/schemas/runs.ts";

const Path = z.string().min(1).describe("Relative to the eval file.");

const Text = z.union([Instructions, z.strictObject({ file: Path })]).describe("The text, or {file: PATH}.");
export type Text = z.infer<typeof Text>;

const Cases = z.union([
  Path,
  z.strictObject({
    file: Path,
    tag: Name.optional().describe("The traffic that the cases stand for."),
    columns: ColumnChoices.optional().describe("For a field of a case, the column that holds it."),
  }),
]);
export type Cases = z.infer<typeof Cases>;

const Template = z
  .strictObject({
    prompt: Text.optional().describe("One user message, as text or {file: PATH}."),
    messages: z.array(z.strictObject({ role: Message.shape.role, content: Text })).optional(),
  })
  .describe("Renders each case's input. {{ name }} inserts a variable.");
export type Template = z.infer<typeof Template>;

const Model = z.strictObject({
  ...NewModel.shape,
  provider: z.enum([...NewModel.shape.provider.options, "simulated"]),
  api_key: z.never("A key does not belong in a file. Name its environment variable in api_key_env").optional(),
  api_key_env: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "Must be the name of an environment variable in capitals, not the key itself")
    .optional()
    .describe("The environment variable that holds the provider's key."),
});
export type Model = z.infer<typeof Model>;

const Criterion = z.strictObject({
  name: NewCriterion.shape.name.optional(),
  judge_prompt: Text,
  judge_model: NewCriterion.shape.judge_model,
  labels: Cases.optional().describe("Cases with an output and a person's label, on which the judge is calibrated."),
  template: Template.nullable().optional().describe("Renders the labels' inputs. Default: the baseline's template."),
});
export type Criterion = z.infer<typeof Criterion>;

/** Where both are given, one would be ignored. */
function eitherOf(...pairs: [string, string][]) {
  return (value: Record<string, unknown>, context: z.RefinementCtx) => {
    for (const [one, other] of pairs.filter((pair) => pair.every((name) => value[name] !== undefined))) {
      context.addIssue({
        code: "custom",
        path: [other],
        input: value[other],
        message: `Give ${one} or this, not both`,
      });
    }
  };
}

const [ArmName, ArmDetails] = NewRun.shape.baseline_model.options;
const Arm = z.union([
  ArmName,
  ArmDetails.extend({ system: Text.optional(), template: Template.optional() }).superRefine(
    eitherOf(["template", "template_id"]),
  ),
]);
export type Arm = z.infer<typeof Arm>;

export const EvalSpec = NewRun.omit({ dry_run: true })
  .extend({
    models: z
      .record(ModelName, Model, {
        error: (issue) => (issue.code === "invalid_key" ? issue.issues[0]?.message : undefined),
      })
      .default({})
      .describe("Pins, by the name that arms and judges use."),
    dataset: Cases.optional().describe("A file of cases: JSONL, JSON, CSV or TSV."),
    sample_filters: NewRun.shape.sample_filters.unwrap().optional(),
    template: Template.optional(),
    criterion: Criterion.optional(),
    baseline_model: Arm,
    candidate_models: z.array(Arm).default([]),
    rubric: Text.optional(),
  })
  .superRefine(eitherOf(["dataset", "sample_filters"], ["template", "template_id"], ["criterion", "criterion_id"]))
  .refine(({ dataset, sample_filters }) => dataset ?? sample_filters, {
    path: ["dataset"],
    error: "Give a file of cases, or sample_filters to use what the server has",
  });
export type EvalSpec = z.infer<typeof EvalSpec>;

/** For editors. Draft 7 is the one that they all know. */
export function evalJsonSchema(): object {
  return { title: "An Assay eval file", ...z.toJSONSchema(EvalSpec, { io: "input", target: "draft-7" }) };
}
