// An eval file is the body of `POST /v1/evals`, in which files and definitions may stand where the API takes ids.
import { z } from "zod";
import { ColumnChoices } from "../../core/cases/schema.ts";
import { Message } from "../../core/chat.ts";
import { MAX_CRITERIA } from "../../core/limits.ts";
import { NewCriterion } from "../../core/schemas/criteria.ts";
import { Name } from "../../core/schemas/fields.ts";
import { ModelName, NewModel } from "../../core/schemas/models.ts";
import { Instructions, NewRun } from "../../core/schemas/runs.ts";
import { Callers, DefaultTimeout, Timeout } from "../applications/settings.ts";

const Path = z.string().min(1).describe("Relative to the eval file.");

const Text = z.union([Instructions, z.strictObject({ file: Path })]).describe("The text, or {file: PATH}.");
export type Text = z.infer<typeof Text>;

const Cases = z.union([
  Path,
  z.strictObject({
    file: Path,
    tag: Name.optional().describe("The traffic that the cases stand for."),
    sheet: z.string().optional().describe("The sheet to read, of an .xlsx workbook that has several."),
    columns: ColumnChoices.optional().describe("For a field of a case, the column that holds it."),
  }),
]);
export type Cases = z.infer<typeof Cases>;

const Template = z
  .strictObject({
    prompt: Text.optional().describe("One user message, as text or {file: PATH}."),
    messages: z
      .array(z.strictObject({ role: Message.shape.role.describe("Who speaks."), content: Text }))
      .optional()
      .describe("A list of chat messages, in place of prompt."),
  })
  .describe("Renders each case's input. {{ name }} inserts a variable.");
export type Template = z.infer<typeof Template>;

const Model = z.strictObject({
  ...NewModel.shape,
  provider: z
    .enum([...NewModel.shape.provider.options, "simulated"])
    .describe(
      "openai_compatible is for servers such as Ollama and vLLM. simulated needs no key, and knows only the examples.",
    ),
  api_key: z.never("A key does not belong in a file. Name its environment variable in api_key_env").optional(),
  api_key_env: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "Must be the name of an environment variable in capitals, not the key itself")
    .optional()
    .describe(
      "The environment variable that holds the provider's key. Without ASSAY_URL, a maker's own address gets OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY by default.",
    ),
});
export type Model = z.infer<typeof Model>;

const Criterion = z.strictObject({
  judge_prompt: Text.describe("What a good answer is, as text or {file: PATH}."),
  judge_model: NewCriterion.shape.judge_model,
  labels: Cases.optional().describe("Cases with an output and a person's label, on which the judge is calibrated."),
  template: Template.nullable()
    .optional()
    .describe(
      "Renders the labels' inputs. Default: the baseline's template, so that the judge sees them as it sees the run's. Null for none.",
    ),
});
export type Criterion = z.infer<typeof Criterion>;

/** Where both are given, one would be ignored. */
function eitherOf(...groups: string[][]) {
  return (value: Record<string, unknown>, context: z.RefinementCtx) => {
    for (const group of groups) {
      const [one, other] = group.filter((name) => value[name] !== undefined);
      if (other === undefined) continue;
      context.addIssue({
        code: "custom",
        path: [other],
        input: value[other],
        message: `Give ${one} or this, not both`,
      });
    }
  };
}

const [ArmName, ModelArm, StoredArm] = NewRun.shape.baseline_model.options;
const CALLERS = Callers.keyof().options;
const SOURCES = ["model", "stored", ...CALLERS] as const;
/** The sources that each further field of an arm goes with. */
const GOES_WITH: Record<string, readonly string[]> = {
  ...{ system: ["model"], system_mode: ["model"], template: ["model"], template_id: ["model"] },
  timeout_seconds: CALLERS,
};

// One object for every kind of arm, since a union could not say which field is wrong.
const ArmDetails = ModelArm.extend({
  model: ModelArm.shape.model.optional(),
  system: Text.optional().describe("A system prompt, as text or {file: PATH}."),
  template: Template.optional(),
  stored: z
    .union([StoredArm.shape.stored, z.strictObject({ file: Path })])
    .optional()
    .describe("A column of the cases, or {file: PATH} with rows of {id, output}."),
  ...Callers.shape,
  timeout_seconds: Timeout.optional().describe("For each call of this application, in place of the file's."),
})
  .superRefine(eitherOf([...SOURCES], ["template", "template_id"]))
  .superRefine((arm, context) => {
    const source = SOURCES.find((name) => arm[name] !== undefined);
    if (!source) return context.addIssue({ code: "custom", input: arm, message: `Give one of ${SOURCES.join(", ")}` });
    for (const [field, input] of Object.entries(arm)) {
      if (GOES_WITH[field]?.includes(source) !== false) continue;
      context.addIssue({ code: "custom", path: [field], input, message: `Has no effect beside ${source}. Remove it` });
    }
  });
export type Arm = z.infer<typeof ArmDetails>;

/** An arm whose outputs the CLI supplies. */
export type ApplicationArm = Arm & { stored?: { file: string } };

export function isApplication(arm: Arm): arm is ApplicationArm {
  return arm.model === undefined && typeof arm.stored !== "string";
}

export const EvalSpec = NewRun.omit({ dry_run: true, consume_dataset: true })
  .extend({
    models: z
      .record(ModelName, Model, {
        error: (issue) => (issue.code === "invalid_key" ? issue.issues[0]?.message : undefined),
      })
      .default({})
      .describe("Pins, by the name that arms and judges use."),
    dataset: Cases.optional().describe("A file of cases: JSONL, JSON, CSV, TSV or .xlsx."),
    sample_filters: NewRun.shape.sample_filters
      .unwrap()
      .optional()
      .describe("A dataset or logs on the server, in place of dataset."),
    template: Template.optional(),
    criterion: Criterion.extend({ name: NewCriterion.shape.name.optional() })
      .optional()
      .describe("A judge, and the labels that measure it."),
    criteria: z
      .record(Name, z.union([Criterion, Name.describe("The id of a criterion on the server.")]))
      .refine((byName) => Object.keys(byName).length <= MAX_CRITERIA, `Takes up to ${MAX_CRITERIA}`)
      .optional()
      .describe("Several criteria, by the names of their scores."),
    baseline_model: z
      .union([ArmName, ArmDetails])
      .describe(
        "What runs today: a model's name, or an arm. __stored__ stands for the logged responses, or the cases' output.",
      ),
    candidate_models: z
      .array(z.union([ArmName, ArmDetails]))
      .default([])
      .describe("The arms that might replace it. The gate decides for these, or for the baseline if there are none."),
    rubric: Text.optional().describe(
      "A judge compares each candidate's answer with the baseline's by this. Text or {file: PATH}.",
    ),
    timeout_seconds: DefaultTimeout,
    gate_baseline: z
      .boolean()
      .optional()
      .describe(
        "Whether the baseline must meet the thresholds too, for assay run to exit 0. The run's own decision, in lists, evidence and assay gate, is still the candidates'.",
      ),
    redact_pii: z
      .boolean()
      .optional()
      .describe(
        "Whether personal data is replaced before a model or a judge is called. Set it as production has it. Left out, it is on, but the command asks if that would change over 5% of the prompts. On a shared server it must match the project's.",
      ),
  })
  .superRefine(
    eitherOf(
      ["dataset", "sample_filters"],
      ["template", "template_id"],
      ["criterion", "criteria", "criterion_id", "criterion_ids"],
    ),
  )
  .refine(({ dataset, sample_filters }) => dataset ?? sample_filters, {
    path: ["dataset"],
    error: "Give a file of cases, or sample_filters to use what the server has",
  })
  .refine(
    ({ gate_baseline, stop_early, gate = {} }) => {
      const margins = [gate, ...Object.values(gate.scores ?? {})].map((each) => each.noninferiority_margin);
      return !gate_baseline || (!stop_early && [gate.min_win_rate, ...margins].every((each) => each === undefined));
    },
    {
      path: ["gate_baseline"],
      error: "noninferiority_margin, min_win_rate and stop_early concern only the candidates. Remove this or them",
    },
  );
export type EvalSpec = z.infer<typeof EvalSpec>;

/** For editors. Draft 7 is the one that they all know. */
export function evalJsonSchema(): object {
  return { title: "An Assay eval file", ...z.toJSONSchema(EvalSpec, { io: "input", target: "draft-7" }) };
}
