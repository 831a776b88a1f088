// `assay runs`, `assay diff` and `assay export` look back on runs.
import { pipeline } from "node:stream/promises";
import { Command } from "commander";
import type { Run, RunDiff } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { InputError } from "../../core/input.ts";
import { connected } from "../connect.ts";
import { saveBody } from "../files.ts";
import { parseCount, parseNonEmpty, type ServerOptions, usingServer } from "../program.ts";
import { note, percent, print, printJson, table } from "../terminal.ts";

const rate = (value: number | null) => (value === null ? "none" : percent(value));

export const runsCommand = usingServer(
  new Command("runs")
    .description("List recent runs, with their decision and scores.")
    .option("--name <name>", "only the runs of this name", parseNonEmpty)
    .option("--project <id>", "only the runs of this project", parseNonEmpty)
    .option("--limit <count>", "how many", parseCount, 20),
).action(async (options: ServerOptions & { name?: string; project?: string; limit: number }) => {
  const { name, project: project_id, limit } = options;
  const runs = await connected({ ...options, onlyReads: true }, async ({ client }) => {
    const found: Run[] = [];
    for await (const run of client.list("/v1/evals", { query: { name, project_id, limit: Math.min(limit, 1000) } })) {
      if (found.push(run) >= limit) break;
    }
    return found;
  });
  if (options.json) return printJson(runs);
  if (runs.length === 0) return print("There are no such runs.");
  print(...table([["Run", "Started (UTC)", "Name", "Revision", "Decision", "Scores"], ...runs.flatMap(runRows)]));
});

/** A row for each arm. A rate is the corrected one where there is one. */
function runRows({ id, created_at, name, revision, status, gate_result, results }: Run): string[][] {
  const decision = gate_result?.decision ?? (status === "DONE" ? "no thresholds" : status.toLowerCase());
  const head = [id, created_at.slice(0, 16).replace("T", " "), name ?? "", revision?.slice(0, 12) ?? "", decision];
  const arms = results?.per_model.map(({ model, scores }) => {
    const figures = Object.entries(scores).map(([score, each]) => `${score} ${rate(each.corrected_rate ?? each.rate)}`);
    return `${model}: ${figures.join(", ")}`;
  });
  return (arms ?? [""]).map((arm, position) => [...(position === 0 ? head : head.map(() => "")), arm]);
}

export const diffCommand = usingServer(
  new Command("diff")
    .summary("Compare a run with an earlier one.")
    .description(
      "Show what changed between two runs: their set-up, their scores on the cases that both had, and the cases that flipped.",
    )
    .argument("<run>", "the run (evr_…)")
    .argument("[against]", "the earlier run (default: the last finished one of the same name before it)")
    .option("--against <run>", "the same, as an option", parseNonEmpty)
    .option("--limit <count>", "how many flipped cases to list", parseCount, 20),
).action(
  async (id: string, given: string | undefined, options: ServerOptions & { against?: string; limit: number }) => {
    const diff = await connected({ ...options, onlyReads: true }, async ({ client }) => {
      async function previous(): Promise<string> {
        const { name, project_id, created_at } = await client.get("/v1/evals/{id}", { params: { id } });
        const runs = name === null ? [] : client.list("/v1/evals", { query: { name, project_id, status: "DONE" } });
        for await (const run of runs) if (run.created_at < created_at) return run.id;
        throw new InputError(`No finished run of the same name came before ${id}. Name the run to compare it with.`);
      }
      const against = given ?? options.against ?? (await previous());
      return client.get("/v1/evals/{id}/diff", { params: { id }, query: { against, limit: options.limit } });
    });
    if (options.json) printJson(diff);
    else print(...diffLines(diff));
  },
);

function diffLines({
  run_id,
  against,
  changes,
  common_samples,
  per_model,
  regressed,
  improved,
  flipped,
}: RunDiff): string[] {
  const brief = (value: unknown) => JSON.stringify(value).replace(/(?<=^.{60}).{4,}/, "…");
  const points = (value: number) => `${value > 0 ? "+" : ""}${(100 * value).toFixed(1)}`;
  const scores = per_model.flatMap(({ model, against: earlier, scores }) =>
    Object.entries(scores).map(([name, { before, after, difference, ci }]) => {
      const gain =
        difference === null || ci === null ? "none" : `${points(difference)} (${ci.map(points).join(" to ")})`;
      return [model === earlier ? model : `${earlier} → ${model}`, name, rate(before), rate(after), gain];
    }),
  );
  const cases = flipped.map(({ source_id, model, score, change }) => [source_id, model, score, change]);
  return [
    `${run_id} against ${against}`,
    "",
    ...(changes.length === 0
      ? ["The set-up is the same."]
      : table([
          ["Changed", "Before", "After"],
          ...changes.map(({ field, before, after }) => [field, brief(before), brief(after)]),
        ])),
    "",
    `They have ${counted(common_samples, "sample")} in common, in which ${counted(regressed, "score")} regressed and ${improved} improved.`,
    ...(common_samples === 0
      ? []
      : ["", ...table([["Model", "Score", "Before", "After", "Gain in points (95% interval)"], ...scores])]),
    ...(cases.length === 0 ? [] : ["", ...table([["Case", "Model", "Score", "Change"], ...cases])]),
  ];
}

export const exportCommand = usingServer(
  new Command("export")
    .description("Save a run's answers as CSV, with a row for each.")
    .argument("<run>", "the run (evr_…)")
    .option("--out <file>", "where to save it (default: standard output)", parseNonEmpty)
    .option("--with-content", "include prompts, answers and the judges' reasons"),
).action(async (id: string, options: ServerOptions & { out?: string; withContent?: boolean }) => {
  const { out, withContent: with_content } = options;
  await connected({ ...options, onlyReads: true }, async ({ client }) => {
    const response = await client.raw("get", "/v1/evals/{id}/samples", {
      params: { id },
      query: { format: "csv", with_content },
    });
    const reason = response.headers.get("x-assay-content");
    if (with_content && reason !== "included") note(`Some or all of the run's text is not available (${reason}).`);
    if (out) await saveBody(response, out);
    else await pipeline(response.body ?? [], process.stdout, { end: false });
  });
  if (out && options.json) printJson({ file: out });
  else if (out) print(`Wrote ${out}.`);
});
