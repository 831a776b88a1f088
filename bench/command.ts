// The whole of `assay run` on 20 cases against the whole of `promptfoo eval`, which is mostly start-up for both.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { medianMs, printTable } from "./support/measure.ts";
import { packagedCli } from "./support/packaged-cli.ts";
import { evaluate, installPromptfoo, PROMPTFOO_VERSION } from "./support/promptfoo.ts";
import { startRig } from "./support/rig.ts";
import { CALLS_IN_FLIGHT, CHECKS, promptsOf, workload } from "./support/workload.ts";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const work = workload(20);

await installPromptfoo();
await using rig = await startRig();
await rig.api.patch("/v1/workspace", { body: { request_logging: true } });

const cli = await packagedCli(rig.folder);
const cwd = join(rig.folder, "eval");
const pin = (upstream_model: string) => ({ provider: "openai_compatible", base_url: rig.provider.url, upstream_model });
const evalFile = {
  models: { writer: pin(work.writer), judge: pin(work.judge) },
  dataset: "cases.csv",
  baseline_model: "writer",
  criterion: { name: "correct", judge_prompt: CHECKS.rubric, judge_model: "judge" },
  assertions: [
    { type: "contains", value: CHECKS.contains },
    { type: "regex_match", value: CHECKS.pattern },
  ],
  gate: { min_assertion_pass_rate: 1 },
  concurrency: CALLS_IN_FLIGHT / 2,
};
mkdirSync(cwd);
writeFileSync(join(cwd, "eval.yaml"), JSON.stringify(evalFile));
writeFileSync(join(cwd, "cases.csv"), ["input", ...promptsOf(work).map((input) => `"${input}"`)].join("\n"));

/** It exits with 0 only if every case passed. */
function assayRun(variables: NodeJS.ProcessEnv, ...flags: string[]) {
  const env = { ...process.env, ASSAY_URL: "", ASSAY_API_KEY: "", ...variables };
  return promisify(execFile)(process.execPath, [cli, "run", ...flags], { cwd, env });
}
const ways = {
  "already running": () => assayRun({ ASSAY_URL: rig.server.url, ASSAY_API_KEY: rig.server.adminKey }),
  "its own, on the last run's data": () => assayRun({}),
  "its own, on a new data folder": () => assayRun({}, "--data", mkdtempSync(join(rig.folder, "data-"))),
};

const commands = [() => evaluate(rig, work), ...Object.values(ways)];
await medianMs(commands, 1);
const [promptfoo = 0, ...times] = await medianMs(commands, ROUNDS);
const calls = commands.length * (ROUNDS + 1) * work.cases;
if ([work.writer, work.judge].some((model) => rig.provider.stats[model]?.calls !== calls))
  throw new Error("A command did not call each model once for each case.");
printTable(
  `Median milliseconds for the whole command on ${work.cases} cases, against promptfoo ${PROMPTFOO_VERSION}`,
  Object.keys(ways).map((server, n) => ({ server, Assay: times[n], promptfoo, ratio: Number(times[n]) / promptfoo })),
);
