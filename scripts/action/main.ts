// The script of action.yml. It runs `assay run`, and tells GitHub the outcome whatever that is.
import { appendFileSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { printable } from "../../src/cli/terminal.ts";
import { gateJUnit, markdownText } from "../../src/core/gate/format.ts";
import { keepComment } from "./comment.ts";
import { failure, type Outcome, runAssay } from "./run-assay.ts";

const { INPUT_FILE = "", INPUT_ALLOW_UNDERPOWERED = "", RUNNER_TEMP = tmpdir() } = process.env;
const { INPUT_GITHUB_TOKEN, INPUT_REVISION, GITHUB_OUTPUT, GITHUB_SHA, GITHUB_STEP_SUMMARY } = process.env;
// The eval's applications inherit the environment.
delete process.env.INPUT_GITHUB_TOKEN;

// New folders outside the workspace: no earlier pass can be in them, and no file of the user's is overwritten.
const results = mkdtempSync(join(RUNNER_TEMP, "assay-results-"));
const data = mkdtempSync(join(RUNNER_TEMP, "assay-data-"));
const summary = join(results, "summary.md");
const junit = join(results, "junit.xml");
const evidence = join(results, "evidence.json");

// The log quotes files and providers, and the runner would obey a workflow command in their text.
const resumeCommands = crypto.randomUUID();
console.log(`::stop-commands::${resumeCommands}`);
const outcome = await decide().finally(() => rmSync(data, { recursive: true, force: true, maxRetries: 5 }));
if (outcome.decision === "error") writeErrorFiles(outcome);
if (statSync(evidence, { throwIfNoEntry: false })?.size === 0) rmSync(evidence);
const markdown = readFileSync(summary, "utf8");
console.log(`\n${markdown}\n::${resumeCommands}::`);

if (GITHUB_STEP_SUMMARY) appendFileSync(GITHUB_STEP_SUMMARY, markdown);
if (GITHUB_OUTPUT) {
  const outputs = [`decision=${outcome.decision}`, `run-id=${outcome.runId}`, `results=${results}`];
  appendFileSync(GITHUB_OUTPUT, `${outputs.map(printable).join("\n")}\n`);
}
if (INPUT_GITHUB_TOKEN) {
  await keepComment(INPUT_GITHUB_TOKEN, INPUT_FILE, markdown).catch(({ message }: Error) =>
    annotate("warning", `The pull request's comment was not written, and may show an earlier result. ${message}`),
  );
}
if (outcome.decision !== "pass") {
  annotate(outcome.exitCode === 0 ? "warning" : "error", `Assay gate: ${outcome.decision}. ${outcome.reason}`);
}
process.exitCode = outcome.exitCode;

async function decide(): Promise<Outcome> {
  if (INPUT_FILE === "") return failure("The input file is empty. Give the eval file's path.");
  if (!["true", "false"].includes(INPUT_ALLOW_UNDERPOWERED)) {
    return failure("The input allow-underpowered must be true or false.");
  }
  const allowance = INPUT_ALLOW_UNDERPOWERED === "true" ? ["--allow-underpowered"] : [];
  const files = ["--data", data, "--summary", summary, "--junit", junit, "--evidence", evidence];
  const revision = INPUT_REVISION || GITHUB_SHA;
  return runAssay([...files, ...allowance, ...(revision ? [`--revision=${revision}`] : []), "--", INPUT_FILE]);
}

/** Replaces what the command wrote, which is a pass if it was only the evidence that failed. */
function writeErrorFiles({ decision, reason }: Outcome): void {
  writeFileSync(summary, `## Assay gate: error\n\nThere is no decision. ${markdownText(reason)}\n`);
  writeFileSync(junit, gateJUnit({ id: "assay", name: INPUT_FILE }, { decision, reason, checks: [] }));
}

function annotate(level: "warning" | "error", text: string): void {
  console.log(`::${level}::${printable(text).replaceAll("%", "%25")}`);
}
