// How `run` and `gate` end: the results, the decision, the files for CI and the exit code.
import { resolve } from "node:path";
import type { Command } from "commander";
import type { Assay, Gate, GateQuestion, ModelResults, Results, Run, RunSample } from "../client/index.ts";
import { messageText } from "../core/chat.ts";
import { markdownText } from "../core/gate/format.ts";
import { InputError } from "../core/input.ts";
import { writeFile } from "./files.ts";
import { EXIT_ERROR, parseCount, parseNonEmpty, type ServerOptions, usingServer } from "./program.ts";
import { note, print, printJson, table, withInterval } from "./terminal.ts";

const EXIT_CODES: Partial<Record<Gate["decision"], number>> = { pass: 0, fail: 1, underpowered: 3 };
const LET_THROUGH = "The gate did NOT pass: it is underpowered, and --allow-underpowered lets it through.";
const MAX_QUOTE_LENGTH = 300;

export interface OutcomeOptions extends ServerOptions {
  allowUnderpowered?: boolean;
  failures?: number;
  summary?: string;
  junit?: string;
  evidence?: string;
}

/** Adds what the commands that end with a gate's decision have. */
export function endingInGate(command: Command): Command {
  command
    .option("--allow-underpowered", "exit 0, with a warning, when the gate cannot decide")
    .option("--failures <count>", "also print that many failing samples", parseCount)
    .option("--summary <file>", "write the gate and the results as Markdown", parseNonEmpty)
    .option("--junit <file>", "write the gate as JUnit XML", parseNonEmpty)
    .option("--evidence <file>", "write the evidence, without content", parseNonEmpty)
    .addHelpText("after", "\nExit codes: 0 pass, 1 fail, 2 error or refused, 3 underpowered.");
  return usingServer(command);
}

/** Finds a bad path before anything is paid for, and leaves no earlier pass in a file for CI to pick up. */
export function emptyOutputs({ summary, junit, evidence }: OutcomeOptions, inputs: string[] = []): void {
  const paths = [summary, junit, evidence].filter((path) => path !== undefined);
  // As in `assay run --junit eval.yaml`, where the option's own file was forgotten.
  const input = paths.find((path) => /\.(ya?ml|[ct]sv|jsonl)$/i.test(path) || inputs.includes(resolve(path)));
  if (input) throw new InputError(`${input} looks like an eval's input, and would be overwritten. Name another.`);
  for (const path of paths) writeFile(path, "");
}

export async function conclude(client: Assay, run: Run, question: GateQuestion, options: OutcomeOptions) {
  const gate = await client.evals.gate(run.id, question);
  const isLetThrough = gate.decision === "underpowered" && options.allowUnderpowered;
  const failures = options.failures && run.results ? await failingSamples(client, run, options.failures) : undefined;

  if (options.json) printJson({ run, gate, failures });
  else print(...resultLines(run), ...(failures ?? []).flatMap(sampleLines), ...gateLines(gate));

  if (options.summary) {
    const gateText = await client.evals.gateText(run.id, "markdown", question);
    writeFile(options.summary, gateText + (isLetThrough ? `\n**${LET_THROUGH}**\n` : "") + resultsMarkdown(run));
  }
  if (options.junit) writeFile(options.junit, await client.evals.gateText(run.id, "junit", question));
  if (options.evidence && run.status === "DONE") await saveEvidence(client, run, options.evidence);
  if (isLetThrough) note(`WARNING: ${LET_THROUGH}`);
  process.exitCode = exitCodeOf(gate, options.allowUnderpowered);
}

export function exitCodeOf({ decision }: Gate, allowUnderpowered = false): number {
  return decision === "underpowered" && allowUnderpowered ? 0 : (EXIT_CODES[decision] ?? EXIT_ERROR);
}

async function saveEvidence(client: Assay, { id }: Run, file: string): Promise<void> {
  const { exportEvidence } = await import("./commands/evidence.ts");
  const { verified, failures, verifier_key } = await exportEvidence(client, id, file);
  if (!verified) throw new Error(`The evidence in ${file} does not verify, so do not rely on the gate. ${failures[0]}`);
  note(`Wrote ${file}, which verifies under the server's key ${verifier_key}`);
}

function resultLines({ id, name, results }: Run): string[] {
  const title = name ? `${name} (${id})` : id;
  if (!results) return ["", title];
  return ["", `${title}: ${results.sample_count} samples, with 95% intervals`, "", ...table(resultRows(results))];
}

function gateLines({ decision, reason, checks }: Gate): string[] {
  const each = checks.map((check) => `  [${check.decision}] ${check.reason}`);
  const lastWord = ["", `Gate: ${decision.toUpperCase()}. ${reason}`];
  return checks.length > 1 ? ["", ...each, ...lastWord] : lastWord;
}

function resultsMarkdown({ results }: Run): string {
  const [titles, ...rows] = results ? resultRows(results).map((row) => row.map(markdownText)) : [];
  if (!titles) return "";
  const lines = [titles, titles.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  return `\n### Results\n\n${lines.join("\n")}\n`;
}

async function failingSamples(client: Assay, { id }: Run, count: number): Promise<RunSample[]> {
  const found: RunSample[] = [];
  for await (const sample of client.evals.samples(id, { filter: "failures", with_content: true })) {
    if (found.push(sample) === count) break;
  }
  return found;
}

function sampleLines({ source_id, prompt, arms }: RunSample): string[] {
  const quote = (title: string, text: string | null | undefined) =>
    text ? [`  ${title}: ${text.length > MAX_QUOTE_LENGTH ? `${text.slice(0, MAX_QUOTE_LENGTH)}…` : text}`] : [];
  const lastTurn = prompt?.at(-1);
  return [
    "",
    `Sample ${source_id}`,
    ...quote("Prompt", lastTurn && messageText(lastTurn)),
    ...arms.flatMap(({ model, verdict, error, assertions, answer, reason }) => {
      const broken = assertions.flatMap((passed, position) => (passed ? [] : `fails assertion ${position + 1}`));
      const state = [verdict ?? error ?? [], broken].flat().join(", ") || "no fault";
      return [...quote(`Arm ${model} (${state})`, answer ?? "(no text)"), ...quote("  Judge", reason)];
    }),
  ];
}

type Column = [title: string, cell: (arm: ModelResults, results: Results) => string | null];

const COLUMNS: Column[] = [
  ["Model", ({ model }) => model],
  ["Observed", (arm) => withInterval(arm.observed_pass_rate, arm.observed_ci)],
  [
    "Corrected",
    (arm) =>
      withInterval(arm.corrected_pass_rate, arm.corrected_ci) ??
      (arm.observed_pass_rate === null ? null : arm.correction_refused),
  ],
  [
    "Win rate",
    ({ model }, { per_candidate }) => {
      const pairs = per_candidate.find((candidate) => candidate.model === model);
      return pairs ? withInterval(pairs.win_rate, pairs.win_rate_ci) : null;
    },
  ],
  ["Assertions", (arm) => withInterval(arm.assertion_pass_rate, null)],
  ["Unscored", ({ unscored }) => (unscored > 0 ? String(unscored) : null)],
  ["Truncated", ({ truncated }) => (truncated > 0 ? String(truncated) : null)],
  ["Cost", ({ cost_usd }) => (cost_usd === null ? null : `$${cost_usd.toFixed(4)}`)],
];

/** A heading and a row for each arm, without the columns in which no arm has a figure. */
function resultRows(results: Results): string[][] {
  const columns = COLUMNS.filter(([, cell]) => results.per_model.some((arm) => cell(arm, results) !== null));
  const rows = results.per_model.map((arm) => columns.map(([, cell]) => cell(arm, results) ?? "-"));
  return [columns.map(([title]) => title), ...rows];
}
