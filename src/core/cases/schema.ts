import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { MAX_CASE_ASSERTIONS } from "../limits.ts";
import { Verdict } from "../run/criterion.ts";
import { Assertion } from "../scorers/assertions.ts";

const Answer = z.union([z.string(), Message]);

/** An answer from the user's own application, with what led to it and what their code made of it. */
export const StructuredOutput = z
  .strictObject({
    answer: Answer.optional().describe("Text or an assistant message. Required unless there is an `error`."),
    context: z
      .union([z.string(), z.array(z.string())])
      .optional()
      .describe("The retrieved text."),
    steps: z.array(Message).optional().describe("The messages before the answer, with tool calls and their results."),
    scores: z.record(z.string().min(1), z.boolean()).optional().describe("Verdicts of the user's own code, by name."),
    error: z.string().min(1).optional().describe("Why the application gave no answer."),
    latency_ms: z
      .number()
      .min(0)
      .max(1e9)
      .optional()
      .describe("Where Assay calls the application, it is measured unless it is given."),
    cost_usd: z.number().min(0).max(1e6).optional(),
  })
  .refine(({ answer, error }) => answer !== undefined || error !== undefined, "Give an answer or an error")
  .meta({ id: "StructuredOutput" });
export type StructuredOutput = z.infer<typeof StructuredOutput>;

export const Output = z.union([z.string(), Message, StructuredOutput]).meta({ id: "Output" });
export type Output = z.infer<typeof Output>;

/** Any output in its fullest form. */
export function structuredOutput(output: Output): StructuredOutput {
  return typeof output === "string" || "role" in output ? { answer: output } : output;
}

/** A dataset's row as it was understood. */
export const Case = z
  .object({
    id: z.string(),
    input: z.union([z.string(), z.array(Message), z.record(z.string(), z.unknown())]),
    expected: z.unknown().optional(),
    rubric: z.string().optional(),
    tools: z.array(Tool).optional(),
    output: Output.optional(),
    label: Verdict.optional(),
    outputs: z.record(z.string(), Output).optional().describe("Stored answers by name, for arms that are `stored`."),
    metadata: z.record(z.string(), z.unknown()).optional().describe("What a run can slice its results by."),
    assertions: z.array(Assertion).max(MAX_CASE_ASSERTIONS).optional().describe("Checked beside the run's."),
  })
  .meta({ id: "Case" });
export type Case = z.infer<typeof Case>;

/** A case as its file gave it, perhaps without an id. */
export type GivenCase = Omit<Case, "id"> & { id?: string };

export const CaseField = Case.keyof();
export type CaseField = z.infer<typeof CaseField>;

const Column = z.string().trim().min(1).max(200);
const Columns = z.array(Column).max(100);

/** For a field, the column or key that holds it. Null says that none does, which frees the field's name. */
export const ColumnChoices = z
  .strictObject({
    ...(Object.fromEntries(
      CaseField.options.map((field) => [
        field,
        Column.nullable().describe(`The column or key that holds \`${field}\`. Null says that none does.`),
      ]),
    ) as Record<CaseField, z.ZodNullable<typeof Column>>),
    outputs: z.union([Columns, Column]).nullable().describe("The columns that each hold an output."),
    metadata: z.union([Columns, Column]).nullable().describe("The columns that each hold a value of metadata."),
    header: z
      .union([Columns.min(1), z.literal(true)])
      .describe("The names of the columns of a table that has no header, or true if its first row is one."),
  })
  .partial();
export type ColumnChoices = z.infer<typeof ColumnChoices>;
