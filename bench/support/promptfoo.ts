import { execFile } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { cachedModules, installInCache } from "./install.ts";
import { timed } from "./measure.ts";
import type { Rig } from "./rig.ts";
import { CALLS_IN_FLIGHT, CHECKS, promptsOf, type Workload } from "./workload.ts";

export const PROMPTFOO_VERSION = "0.126.0";

const run = promisify(execFile);
const program = join(cachedModules("promptfoo", PROMPTFOO_VERSION), ".bin", "promptfoo");

const OFFLINE = {
  PROMPTFOO_DISABLE_TELEMETRY: "1",
  PROMPTFOO_DISABLE_UPDATE: "1",
  PROMPTFOO_DISABLE_SHARING: "1",
  PROMPTFOO_DISABLE_REMOTE_GENERATION: "1",
};

export const installPromptfoo = () => installInCache("promptfoo", "promptfoo", PROMPTFOO_VERSION);

/** The seconds that promptfoo takes for the work, less what it takes to start, which is timed with one case. */
export async function timePromptfoo(rig: Rig, work: Workload): Promise<number> {
  const startUp = { cases: 1, writer: "writer-p80-startup", judge: "judge-startup" };
  const startUps = [await evaluate(rig, startUp), await evaluate(rig, startUp)];
  return (await evaluate(rig, work)) - Math.min(...startUps);
}

/** The seconds that the whole command takes for the work. */
export function evaluate(rig: Rig, work: Workload): Promise<number> {
  const model = (name: string) => ({
    id: `openai:chat:${name}`,
    config: { apiBaseUrl: rig.provider.url, apiKey: "unused" },
  });
  const assert = [
    { type: "contains", value: CHECKS.contains },
    { type: "regex", value: CHECKS.pattern },
    { type: "llm-rubric", value: CHECKS.rubric, provider: model(work.judge) },
  ];
  const config = { providers: [model(work.writer)], defaultTest: { assert } };
  // Some verdicts are meant to be fails, which is no fault of the benchmark.
  return runPromptfoo(rig, config, promptsOf(work), { concurrency: CALLS_IN_FLIGHT, mustPass: false });
}

/** The seconds that the whole command takes. */
export async function runPromptfoo(
  { folder, provider }: Rig,
  config: object,
  inputs: string[],
  { concurrency, mustPass }: { concurrency: number; mustPass: boolean },
): Promise<number> {
  const cwd = mkdtempSync(join(folder, "promptfoo-"));
  writeFileSync(
    join(cwd, "promptfooconfig.json"),
    JSON.stringify({ prompts: ["{{input}}"], tests: "file://cases.jsonl", ...config }),
  );
  writeFileSync(join(cwd, "cases.jsonl"), inputs.map((input) => JSON.stringify({ vars: { input } })).join("\n"));
  const flags = ["--max-concurrency", String(concurrency)];
  const variables = { PROMPTFOO_FAILED_TEST_EXIT_CODE: mustPass ? "100" : "0" };
  return (await timed(() => promptfooEval(cwd, provider.url, flags, variables))).seconds;
}

/** Runs the config in `cwd`, which also takes promptfoo's own files. */
export function promptfooEval(cwd: string, simulatorUrl: string, flags: string[], variables: NodeJS.ProcessEnv) {
  // It still reports that its telemetry is off. As its proxy, the simulated server drops that call.
  const proxy = { HTTPS_PROXY: new URL(simulatorUrl).origin, https_proxy: "", NO_PROXY: "127.0.0.1", no_proxy: "" };
  const env = { ...process.env, ...OFFLINE, ...proxy, PROMPTFOO_CONFIG_DIR: cwd, ...variables };
  const args = [program, "eval", "--no-cache", "--no-table", "--no-progress-bar", ...flags];
  return run(process.execPath, args, { cwd, env });
}
