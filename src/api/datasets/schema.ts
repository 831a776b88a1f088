import { z } from "zod";
import { CaseField, ColumnChoices } from "../../core/cases/columns.ts";
import { Warning } from "../../core/run/frozen-run.ts";
import { Region } from "../../core/run/model-pin.ts";
import type { DatasetRow } from "../../platform/dataset-store.ts";
import { chosenId, Name, ProjectId, resource } from "../http/fields.ts";

const COLUMNS_RULE = `Must be JSON that gives the column for any of ${CaseField.options.join(", ")}, such as {"output": "answer"}`;

const ColumnsJson = z.string().transform((text, context) => {
  try {
    return ColumnChoices.parse(JSON.parse(text));
  } catch {
    context.issues.push({ code: "custom", message: COLUMNS_RULE, input: text });
    return z.NEVER;
  }
});

/** The parts of an upload other than its file. */
export const UploadFields = z.strictObject({
  id: chosenId("ds"),
  name: Name.optional().describe("Default: the file's name."),
  project_id: ProjectId,
  tag: Name.optional(),
  columns: ColumnsJson.optional().describe(`${COLUMNS_RULE}.`),
});

export const UploadParts = UploadFields.extend({
  file: z.string().meta({ format: "binary", description: "JSONL, JSON, CSV or TSV. Send it after the other fields." }),
});

export const Dataset = resource("assay.dataset")
  .extend({
    project_id: z.string(),
    name: z.string(),
    tag: z.string().nullable(),
    region: Region,
    case_count: z.int(),
    fields: z.array(CaseField).describe("The fields that the file gives for at least one case."),
    digest: z.string().describe("The same for the same cases, whatever the file's format."),
  })
  .meta({ id: "Dataset" });

/** Only the upload's reply has these, because names from a file are content. */
export const UploadedDataset = Dataset.extend({
  variables: z.array(z.string()),
  ignored_fields: z.array(z.string()).describe("Keys and columns that are not part of any case."),
  warnings: z.array(Warning),
});

export function presentDataset(row: Omit<DatasetRow, "seq">): z.infer<typeof Dataset> {
  const { id, created_at, project_id, name, tag, region, case_count, fields, digest } = row;
  return { id, object: "assay.dataset", created_at, project_id, name, tag, region, case_count, fields, digest };
}
