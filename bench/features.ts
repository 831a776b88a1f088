// Whether each feature's time stays in step with its input, through each interface that has it. Each is timed once,
// on 1,000 cases and logs and on BENCH_CASES of them. The simulated models answer at once.
import { execFile } from "node:child_process";
import { openAsBlob, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { clientPython } from "../scripts/python.ts";
import { PACKAGE_ROOT } from "../src/cli/package.ts";
import type { NewRun } from "../src/client/index.ts";
import { printTable, send, timed } from "./support/measure.ts";
import { packagedCli } from "./support/packaged-cli.ts";
import { type Rig, startRig } from "./support/rig.ts";
import { CALLS_IN_FLIGHT, promptsOf, workload } from "./support/workload.ts";

const [SMALL, LARGE] = [1000, Number(process.env.BENCH_CASES ?? 10_000)];
const DAY_MS = 86_400_000;
const STORED = {
  baseline_model: { stored: "old" },
  candidate_models: [{ stored: "new" }],
  metrics: ["exact_match"],
  gate: { scores: { exact_match: { min: 0.5 } } },
};

/** A workspace's worth of input, and the ways to time a step on it. */
async function prepare(rig: Rig, count: number) {
  const { api, server, folder } = rig;
  const milliseconds = new Map<string, number>();
  async function step<T>(name: string, work: () => Promise<T>): Promise<T> {
    const { seconds, value } = await timed(work);
    milliseconds.set(name, seconds * 1000);
    return value;
  }
  const cases = promptsOf(workload(count)).map((input, n) => ({
    input,
    expected: "yes",
    outputs: { old: n % 7 ? "yes" : "no", new: n % 9 ? "yes" : "no" },
    metadata: { topic: `topic ${n % 50}`, language: `language ${n % 7}` },
  }));
  const file = join(folder, "cases.jsonl");
  writeFileSync(file, cases.map((each) => JSON.stringify(each)).join("\n"));
  await api.patch("/v1/workspace", { body: { request_logging: true } });
  const dataset_id = (await api.evals.datasets.upload({ file: await openAsBlob(file) })).id;

  const run = (name: string, body: NewRun) =>
    step(`${name}: TypeScript`, async () => {
      const started = await api.evals.create({ sample_filters: { dataset_id }, concurrency: CALLS_IN_FLIGHT, ...body });
      const { id, status, error } = await api.evals.wait(started.id);
      if (status !== "DONE") throw new Error(`${name}: ${JSON.stringify(error)}`);
      return id;
    });
  const get = (name: string, path: string) =>
    step(`${name}: HTTP`, () => send("GET", server.url + path, server.adminKey));
  const env = { ...process.env, ASSAY_URL: server.url, ASSAY_API_KEY: server.adminKey };
  const execute = (program: string, args: string[]) => promisify(execFile)(program, args, { env, cwd: folder });
  const cli = await packagedCli(folder);
  const command = (name: string, ...args: string[]) =>
    step(`${name}: CLI`, () => execute(process.execPath, [cli, ...args]));
  return { ...rig, milliseconds, cases, file, dataset_id, step, run, get, execute, command };
}
type Bench = Awaited<ReturnType<typeof prepare>>;

/** Gives two finished runs. */
async function storedArms({ api, folder, cases, step, run, get, command }: Bench): Promise<string[]> {
  const against = await run("stored arms", STORED);
  const id = await run("stored arms in 57 slices", { ...STORED, slice_by: ["topic", "language"] });
  const arms = { old: () => "yes", new: () => "yes" };
  const inputs = cases.map(({ input, expected }) => ({ input, expected }));
  await step("stored arms, from the cases to the gate: TypeScript", () =>
    api.evaluate(inputs, arms, { metrics: STORED.metrics, gate: STORED.gate }),
  );
  writeFileSync(join(folder, "eval.yaml"), JSON.stringify({ dataset: "cases.jsonl", ...STORED }));
  await command("stored arms, from the cases to the gate", "run");

  await get("diff", `/v1/evals/${id}/diff?against=${against}`);
  await step("diff: TypeScript", () => api.get("/v1/evals/{id}/diff", { params: { id }, query: { against } }));
  await command("diff", "diff", id, against);
  await get("CSV export", `/v1/evals/${id}/samples?format=csv&with_content=true`);
  await command("CSV export", "export", id, "--with-content", "--out", "answers.csv");
  await step("list the samples: TypeScript", () => Array.fromAsync(api.evals.samples(id), () => null));
  return [id, against];
}

async function modelCalls({ api, pin, cases, step, run, get }: Bench): Promise<void> {
  const { writer, judge } = workload(cases.length);
  const [baseline_model, judge_model] = [await pin(writer), await pin(judge)];
  const criterion_ids = await Array.fromAsync(["right", "kind"], async (name) => {
    return (await api.criteria.create({ name, judge_prompt: `Is it ${name}?`, judge_model })).id;
  });
  const answers = { baseline_model, assertions: [{ type: "completed" as const }] };
  const id = await run("answers and two judges", { ...answers, criterion_ids });
  await run("reuse of every answer", { ...answers, reuse: true });
  await run("five repeats of a fifth of the cases", { ...answers, sample_count: cases.length / 5, repeats: 5 });

  const check = await step("draw a spot check of 200: TypeScript", () =>
    api.post("/v1/evals/{id}/spot_checks", { params: { id }, body: { score: "right", size: 200 } }),
  );
  if (!("id" in check)) throw new Error("The spot check was not drawn.");
  await get("its sheet", `/v1/spot_checks/${check.id}/items?format=csv`);
  const params = { id: check.id };
  const labels = await Array.fromAsync(api.list("/v1/spot_checks/{id}/items", { params }), ({ item_id }) => ({
    item_id,
    verdict: "pass" as const,
  }));
  await step("label it: TypeScript", () => api.post("/v1/spot_checks/{id}/labels", { params, body: { labels } }));
  await step("delete a run: TypeScript", () => api.evals.delete(id));
}

/** The logs are spread over ten days. Gives the time at which the last five begin. */
async function logsAndMonitors({ api, cases, step, run, get }: Bench): Promise<string> {
  const overLogs = {
    baseline_model: "__stored__",
    assertions: [{ type: "completed" as const }],
    gate: { min_assertion_pass_rate: 0.5 },
    sample_count: 400,
  };
  const { id } = await api.monitors.create({ name: "support", every: "1w", run: overLogs });
  const timeAt = (share: number) => new Date(Date.now() - (1 - share) * 10 * DAY_MS).toISOString();
  const rows = cases.map(({ input }, n) => ({
    messages: [{ role: "user" as const, content: input }],
    response: "yes",
    created_at: timeAt(n / cases.length),
  }));
  for (let first = 0; first < rows.length; first += 1000)
    await api.post("/v1/logs/import", { body: { rows: rows.slice(first, first + 1000) } });

  const since = timeAt(0.5);
  await get("a page of a period's logs", `/v1/logs?since=${since}&until=${timeAt(0.7)}`);
  await step("list a period's logs: TypeScript", () =>
    Array.fromAsync(api.list("/v1/logs", { query: { since } }), () => null),
  );
  await run("400 samples of a period's logs", { ...overLogs, sample_filters: { since } });
  await step("a monitor's period: TypeScript", () => api.monitors.check(id));
  await get("list the monitors", "/v1/monitors");
  await get("a monitor's periods", `/v1/monitors/${id}/runs`);
  return since;
}

async function approval({ api, pin, server, dataset_id, step, get }: Bench): Promise<void> {
  const template_id = (await api.post("/v1/templates", { body: { name: "support", prompt: "{{input}}" } })).id;
  const suite = await api.evals.suites.create({
    ...{ name: "support", dataset_id, template_id, models: [await pin("echo")] },
    ...{ metrics: ["assertions"], assertions: [{ type: "completed" }], promote_if: { assertions: { min: 0.5 } } },
  });
  const run = await api.evals.runs.create({ suite_id: suite.id, concurrency: CALLS_IN_FLIGHT });
  await api.evals.runs.wait(run.id);
  const report = await step("make a report: TypeScript", () => api.evals.reports.create(run.id));
  await get("its PDF", `/v1/evals/reports/${report.id}?format=pdf`);
  await get("a template's readiness", `/v1/templates/${template_id}/readiness`);
  const { id } = await step("ask for approval: TypeScript", () =>
    api.post("/v1/templates/{id}/publish", { params: { id: template_id }, body: { report_id: report.id } }),
  );
  await get("read the request", `/v1/approvals/${id}`);
  const { secret } = await api.post("/v1/keys", { body: { actor: "reviewer", scopes: ["approve"] } });
  await step("approve it: HTTP", () => send("POST", `${server.url}/v1/approvals/${id}/approve`, secret, "{}"));
  await get("the approval's evidence", `/v1/approvals/${id}/evidence`);
}

async function measure(count: number): Promise<Map<string, number>> {
  await using rig = await startRig();
  const bench = await prepare(rig, count);
  const runs = await storedArms(bench);
  await modelCalls(bench);
  const since = await logsAndMonitors(bench);
  await approval(bench);
  const script = join(PACKAGE_ROOT, "clients/python/bench_features.py");
  const { stdout } = await bench.execute(clientPython(), [script, bench.file, ...runs, since]);
  for (const [name, seconds] of Object.entries<number>(JSON.parse(stdout)))
    bench.milliseconds.set(`${name}: Python`, seconds * 1000);
  await bench.command("delete a run", "delete", ...runs.slice(1));
  return bench.milliseconds;
}

const [small, large] = [await measure(SMALL), await measure(LARGE)];
printTable(
  `Milliseconds. What reads every case may grow ${LARGE / SMALL} times, and the rest should not`,
  [...large].map(([name, ms]) => {
    const [step, through] = name.split(": ");
    const smallMs = small.get(name) ?? Number.NaN;
    return { step, through, [`${SMALL} cases`]: smallMs, [`${LARGE} cases`]: ms, ratio: ms / smallMs };
  }),
);
