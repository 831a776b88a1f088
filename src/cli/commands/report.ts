import { Command } from "commander";
import type { Assay, Report } from "../../client/index.ts";
import { InputError } from "../../core/input.ts";
import { connected } from "../connect.ts";
import { writeFile } from "../files.ts";
import { parseNonEmpty, type ServerOptions, usingServer } from "../program.ts";
import { note, print, printJson, table, withInterval } from "../terminal.ts";

interface ReportOptions extends ServerOptions {
  pdf?: string;
  withContent?: boolean;
}

export const reportCommand = usingServer(
  new Command("report")
    .summary("Print the report of a suite's run, or save it as a PDF.")
    .description("Print a suite's report. Given a run, wait for it to end, and make its report if it has none.")
    .argument("<id>", "a suite's run (evr_…) or a report (rpt_…)")
    .option("--pdf <file>", "also save the document for a risk committee", parseNonEmpty)
    .option("--with-content", "quote failed samples in the JSON and the PDF")
    .addHelpText("after", "\nExit codes: 0 passed, 1 did not pass, 2 error."),
).action(report);

async function report(id: string, options: ReportOptions): Promise<void> {
  const query = { with_content: options.withContent === true };
  await connected({ ...options, onlyReads: true }, async ({ client }) => {
    const found = await client.evals.reports.get(id.startsWith("rpt_") ? id : await reportIdOf(client, id), query);
    const later = await laterSpotCheck(client, found);
    if (later) {
      throw new InputError(
        `Report ${found.id} was made before spot check ${later}, so its result no longer holds. Once that is done, make a new one with assay report ${found.run_id}.`,
      );
    }
    if (options.json) printJson(found);
    else print(...reportLines(found));
    if (options.pdf) {
      writeFile(options.pdf, await client.evals.reports.pdf(found.id, query));
      note(`Wrote ${options.pdf}`);
    }
    process.exitCode = found.passed ? 0 : 1;
  });
}

/** Looks before it makes one, so that a key that may only read still works. */
async function reportIdOf(client: Assay, run_id: string): Promise<string> {
  await client.evals.runs.wait(run_id);
  const [existing] = (await client.get("/v1/evals/reports", { query: { run_id, limit: 1 } })).data;
  const isCurrent = existing && !(await laterSpotCheck(client, existing));
  return (isCurrent ? existing : await client.evals.reports.create(run_id)).id;
}

async function laterSpotCheck(
  client: Assay,
  { run_id, spot_check_ids = [] }: Pick<Report, "run_id" | "spot_check_ids">,
) {
  const run = await client.get("/v1/evals/{id}", { params: { id: run_id } });
  return run.spot_check_ids?.find((id) => !spot_check_ids.includes(id));
}

function reportLines({ id, suite_name, run_id, case_count, attempt, scores, intervals, checks, passed }: Report) {
  const rows = Object.entries(scores).flatMap(([model, byMetric]) =>
    Object.entries(byMetric).map(([metric, score]) => {
      const check = checks.find((each) => each.model === model && each.metric === metric);
      return [model, metric, withInterval(score, intervals[model]?.[metric] ?? null) ?? "-", check?.decision ?? "-"];
    }),
  );
  const reasons = checks.length > 0 ? checks.filter(({ pass }) => !pass) : [{ reason: "The suite has no thresholds." }];
  return [
    `Report ${id} of ${suite_name}: run ${run_id}, ${case_count} cases, attempt ${attempt}`,
    "",
    ...table([["Model", "Metric", "Score (95% interval)", "Threshold"], ...rows]),
    "",
    passed ? "PASSED" : "NOT PASSED",
    ...reasons.map(({ reason }) => `  - ${reason}`),
  ];
}
