import { z } from "zod";
import { CaseField, ColumnChoices } from "../core/cases/schema.ts";
import { Message, Tool } from "../core/chat.ts";
import { MAX_IMPORT_ROWS, MAX_REQUEST_ID_LENGTH } from "../core/limits.ts";
import { Region } from "../core/run/model-pin.ts";
import { Warning } from "../core/run/spec.ts";
import { chosenId, Name, ProjectId, ProjectPageQuery, resource, TimeOrAge } from "../core/schemas/fields.ts";
import { importedParams } from "../gateway/replay.ts";
import type { DatasetRow } from "../platform/dataset-store.ts";

const COLUMNS_RULE = `Must be JSON that gives the column for any of ${CaseField.options.join(", ")}, such as {"output": "answer"}. outputs and metadata also take a list of columns, and header takes the names of a table that has none`;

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
  file: z.string().meta({
    format: "binary",
    description:
      "JSONL, JSON, CSV or TSV. Send it after the other fields, since a file of over 16 MB is stored as it arrives.",
  }),
});

export const Dataset = resource("assay.dataset")
  .extend({
    project_id: z.string(),
    name: z.string(),
    tag: z.string().nullable(),
    region: Region,
    case_count: z.int(),
    fields: z.array(CaseField).describe("The fields that the file gives for at least one case."),
    digest: z
      .string()
      .describe(
        "The SHA-256 of the cases in RFC 8785 form, each followed by a line feed and without default ids. So it is the same for the same cases, whatever the file's format.",
      ),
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

/** Exports from a database often number their rows. */
const orInteger = (name: z.ZodString) => z.union([name, z.int().transform(String)]);

const RequestId = Name.max(MAX_REQUEST_ID_LENGTH).regex(/[^.]/, "Must hold more than dots, which a URL would drop");

const Tokens = z.int().min(0).nullish();
const ImportedUsage = z
  .object({ input_tokens: Tokens, output_tokens: Tokens, prompt_tokens: Tokens, completion_tokens: Tokens })
  .transform((usage) => ({
    input_tokens: usage.input_tokens ?? usage.prompt_tokens ?? null,
    output_tokens: usage.output_tokens ?? usage.completion_tokens ?? null,
  }));

// A message accepts extra fields, so text under another name would otherwise pass as an empty message.
const saysSomething = ({ content, tool_calls, refusal }: Message) => content !== undefined || !!(tool_calls || refusal);
// `abort` lets the check of a long list stop at its first fault.
const NO_CONTENT = { error: "Has no content or tool_calls. Put its text under content", abort: true };

const PromptMessage = Message.refine(saysSomething, NO_CONTENT);
const AssistantMessage = Message.extend({ role: z.literal("assistant") }).refine(saysSomething, NO_CONTENT);

const Fields = z.record(z.string(), z.unknown());
const OutputLimit = z.int().positive().nullish();
const ImportedParams = z
  .looseObject({ max_tokens: OutputLimit, max_completion_tokens: OutputLimit, max_output_tokens: OutputLimit })
  .transform(importedParams);

const TIME_RULE = "Must be a time since 2000, such as 2026-03-01T09:00:00Z, or a Unix time such as 1772355600";
const EARLIEST_MS = Date.UTC(2000, 0);
/** Allows for a fast clock, and for a local time that names no zone. */
const MAX_AHEAD_MS = 86_400_000;
/** ISO 8601, and what databases write: a space for the T, and a zone that is short, spelled out or absent. */
const WRITTEN_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:Z|UTC|([+-]\d\d):?(\d\d)?)?)?$/i;
const IsoDate = z.iso.date();

/** NaN if it is no time. */
function millisecondsOf(time: string | number): number {
  if (/^\d+(\.\d+)?$/.test(String(time))) {
    // The units are a thousandfold apart, so only one of them gives a time in this century.
    return [1e-3, 1, 1e3, 1e6].map((perMs) => Math.round(Number(time) / perMs)).find((ms) => ms < 1e14) ?? Number.NaN;
  }
  const [, date, clock = "00:00", hours = "+00", minutes = "00"] = WRITTEN_TIME.exec(String(time).trim()) ?? [];
  return IsoDate.safeParse(date).success
    ? Date.parse(`${date}T${clock.replace(",", ".")}${hours}:${minutes}`)
    : Number.NaN;
}

const CallTime = z.union([z.string(), z.number()], TIME_RULE).transform((time, context) => {
  const ms = millisecondsOf(time);
  if (ms >= EARLIEST_MS && ms <= Date.now() + MAX_AHEAD_MS) return new Date(ms).toISOString();
  const message = ms >= EARLIEST_MS ? "Is more than a day in the future. Give the time of the call" : TIME_RULE;
  context.issues.push({ code: "custom", message, input: time });
  return z.NEVER;
});

/** An export from a table writes an empty cell as an empty string. */
const orBlank = <S extends z.ZodType>(schema: S) =>
  z.preprocess((value) => (value === "" ? null : value), schema.nullish());

export const ImportRow = z
  .looseObject({
    request_id: orInteger(RequestId).nullish().describe("Sending one again adds nothing. Default: a new id."),
    conversation_id: orInteger(Name).nullish().describe("A run samples one log of each conversation."),
    created_at: orBlank(CallTime).describe(
      "When the call was made: ISO 8601, in UTC unless it names an offset, or Unix time in seconds, milliseconds, microseconds or nanoseconds. Default: now.",
    ),
    tag: orBlank(orInteger(Name)).describe("Default: the import's `tag`."),
    messages: z.array(PromptMessage).min(1),
    response: z
      .union([z.string(), AssistantMessage])
      .nullish()
      .describe("Default: the last message, if it is the assistant's."),
    params: ImportedParams.nullish().describe(
      "The call's parameters under OpenAI's chat names, which runs send again: the output limit, sampling, `stop`, `response_format`, and tool and reasoning settings. Others are dropped.",
    ),
    metadata: Fields.nullish(),
    model: Name.nullish(),
    tools: z.array(Tool).nullish(),
    finish_reason: Name.nullish().describe("Without one, the answer counts as having ended normally."),
    usage: ImportedUsage.nullish(),
  })
  .transform(({ response, ...row }, context) => {
    if (response !== undefined && response !== null) return { ...row, response };
    const last = row.messages.at(-1);
    if (last?.role === "assistant" && row.messages.length > 1)
      return { ...row, messages: row.messages.slice(0, -1), response: last };
    context.issues.push({ code: "invalid_type", expected: "string", path: ["response"], input: undefined });
    return z.NEVER;
  });
export type ImportRow = z.infer<typeof ImportRow>;

export const LogImport = z.strictObject({
  project_id: ProjectId,
  tag: Name.nullish().describe("For the rows that have none of their own."),
  each_turn: z
    .boolean()
    .default(false)
    .describe(
      "Also makes a log of each assistant message in `messages` but an opening one, so that tool choices get tested. Their ids end in `_turn1`, `_turn2` and so on. They share the row's `conversation_id`, or else take its `request_id` as one.",
    ),
  rows: z
    .array(ImportRow)
    .min(1)
    .max(MAX_IMPORT_ROWS, `One call takes up to ${MAX_IMPORT_ROWS} rows. Send the rest in further calls`),
});
export type LogImport = z.infer<typeof LogImport>;

export const LogImportResult = z.object({
  imported: z.int().describe("How many logs this call added."),
  request_ids: z.array(z.string()).describe("The logs of the rows, in order, whether new or already there."),
});

const IN_ORDER_OF_TIME = "A time, a date or an age such as `7d`. The list is then by `created_at`, not by arrival.";

export const LogQuery = ProjectPageQuery.extend({
  tag: Name.optional(),
  model: Name.optional(),
  conversation_id: Name.optional(),
  since: TimeOrAge.optional().describe(`Only calls made at or after this. ${IN_ORDER_OF_TIME}`),
  until: TimeOrAge.optional().describe(`Only calls made before this. ${IN_ORDER_OF_TIME}`),
  cursor: z
    .string()
    .regex(/^(\d{1,15}(_\d{1,14})?)?$/, "Must be the next_cursor of an earlier page")
    .optional(),
});
export type LogQuery = z.infer<typeof LogQuery>;

const HALF_ERASED = "Null if an erasure was interrupted. Repeat the DELETE.";

export const Log = resource("assay.log")
  .extend({
    created_at: z.string().describe("When the call was made."),
    received_at: z.string().describe("When the log arrived, which is later for an import or a trace."),
    request_id: z.string(),
    project_id: z.string(),
    tag: z.string().nullable(),
    model: z.string().nullable(),
    conversation_id: z.string().nullable(),
    usage: z.object({ input_tokens: z.int().nullable(), output_tokens: z.int().nullable() }),
    messages: z.array(Message).nullable().describe(HALF_ERASED),
    tools: z.array(Tool).nullable(),
    params: Fields.nullable().describe(
      "The caller's parameters, which runs send again. Null if they are unknown. `assay` is never sent: its `native` names those that go only to a provider of the caller's `api`, and `not_kept` those that Assay does not know, whose values may tell of an end user and are not logged.",
    ),
    metadata: Fields.nullable(),
    response: Message.nullable().describe(HALF_ERASED),
    finish_reason: z.string().nullable(),
  })
  .meta({ id: "Log" });
export type Log = z.infer<typeof Log>;
