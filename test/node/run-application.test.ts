// Applications from the command and the client, against a real server.
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { workOf } from "../../src/cli/watch.ts";
import { Assay, GateError } from "../../src/client/index.ts";
import { recordingProxy, service } from "./application-support.ts";
import { jsonl, numbered, project, sharedServer } from "./cli-support.ts";

const cases = numbered(40, (n) => ({ id: `c${n}`, input: `${n}`, expected: `${2 * n}` }));
const doubled = (input) => `${2 * input}`;
const CHECKS = { metrics: ["exact_match"], gate: { scores: { exact_match: { min: 1 } } } };

test("the RAG example passes version B, and leads to the cases on which version C regressed", async () => {
  const { cwd, run, read, write } = project();
  cpSync(join(PACKAGE_ROOT, "examples/rag-service"), cwd, { recursive: true });
  const passed = await run("run");
  expect(passed.code, passed.stdout + passed.stderr).toBe(0);
  expect(passed.stdout).toMatch(/^correct +B .*\nfaithful +A .*\nfaithful +B [\s\S]*topic: price/m);

  write("eval.yaml", read("eval.yaml").replace("service.mjs b", "service.mjs c"));
  const { code, stdout } = await run("run", "--summary", "s.md");
  expect(code).toBe(1);
  const [, id] = /Cases that regressed.*\n\nSample (q\d+)\n {2}Prompt: .*\n {2}Arm A .*\n {2}Arm B \(fails /.exec(
    stdout,
  );
  expect(read("s.md")).toContain(`### Cases that regressed\n\nIds: ${id}, `);
});

test("with evals:write alone, only outputs are uploaded, only the run keeps them, and a rerun is a retry", async () => {
  const { server, client, keyWith } = await sharedServer();
  const app = await service(({ body }) => (body.input === "7" ? "fifteen" : doubled(body.input)));
  const spy = await recordingProxy(server.url);
  const http = { url: `${app.url}/hidden-path`, headers: { "X-Key": "hidden-key" } };
  const arms = { baseline_model: { stored: "old" }, candidate_models: [{ label: "new", http }] };
  const table = `id,input,expected,old\n${cases.map(({ id, input, expected }) => `${id},${input},${expected},${expected}\n`).join("")}`;
  const files = {
    "eval.yaml": { dataset: "cases.csv", ...arms, ...CHECKS, repeats: 2, revision: "v1" },
    "cases.csv": table,
  };
  const { cwd, run } = project(files, { ASSAY_URL: spy.url, ASSAY_API_KEY: await keyWith("evals:write") });

  const { code, stdout } = await run("run");
  expect(code).toBe(1);
  expect(stdout).toContain(
    "Sample c7#1\n  Prompt: 7\n  Arm old (no fault): 14\n  Arm new (fails exact_match): fifteen",
  );
  expect(spy.sent()).toContain("fifteen");
  expect(spy.sent()).not.toMatch(new RegExp(`hidden-|${new URL(app.url).host}`));
  expect(await Array.fromAsync(client.evals.datasets.list())).toEqual([]);
  expect(readdirSync(join(cwd, ".assay/outputs"))).toEqual([]);

  const again = JSON.parse((await run("run", "--json")).stdout).run;
  expect([again.attempt, again.results.per_model[1].scores.exact_match]).toMatchObject([2, { passed: 78, failed: 2 }]);
  expect(again.results.per_model[1].scores.exact_match.effective_samples).toBeLessThan(50);
  expect(JSON.parse((await run("run", "--json", "--revision", "v2")).stdout).run.attempt).toBe(1);
});

test.each(["SIGINT", "SIGKILL"])("outputs survive %s, and are used again only on request", async (signal) => {
  let allowed = 25;
  const app = await service(({ body }) => (allowed-- > 0 ? doubled(body.input) : undefined));
  const spec = { dataset: "cases.jsonl", baseline_model: { http: { url: app.url } }, concurrency: 1, ...CHECKS };
  const { run, start } = project({ "eval.yaml": spec, "cases.jsonl": jsonl(cases) }, (await sharedServer()).env);
  async function interrupted(requests) {
    const { child, ended } = start(["run"]);
    await vi.waitFor(() => expect(app.requests).toHaveLength(requests), { timeout: 50_000 });
    child.kill(signal);
    expect((await ended).signal).toBe(signal);
    return (await ended).stderr;
  }
  const first = await interrupted(26);
  const [, id] = /--resume (out_\w+)/.exec(signal === "SIGINT" ? first : await interrupted(27));
  allowed = 15;
  const { code, stderr } = await run("run", "--resume", id);
  expect([code, allowed, stderr]).toEqual([0, 0, expect.stringContaining("Used 25 saved outputs")]);
});

test("a mistake in the run shows before the application is asked", async () => {
  const { env, client } = await sharedServer();
  const app = await service(() => "an answer");
  const spec = { dataset: "cases.jsonl", baseline_model: { http: { url: app.url } } };
  const assertions = [{ type: "regex_match", value: "(" }];
  const { cwd, run } = project({ "eval.yaml": { ...spec, assertions }, "cases.jsonl": jsonl(cases) }, env);
  expect(await run("run")).toMatchObject({ code: 2, stderr: expect.stringMatching(/^error: eval.yaml:7: /) });
  expect([app.requests, await Array.fromAsync(client.evals.datasets.list())]).toEqual([[], []]);
  expect(existsSync(join(cwd, ".assay"))).toBe(false);
});

test("evaluate scores functions beside a model, and its error lists the cases that regressed", async () => {
  const { server, client, keyWith, pin } = await sharedServer();
  await pin("gpt", "echo");
  const ci = new Assay({ url: server.url, apiKey: await keyWith("evals:write") });
  const passed = await ci.evaluate(cases, ["gpt", doubled], CHECKS);
  expect([passed.passed, passed.run.candidate_models]).toEqual([true, ["doubled"]]);
  passed.assertPassed();

  async function flawed(input) {
    if (input === "1") throw new Error("No database");
    if (input === "2") await new Promise(() => {});
    return input === "3" ? 6 : { answer: doubled(input), scores: { polite: input !== "4" } };
  }
  const gate = { scores: { polite: { min: 1 } } };
  const result = await ci.evaluate(cases, { new: flawed }, { gate, timeout_seconds: 0.2 });
  expect(result.run.results.per_model[0].scores.polite).toMatchObject({ passed: 36, failed: 1, unscored: 3 });
  expect(result.assertPassed).toThrow(GateError);
  expect(result.assertPassed).toThrow(
    /c1\n.*\n.*No database[\s\S]*within 0.2 seconds[\s\S]*wrong shape[\s\S]*c4\n.*\n.*fails polite\): 8/,
  );
  expect(await Array.fromAsync(client.evals.datasets.list())).toEqual([]);
});

test("evaluate refuses arms that would compare the wrong answers", async () => {
  const { client } = await sharedServer();
  const stored = cases.map((each) => ({ ...each, outputs: { answer: each.expected } }));
  const evaluate = (arms) => client.evaluate(stored, arms, CHECKS);
  await expect(evaluate({ old: { stored: "answer" }, answer: doubled })).rejects.toThrow(/stored output's name/);
  await expect(evaluate({ main: doubled, 123: () => "wrong" })).rejects.toThrow(/"v123"/);
  expect((await evaluate({ old: { stored: "answer" }, v123: doubled })).passed).toBe(true);
});

test("a value past the server's limits loses no other case", async () => {
  const { client } = await sharedServer();
  const name = "a".repeat(200);
  const parts = [
    { latency_ms: 2e9 },
    { cost_usd: 2e6 },
    ...[`${name}a`, "a\nb", " a"].map((bad) => ({ scores: { [bad]: true } })),
  ];
  const arm = (n) => ({ answer: n, ...(parts[n] ?? { latency_ms: 1e9, cost_usd: 1e6, scores: { [name]: true } }) });
  const { run } = await client.evaluate(cases, [arm], CHECKS);
  expect(run.results.per_model[0].scores[name]).toMatchObject({ passed: 35, unscored: 5 });
});

test("a run that stopped early says so above its figures", async () => {
  const spec = { dataset: "cases.jsonl", baseline_model: { stored: "old" }, stop_early: true, ...CHECKS };
  const rows = numbered(400, (n) => ({ input: `${n}`, expected: "yes", outputs: { old: "no" } }));
  const { run } = project({ "eval.yaml": spec, "cases.jsonl": jsonl(rows) }, (await sharedServer()).env);
  expect(await run("run")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("stopped early at 50 of 400 samples"),
  });
});

test("stored answers are no progress, unless the run has nothing else to do", () => {
  const run = { sample_count: 80, arms: [{ source: { kind: "stored" } }] };
  expect(workOf({ ...run, progress: { done: 80, total: 160 } })).toEqual({ done: 0, total: 80 });
  expect(workOf({ ...run, progress: { done: 40, total: 80 } })).toEqual({ done: 40, total: 80 });
});
