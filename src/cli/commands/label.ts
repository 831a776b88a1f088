// `assay label`: a spot check by spreadsheet.
import { existsSync } from "node:fs";
import { Command, Option } from "commander";
import { ApiError, type Assay, type SpotCheck } from "../../client/index.ts";
import type { LineFault } from "../../core/cases/rows.ts";
import { InputError } from "../../core/input.ts";
import { MAX_LABELS_PER_CALL } from "../../core/limits.ts";
import { readSheet, type SheetLabel } from "../../core/spot/sheet.ts";
import { connected } from "../connect.ts";
import { openCases, reading, saveBody } from "../files.ts";
import { EXIT_ERROR, parseCount, parseNonEmpty, type ServerOptions, usingServer } from "../program.ts";
import { note, percent, print, printJson, table, withInterval } from "../terminal.ts";

interface LabelOptions extends ServerOptions {
  out?: string;
  from?: string;
  size?: number;
  score?: string;
  sheet?: string;
}

export const labelCommand = usingServer(
  new Command("label")
    .summary("Have people check a sample of a run's answers.")
    .description(
      "Write a sheet of a run's answers for people to label, drawing a spot check if none is open, or send a filled one.",
    )
    .argument("<id>", "the run (evr_…), or with a key that can only label, the spot check (spc_…)")
    .addOption(new Option("--out <file>", "write the items that await a label, as CSV").argParser(parseNonEmpty))
    .addOption(
      new Option("--from <file>", "send the labels in a CSV or .xlsx sheet")
        .argParser(parseNonEmpty)
        .conflicts(["out", "size"]),
    )
    .option("--size <prompts>", "how many to draw (default: enough to pass if the judge is right)", parseCount)
    .option("--score <name>", "which judged score, if the run has several", parseNonEmpty)
    .option("--sheet <name>", "which sheet of a workbook", parseNonEmpty)
    .addHelpText("after", "\nExit codes: 0 done, 2 error or faulty rows. assay gate exits with the decision."),
).action(label);

async function label(id: string, options: LabelOptions): Promise<void> {
  const { out, from } = options;
  const act = out ? (client: Assay) => writeSheet(client, id, out, options) : from && (await sender(id, from, options));
  if (!act) throw new InputError("Give --out FILE to get a sheet, or --from FILE to send a filled one.");
  await connected({ ...options, onlyReads: true }, ({ client }) => act(client));
}

const isSpotCheck = (id: string) => id.startsWith("spc_");

/** Newest first. */
async function spotChecksOf(client: Assay, id: string, score: string | undefined): Promise<SpotCheck[]> {
  const all = await Array.fromAsync(client.list("/v1/evals/{id}/spot_checks", { params: { id } }));
  return all.filter((check) => score === undefined || check.score === score);
}

async function writeSheet(client: Assay, id: string, file: string, options: LabelOptions): Promise<void> {
  if (existsSync(file)) throw new InputError(`${file} exists, and is not overwritten. Name a new .csv file.`);
  if (/\.xls.?$/i.test(file)) throw new InputError(`The sheet is CSV, so it cannot be ${file}. Name a new .csv file.`);
  const check = isSpotCheck(id) ? { id } : await openSpotCheck(client, id, options);
  const query = { format: "csv" as const };
  await saveBody(await client.raw("get", "/v1/spot_checks/{id}/items", { params: { id: check.id }, query }), file);
  if (options.json) return printJson({ file, spot_check: check });
  const waiting = "item_count" in check ? `${check.item_count - check.labelled} items of` : "what is left of";
  print(
    `Wrote ${file}: ${waiting} spot check ${check.id}.`,
    `Fill in its label column with pass or fail (for two answers: A, B or tie), then: assay label ${id} --from ${file}`,
  );
}

async function openSpotCheck(client: Assay, id: string, { size, score }: LabelOptions): Promise<SpotCheck> {
  const all = await spotChecksOf(client, id, score);
  const [open, ...others] = all.filter(({ status }) => status === "open");
  if (open && others.length > 0) {
    throw new InputError(
      `Choose an open spot check with --score: ${[open, ...others].map((each) => each.score).join(", ")}.`,
    );
  }
  if (open) {
    if (size !== undefined && size !== open.size)
      note(`warning: ${open.id} is open, so its size of ${open.size} stands.`);
    return open;
  }
  // Another round would take back a pass until it, too, is labelled.
  const [latest] = all;
  const { checks = [] } = latest && size === undefined ? await client.evals.gate(id) : {};
  const isUndecided = checks.some((check) => check.score === latest?.score && check.decision === "underpowered");
  if (latest && size === undefined && !isUndecided) {
    throw new InputError(`Spot check ${latest.id} of ${latest.score} is done. To extend it all the same, give --size.`);
  }
  return (await client.post("/v1/evals/{id}/spot_checks", { params: { id }, body: { size, score } })) as SpotCheck;
}

/** Reads the sheet before any server is started. Its sound rows are sent even if others are faulty. */
async function sender(id: string, path: string, options: LabelOptions) {
  const { labels, faults } = await reading(path, async () => {
    const { file, filename } = await openCases(path, options.sheet);
    return readSheet(file.stream(), filename);
  });
  if (labels.length + faults.length === 0) throw new InputError(`${path} has no label yet. Fill in its label column.`);

  return async (client: Assay) => {
    const ids = isSpotCheck(id) ? [id] : (await spotChecksOf(client, id, options.score)).map((check) => check.id);
    if (ids.length === 0) throw new InputError(`Run ${id} has no spot check. Check the id, or get a sheet with --out.`);
    const checks: Progress[] = [];
    let unplaced = labels;
    for (const each of ids) {
      const sent = await send(client, each, unplaced, faults);
      if (sent.progress) checks.push(sent.progress);
      unplaced = sent.unknown;
    }
    for (const { line, item_id } of unplaced)
      faults.push({ line, message: `${id} has no item ${item_id}. Check the sheet and the id.` });
    faults.sort((a, b) => a.line - b.line);

    const isDone = checks.some(({ status, run_id }) => status === "done" && run_id);
    const gate = isDone ? await client.evals.gate(checks[0]?.run_id as string) : undefined;
    if (options.json) printJson({ spot_checks: checks, gate, faults });
    else if (checks.length > 0)
      print(...checks.flatMap(linesOf), ...(gate ? ["", `Gate: ${gate.decision.toUpperCase()}. ${gate.reason}`] : []));
    for (const { line, message } of faults) note(`${path}:${line}: ${message}`);
    if (faults.length === 0) return;
    note("error: Those rows were not stored, and every label above was. Mend them, and send the sheet again.");
    process.exitCode = EXIT_ERROR;
  };
}

type Progress = Pick<SpotCheck, "id" | "status" | "labelled" | "item_count"> & Partial<SpotCheck>;

/** The server takes all of a request or none, so what it refuses is set aside and the rest is sent again. */
async function send(client: Assay, id: string, labels: SheetLabel[], faults: LineFault[]) {
  const unknown: SheetLabel[] = [];
  let progress: Progress | undefined;
  for (let waiting = labels; waiting.length > 0; ) {
    const batch = waiting.slice(0, MAX_LABELS_PER_CALL);
    try {
      const body = { labels: batch.map(({ line: _, ...each }) => each) };
      progress = await client.post("/v1/spot_checks/{id}/labels", { params: { id }, body });
      waiting = waiting.slice(batch.length);
    } catch (error) {
      if (!(error instanceof ApiError) || error.details.length === 0) throw error;
      const refused = new Map(error.details.map(({ line, message }) => [batch[line - 1] as SheetLabel, message]));
      if (error.code === "not_found") unknown.push(...refused.keys());
      else for (const [{ line }, message] of refused) faults.push({ line, message });
      waiting = waiting.filter((each) => !refused.has(each));
    }
  }
  return { progress, unknown };
}

function linesOf({ id, status, labelled, item_count, results }: Progress): string[] {
  const heading = `Spot check ${id} is ${status}: ${labelled} of its ${item_count} items are labelled.`;
  if (!results) return [heading];
  const share = (rate: number | null) => (rate === null ? "-" : percent(rate));
  const rates = results.per_model.map(({ model, pass_rate, ci, judge_tpr, judge_tnr }) => {
    return [model, withInterval(pass_rate, ci) ?? "-", share(judge_tpr), share(judge_tnr)];
  });
  const pairs = results.per_candidate.map(({ model, difference, ci, win_rate, win_rate_ci }) => {
    return [model, withInterval(difference, ci) ?? "-", withInterval(win_rate, win_rate_ci) ?? "-"];
  });
  return [
    heading,
    ...(rates.length > 0 ? ["", ...table([["Model", "Pass rate", "Judge's TPR", "Judge's TNR"], ...rates])] : []),
    ...(pairs.length > 0 ? ["", ...table([["Candidate", "Difference", "Win rate"], ...pairs])] : []),
  ];
}
