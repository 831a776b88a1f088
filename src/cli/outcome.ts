// How `run` and `gate` end: the results, the decision, the files for CI and the exit code.
import { resolve } from "node:path";
import type { Assay, Gate, GateQuestion, Run, RunSample } from "../client/index.ts";
import { messageText } from "../core/chat.ts";
import { markdownText } from "../core/gate/format.ts";
import { InputError } from "../core/input.ts";
import { writeFile } from "./files.ts";
import type { OutcomeOptions } from "./options.ts";
import { resultRows } from "./output/figures.ts";
import { note, print, printJson, table } from "./output/terminal.ts";
import { EXIT_ERROR } from "./run-program.ts";

const EXIT_CODES: Partial<Record<Gate["decision"], number>> = { pass: 0, fail: 1, underpowered: 3 };
const LET_THROUGH = "The gate did NOT pass: it is underpowered, and --allow-underpowered lets it through.";
const MAX_QUOTE_LENGTH = 300;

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
  const { exportEvidence } = await import("./evidence.ts");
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
