import { createReadStream } from "node:fs";
import { Command } from "commander";
import { ApiError, type Assay, type BodyOf, ConnectionError } from "../../client/index.ts";
import { JsonRows } from "../../core/cases/json-rows.ts";
import { Faults, feedRows, type Row } from "../../core/cases/rows.ts";
import { digestOf } from "../../core/digest.ts";
import { counted } from "../../core/gate/wording.ts";
import { InputError } from "../../core/input.ts";
import { MAX_IMPORT_BODY_BYTES, MAX_IMPORT_ROWS, MB } from "../../core/limits.ts";
import { connected } from "../connect.ts";
import { PlacedError, reading } from "../files.ts";
import { parseCount, parseNonEmpty, type ServerOptions, usingServer } from "../program.ts";
import { note, print, printJson } from "../terminal.ts";

interface ImportOptions extends ServerOptions {
  tag?: string;
  project: string;
  eachTurn?: boolean;
  fromLine: number;
}

type Rows = BodyOf<"post", "/v1/logs/import">["rows"];

/** In characters, each of which may take three bytes. */
const BATCH_LENGTH = MAX_IMPORT_BODY_BYTES / 4;
const NOTE_EVERY_MS = 5000;

interface LogRow {
  line: number;
  row: Record<string, unknown>;
}

const ROW_LIMIT = {
  length: MAX_IMPORT_BODY_BYTES,
  message: `The row is over ${MAX_IMPORT_BODY_BYTES / MB} MB. Shorten it, or look for a bracket that is never closed.`,
};

export const importCommand = usingServer(
  new Command("import")
    .summary("Import logged traffic from a file of any size.")
    .description(
      "Import logs from JSONL or a JSON array. Each row has messages and a response, and may have its own created_at and tag. " +
        "A row that the server already has adds nothing, so it is safe to run this again.",
    )
    .argument("<file>", "the file, or - for standard input")
    .option("--tag <tag>", "the tag of rows that have none, by which runs and criteria select them", parseNonEmpty)
    .option("--project <id>", "the project", parseNonEmpty, "prj_default")
    .option("--each-turn", "make a log of every assistant turn, not only of the response")
    .option("--from-line <number>", "skip the rows before this line, to resume sooner", parseCount, 1),
).action(importLogs);

async function importLogs(path: string, options: ImportOptions): Promise<void> {
  const name = path === "-" ? "stdin" : path;
  const totals = { rows: 0, imported: 0 };
  await reading(name, async () => {
    const batches = batchesOf(readLogRows(path === "-" ? process.stdin : createReadStream(path)), options);
    // Reading the first batch shows a wrong file before a server is started.
    let next = await batches.next();
    if (next.done) throw new InputError(`There are no rows from line ${options.fromLine} on.`);
    await connected(options, async ({ client }) => {
      for (let notedAt = Date.now(); !next.done; ) {
        const batch = next.value;
        // The next batch is read while the server stores this one.
        const [sent, read] = await Promise.allSettled([send(client, name, batch, options), batches.next()]);
        totals.imported += settled(sent);
        totals.rows += batch.length;
        next = settled(read);
        if (Date.now() - notedAt < NOTE_EVERY_MS) continue;
        note(`${name}: done up to line ${batch.at(-1)?.line}`);
        notedAt = Date.now();
      }
    });
  });
  if (options.json) printJson(totals);
  else print(`Read ${counted(totals.rows, "row")} and added ${counted(totals.imported, "new log")}.`);
}

function settled<T>(result: PromiseSettledResult<T>): T {
  if (result.status === "rejected") throw result.reason;
  return result.value;
}

async function* batchesOf(source: AsyncIterable<LogRow[]>, { project, tag, fromLine }: ImportOptions) {
  let batch: LogRow[] = [];
  let length = 0;
  for await (const rows of source) {
    for (const each of rows.filter(({ line }) => line >= fromLine)) {
      // An id made from the content is the same at the next try, wherever in the file the row then stands.
      each.row.request_id ??= `req_${digestOf({ project, tag, row: each.row }).slice(0, 32)}`;
      length += JSON.stringify(each.row).length;
      if (batch.push(each) < MAX_IMPORT_ROWS && length < BATCH_LENGTH) continue;
      yield batch;
      [batch, length] = [[], 0];
    }
  }
  if (batch.length > 0) yield batch;
}

/** Gives the number of logs added. */
async function send(client: Assay, name: string, batch: LogRow[], options: ImportOptions): Promise<number> {
  const { project, tag, eachTurn } = options;
  const body = { project_id: project, tag, each_turn: eachTurn, rows: batch.map(({ row }) => row) as Rows };
  const firstLine = batch[0]?.line as number;
  try {
    return (await client.post("/v1/logs/import", { body, isRepeatable: true })).imported;
  } catch (error) {
    if (error instanceof ConnectionError && firstLine > options.fromLine) {
      throw new Error(`${error.message} Then resume with --from-line ${firstLine}.`);
    }
    if (!(error instanceof ApiError)) throw error;
    if (error.code === "too_large" && batch.length > 1) {
      const half = batch.length >> 1;
      const first = await send(client, name, batch.slice(0, half), options);
      return first + (await send(client, name, batch.slice(half), options));
    }
    const [place = "", position] = /^rows\[(\d+)\]/.exec(error.param ?? "") ?? [];
    const faulty = error.code === "too_large" ? batch[0] : batch[Number(position)];
    if (!faulty) throw error;
    const message = place ? error.message.replace(`${place}.`, "").replace(place, "this row") : error.message;
    throw new PlacedError(name, faulty.line, message);
  }
}

/** The objects of a file, a few at a time, in memory that does not grow with the file. */
async function* readLogRows(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<LogRow[]> {
  const faults = new Faults();
  const rows: LogRow[] = [];
  const onRow = ({ line, names, values }: Row) =>
    rows.push({ line, row: Object.fromEntries(names.map((name, at) => [name, values[at]])) });
  const open = () => new JsonRows({ faults, fieldOf: (name) => name, onRow }, ROW_LIMIT);
  for await (const _ of feedRows(chunks, faults, open, ROW_LIMIT)) {
    faults.throwIfAny();
    yield rows.splice(0);
  }
}
