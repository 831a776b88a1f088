// How `run` and `gate` end: the results, the decision, the files for CI and the exit code.
import { resolve } from "node:path";
import { type Failures, failureLines, findFailures } from "../client/failures.ts";
import type { Assay, Gate, GateQuestion, ModelResults, Results, Run } from "../client/index.ts";
import type { Row } from "../client/outputs.ts";
import { markdownText } from "../core/gate/format.ts";
import { counted } from "../core/gate/wording.ts";
import { InputError } from "../core/input.ts";
import { writeFile } from "./files.ts";
import { EXIT_ERROR, type OutcomeOptions } from "./program.ts";
import { note, print, printJson, table, withInterval } from "./terminal.ts";

const EXIT_CODES: Partial<Record<Gate["decision"], number>> = { pass: 0, fail: 1, underpowered: 3 };
const LET_THROUGH = "The gate did NOT pass: it is underpowered, and --allow-underpowered lets it through.";
/** Of the cases that explain a gate that did not pass: how many are printed, and how many a summary names. */
const PRINTED_CASES = 5;
const NAMED_CASES = 50;

/** Finds a bad path before anything is paid for, and leaves no earlier pass in a file for CI to pick up. */
export function emptyOutputs({ summary, junit, evidence }: OutcomeOptions, inputs: string[] = []): void {
  const paths = [summary, junit, evidence].filter((path) => path !== undefined);
  // As in `assay run --junit eval.yaml`, where the option's own file was forgotten.
  const input = paths.find((path) => /\.(ya?ml|[ct]sv|jsonl)$/i.test(path) || inputs.includes(resolve(path)));
  if (input) throw new InputError(`${input} looks like an eval's input, and would be overwritten. Name another.`);
  for (const path of paths) writeFile(path, "");
}

/** `rows` are the cases with the outputs that this command supplied, if it did. */
export async function conclude(client: Assay, run: Run, question: GateQuestion, options: OutcomeOptions, rows?: Row[]) {
  const gate = await client.evals.gate(run.id, question);
  const isLetThrough = !gate.pass && exitCodeOf(gate, options.allowUnderpowered) === 0;
  // The baseline's failures are no regressions.
  const filter = question.model === run.arms[0]?.label ? "failures" : undefined;
  let failures: Failures | undefined;
  if (options.failures)
    failures = await findFailures(client, run, { count: options.failures, filter: "failures", rows });
  else if (!gate.pass && !options.json) {
    // Logs are what customers wrote, so their text is printed only on request.
    const withContent = run.sample_filters.dataset_id !== undefined;
    failures = await findFailures(client, run, { count: PRINTED_CASES, withContent, filter, rows });
  }

  if (options.json) printJson({ run, gate, failures: failures?.samples });
  else print(...resultLines(run), ...(failures ? failureLines(failures, gate) : []), ...gateLines(gate));

  if (options.summary) {
    const parts = [
      await client.evals.gateText(run.id, "markdown", question),
      isLetThrough ? `\n**${LET_THROUGH}**\n` : "",
      casesMarkdown(
        await findFailures(client, run, {
          count: NAMED_CASES,
          withContent: false,
          filter: gate.pass ? "regressions" : filter,
        }),
      ),
      resultsMarkdown(run),
    ];
    writeFile(options.summary, parts.join(""));
  }
  if (options.junit) writeFile(options.junit, await client.evals.gateText(run.id, "junit", question));
  if (options.evidence && run.status === "DONE") await saveEvidence(client, run, options.evidence);
  if (isLetThrough) note(`WARNING: ${LET_THROUGH}`);
  process.exitCode = exitCodeOf(gate, options.allowUnderpowered);
}

/** An undecided spot check is never let through, or leaving it open or small would be a way past it. */
export function exitCodeOf({ decision, checks }: Gate, allowUnderpowered = false): number {
  const awaitsLabels = checks.some((check) => check.basis === "spot_check" && check.decision !== "pass");
  return decision === "underpowered" && allowUnderpowered && !awaitsLabels ? 0 : (EXIT_CODES[decision] ?? EXIT_ERROR);
}

async function saveEvidence(client: Assay, { id }: Run, file: string): Promise<void> {
  const { exportEvidence } = await import("./commands/evidence.ts");
  const { verified, failures, verifier_key } = await exportEvidence(client, id, file);
  if (!verified) throw new Error(`The evidence in ${file} does not verify, so do not rely on the gate. ${failures[0]}`);
  note(`Wrote ${file}, which verifies under the server's key ${verifier_key}`);
}

function resultLines({ id, name, results, sample_count }: Run): string[] {
  const title = name ? `${name} (${id})` : id;
  if (!results) return ["", title];
  const all = counted(results.stopped_early ? sample_count : results.sample_count, "sample");
  const extent = results.stopped_early ? `stopped early at ${results.sample_count} of ${all}` : all;
  return [
    "",
    `${title}: ${extent}, with 95% intervals`,
    ...resultTables(results).flatMap((rows) => ["", ...table(rows)]),
  ];
}

const sentencesOf = (text: string) => text.split(/(?<=\.) (?=[A-Z])/);

/** Checks often share their assumptions and remedy, so each leaves out what the gate's own reason goes on to say. */
function gateLines({ decision, reason, checks }: Gate): string[] {
  const saidBelow = new Set(sentencesOf(reason));
  const each = checks.map((check) => {
    const own = sentencesOf(check.reason).filter((sentence, at) => at === 0 || !saidBelow.has(sentence));
    return `  [${check.decision}] ${own.join(" ")}`;
  });
  const lastWord = ["", `Gate: ${decision.toUpperCase()}. ${reason}`];
  return checks.length > 1 ? ["", ...each, ...lastWord] : lastWord;
}

function casesMarkdown({ areRegressions, samples, hasMore }: Failures): string {
  if (samples.length === 0) return "";
  const ids = samples.map(({ source_id }) => markdownText(source_id)).join(", ");
  return `\n### Cases that ${areRegressions ? "regressed" : "failed"}\n\nIds: ${ids}${hasMore ? ", and more" : ""}\n`;
}

function resultsMarkdown({ results }: Run): string {
  if (!results) return "";
  const tables = resultTables(results).map(([titles = [], ...rows]) => {
    const lines = [titles, titles.map(() => "---"), ...rows].map(
      (cells) => `| ${cells.map(markdownText).join(" | ")} |`,
    );
    return `\n${lines.join("\n")}\n`;
  });
  return `\n### Results\n${tables.join("")}`;
}

type Cells = Record<string, string | null>;

/** The scores, the same for each slice, and what else there is to say of the arms. */
function resultTables(results: Results): string[][][] {
  const bySlice = results.slices.flatMap((slice) =>
    scoreRows(slice).map((row) => ({
      Slice: `${slice.key}: ${slice.value}`,
      Samples: String(slice.sample_count),
      ...row,
    })),
  );
  const byArm = results.per_model.map((arm) => armRow(arm, results));
  const hasMoreToSay = byArm.some(({ Model: _, ...cells }) => Object.values(cells).some(Boolean));
  return [scoreRows(results), bySlice, hasMoreToSay ? byArm : []].flatMap((rows) =>
    rows.length > 0 ? [tableOf(rows)] : [],
  );
}

function scoreRows({ per_model, per_candidate }: Pick<Results, "per_model" | "per_candidate">): Cells[] {
  return Object.keys(per_model[0]?.scores ?? {}).flatMap((name) =>
    per_model.flatMap(({ model, scores }) => {
      const score = scores[name];
      const pairs = per_candidate.find((candidate) => candidate.model === model)?.scores[name];
      if (!score) return [];
      return {
        Score: name,
        Model: model,
        Observed: withInterval(score.rate, score.ci),
        Corrected:
          withInterval(score.corrected_rate, score.corrected_ci) ??
          (score.rate === null ? null : score.correction_refused),
        Difference: pairs ? withInterval(pairs.difference, pairs.ci) : null,
        Unscored: countOf(score.unscored),
        "Left out": countOf(score.left_out),
      };
    }),
  );
}

function armRow(arm: ModelResults, { per_candidate }: Results): Cells {
  const { model, incomplete, redacted, reused = 0, reused_verdicts = 0, cost_usd } = arm;
  const pairs = per_candidate.find((candidate) => candidate.model === model);
  return {
    Model: model,
    "Win rate": pairs ? withInterval(pairs.win_rate, pairs.win_rate_ci) : null,
    Incomplete:
      Object.entries(incomplete)
        .flatMap(([kind, count]) => (count > 0 ? `${count} ${kind}` : []))
        .join(", ") || null,
    Redacted: countOf(redacted),
    "Reused answers": countOf(reused),
    "Reused verdicts": countOf(reused_verdicts),
    Cost: cost_usd === null ? null : `$${cost_usd.toFixed(4)}`,
  };
}

const countOf = (count: number) => (count > 0 ? String(count) : null);

/** A heading and the rows, without the columns in which no row has a figure. */
function tableOf(rows: Cells[]): string[][] {
  const titles = Object.keys(rows[0] ?? {}).filter((title) => rows.some((row) => row[title] !== null));
  return [titles, ...rows.map((row) => titles.map((title) => row[title] ?? "-"))];
}
