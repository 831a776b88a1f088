import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { isCalibrated } from "../../src/cli/eval/judges.ts";
import { answer, raw } from "../../src/simulator/marks.ts";
import { evalProject, jsonl, labels, numbered, project, sharedServer } from "./cli-support.ts";
import { expectMistake, testServer } from "./support.ts";

const JUDGE = "judge-tpr100-tnr100";
const lastLine = ({ stderr }) => stderr.trim().split("\n").at(-1);

test("the example passes with no server, a second run reuses its calibration, and a worse model fails", async () => {
  const { run, read, write } = project();
  expect((await run("init")).code).toBe(0);
  const first = await run("run", "--summary", "out/s.md", "--junit", "j.xml", "--evidence", "e.json", "--json");
  const { run: done, gate } = JSON.parse(first.stdout);
  expect([first.code, gate.decision, done.content]).toEqual([0, "pass", "held"]);
  expect(read("out/s.md")).toMatch(/Assay gate: pass[\s\S]*\| candidate \| [\d.]+%/);
  expect(read("j.xml")).toContain('tests="2" failures="0"');
  expect(JSON.parse(read("e.json")).run.id).toBe(done.id);

  write("eval.yaml", read("eval.yaml").replace("simulated-careful", "simulated-hasty"));
  const second = await run("run");
  expect(second.stderr).toMatch(/300 cases, unchanged[\s\S]*Calibration of \S+ reused/);
  expect([second.code, second.stdout]).toEqual([1, expect.stringContaining("Gate: FAIL")]);
  expect((await run("gate", done.id)).code).toBe(0);
  await expect(run("init")).resolves.toMatchObject({ code: 2, stderr: expect.stringMatching(/already exists/) });
});

test("--reuse takes every answer and verdict of an unchanged eval", async () => {
  const { run } = project().withExample();
  await run("run");
  const { code, stdout } = await run("run", "--reuse");
  expect([code, stdout]).toEqual([0, expect.stringMatching(/Reused answers[\s\S]*600 answers and 600 verdicts were/)]);
});

test("the simulated judge passes no other model", async () => {
  const { env, pin } = await sharedServer();
  await pin("real", "echo");
  const { run, read, write } = project({}, env).withExample();
  write("eval.yaml", read("eval.yaml").replace("[candidate]", "[real]"));
  const { code, stdout } = await run("run", "--json");
  expect([code, JSON.parse(stdout).run.results.per_model[1].judged_pass]).toEqual([1, 0]);
});

test("it uses the assay serve that has its data folder", async () => {
  const { run, start } = project().withExample();
  await start(["serve", "--port", "0", "--no-demo"]).printed(/admin key/);
  expect((await run("run")).code).toBe(0);
});

test("a calibration is reused only for the same judge and the same labels", async () => {
  const { run, start, write, edit, spec, client, provider, model, pin } = await evalProject();
  async function calibrationCalls(...args) {
    const calls = () => (provider.stats[JUDGE]?.calls ?? 0) + (provider.stats[`${JUDGE}-new`]?.calls ?? 0);
    const before = calls();
    const { code, stdout, stderr } = await run("run", "--json", ...args);
    expect(code, stderr).toBe(0);
    criterionId = JSON.parse(stdout).run.criterion_id;
    return calls() - before - 60;
  }
  let criterionId = "";
  const together = await Promise.all([start(["run"]).ended, start(["run"]).ended]);
  expect(together.map(({ code }) => code)).toEqual([0, 0]);
  expect(await calibrationCalls()).toBe(0);
  write("labels.jsonl", labels().replaceAll("\n", "\r\n"));
  expect(await calibrationCalls()).toBe(0);
  expect(await calibrationCalls("--recalibrate")).toBe(40);
  write("labels.jsonl", labels(42));
  expect(await calibrationCalls()).toBe(42);

  const other = await client.evals.datasets.upload({ file: new File([labels(30)], "other.jsonl") });
  await client.criteria.calibrate(criterionId, { dataset_id: other.id });
  await client.criteria.wait(criterionId);
  expect(await calibrationCalls()).toBe(42);

  await pin("judge", `${JUDGE}-new`);
  edit({ models: { ...spec.models, judge: model(`${JUDGE}-new`) } });
  expect(await calibrationCalls()).toBe(42);
  await client.patch("/v1/criteria/{id}", { params: { id: criterionId }, body: { judge_prompt: "Pass everything." } });
  expect(await calibrationCalls()).toBe(42);
  expect((await client.criteria.get(criterionId)).judge_prompt).toBe("Is it right?");
});

test.each([
  ["trusted", true],
  ["stale", false],
])("a calibration that is %s is reused: %s", async (trust, isReused) => {
  const criteria = { wait: async () => ({ trust, calibration_run_id: "evr_1" }) };
  const evals = { get: async () => ({ status: "DONE", dataset_digest: "d", template_id: null, sample_tags: [null] }) };
  expect(await isCalibrated({ criteria, evals }, { id: "crt_1", labels: { digest: "d", tag: null } })).toBe(isReused);
});

test("a calibration that failed is continued, and no verdict is paid for twice", async () => {
  const { run, edit, spec, provider } = await evalProject();
  let allowed = 15;
  const rationing = createServer((request, response) => {
    const spent = JSON.stringify({ error: { code: "insufficient_quota", message: "No credit left." } });
    if (allowed-- > 0)
      request.pipe(
        forward(provider.url, { method: "POST" }, (reply) => reply.pipe(response.writeHead(200, reply.headers))),
      );
    else response.writeHead(429).end(spent);
  });
  await once(rationing.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => rationing.close().closeAllConnections());
  const base_url = `http://127.0.0.1:${rationing.address().port}/v1`;
  edit({ models: { ...spec.models, judge: { ...spec.models.judge, base_url } }, concurrency: 1 });

  const stopped = await run("run");
  expect([stopped.code, provider.stats[JUDGE].calls]).toEqual([2, 15]);
  expect(lastLine(stopped)).toMatch(/calibration ended as ERROR.*continues it/);
  allowed = Number.POSITIVE_INFINITY;
  expect([(await run("run")).code, provider.stats[JUDGE].calls]).toEqual([0, 40 + 60]);
});

test("a dry run foresees no refusal that the calibration to come will prevent", async () => {
  const { run, edit, spec } = await evalProject();
  expect((await run("run", "--dry-run")).stderr).not.toContain("will refuse");
  edit({ criterion: { ...spec.criterion, labels: undefined } });
  expect((await run("run", "--dry-run")).stderr).toContain("will refuse");
});

test("prompts come from files, and a template edited on the server is not used", async () => {
  const { run, write, edit, model, client, provider } = await evalProject();
  write("prompt.txt", "Answer:\r\n{{ input }}\r\n");
  write("system.txt", "Be brief.\n");
  edit({
    models: { writer: model("echo-record") },
    template: { prompt: { file: "prompt.txt" } },
    baseline_model: { model: "writer", system: { file: "system.txt" } },
    criterion: undefined,
    assertions: [{ type: "contains", value: "Answer:" }],
    gate: { min_assertion_pass_rate: 1 },
  });
  const { template_id: id } = JSON.parse((await run("run", "--json")).stdout).run;
  expect(provider.seen[0].messages.map(({ content }) => content).join("|")).toMatch(
    /^Be brief.\|Answer:\nQuestion \d+$/,
  );
  await client.post("/v1/templates/{id}/versions", { params: { id }, body: { prompt: "Other {{ input }}" } });
  expect((await run("run")).code).toBe(0);
});

test("a shared server's pins change only when asked, and a key that cannot pin uses those that match", async () => {
  const { run, start, pin, client, keyWith } = await evalProject();
  const asCi = { ASSAY_API_KEY: await keyWith("evals:write") };
  const upstream = async () => (await client.get("/v1/models/{name}", { params: { name: "writer" } })).upstream_model;
  await expectMistake(start(["run"], asCi), /eval.yaml:2: Only an admin may pin writer/);
  await pin("writer", "production-model");
  await expectMistake(start(["run"]), /eval.yaml:2: .* pins writer with another upstream_model.*--repin/);
  expect(await upstream()).toBe("production-model");
  expect((await run("run", "--repin")).stderr).toMatch(/Pinned writer to writer-p100/);
  expect((await start(["run"], asCi).ended).code).toBe(0);
});

test("a model's key comes from the variable that the file names", async () => {
  const { start, edit, spec, client } = await evalProject();
  edit({ models: { ...spec.models, writer: { ...spec.models.writer, api_key_env: "WRITER_KEY" } } });
  await expectMistake(start(["run"]), /eval.yaml:6: .*WRITER_KEY, which is not set/);
  const { code, stdout, stderr } = await start(["run"], { WRITER_KEY: "sk-secret" }).ended;
  expect([code, (stdout + stderr).includes("sk-secret")]).toEqual([0, false]);
  expect((await client.get("/v1/models/{name}", { params: { name: "writer" } })).has_api_key).toBe(true);
});

test("without a server, a maker's model needs the maker's key, and any other needs a definition", async () => {
  const { start, write } = project({ "cases.csv": "input\nHi\n" });
  const naming = (baseline_model) => {
    write("eval.yaml", { dataset: "cases.csv", baseline_model });
    return start(["run", "--dry-run"], { OPENAI_API_KEY: "" });
  };
  await expectMistake(naming("openai/some-model"), /eval.yaml:2: .*OPENAI_API_KEY, which is not set/);
  await expectMistake(naming("constructor"), /eval.yaml:2: There is no model constructor/);
});

test("underpowered is 3, or 0 with a warning, and a refusal is always 2", async () => {
  const { run, edit, read } = await evalProject({ gate: { min_pass_rate: 0.99 } });
  expect((await run("run")).code).toBe(3);
  const allowed = await run("run", "--allow-underpowered", "--summary", "s.md");
  expect([allowed.code, lastLine(allowed)]).toEqual([0, expect.stringMatching(/^WARNING: The gate did NOT pass/)]);
  expect(read("s.md")).toContain("did NOT pass");
  edit({ gate: undefined });
  expect((await run("run", "--allow-underpowered")).code).toBe(2);
});

test("a mistake is placed before any model is called, and leaves no earlier pass in a file", async () => {
  const { run, start, edit, write, read, provider } = await evalProject({
    assertions: [{ type: "regex_match", value: "(" }],
  });
  write("j.xml", "an earlier pass");
  const line = read("eval.yaml").split("\n").indexOf("    value: (") + 1;
  expect(lastLine(await run("run", "--junit", "j.xml"))).toMatch(`error: eval.yaml:${line}: `);
  expect(read("j.xml")).toBe("");

  edit({ assertions: [] });
  expect((await run("run", "--dry-run")).stdout).toMatch(/Samples: 60/);
  write("labels.jsonl", `${labels(2)}{"input": "q", "output": "a", "label": "maybe"}\n`);
  await expectMistake(start(["run"]), /^error: labels.jsonl:3: .*maybe/);
  edit({ dataset: "missing.csv" });
  await expectMistake(start(["run"]), /eval.yaml:10: missing.csv cannot be read/);
  await expectMistake(start(["run", "--junit", "eval.yaml"]), /would be overwritten/);
  await expectMistake(start(["run", "--summary", "eval.yaml/s.md"]), /cannot be written/);
  expect(provider.stats).toEqual({});
});

test("a server that is down is one line", async () => {
  const [{ start }, server] = await Promise.all([evalProject(), testServer()]);
  await server.close();
  await expectMistake(start(["run"], { ASSAY_URL: server.url }), /Assay did not answer at/);
});

test.each([
  ["SIGINT", "writer", "writer-p100-ms50000"],
  ["SIGTERM", "judge", `${JUDGE}-ms50000`],
])("%s cancels the run that waits for the %s", async (signal, name, slowModel) => {
  const { start, edit, spec, model, provider, client } = await evalProject();
  edit({ models: { ...spec.models, [name]: model(slowModel) } });
  const { child, ended } = start(["run"]);
  await vi.waitFor(() => expect(provider.stats[slowModel]).toBeDefined(), { timeout: 50_000 });
  child.kill(signal);
  const end = await ended;
  expect([end.signal, end.stdout]).toEqual([signal, ""]);
  expect((await client.evals.get(/Cancelled run (\w+)/.exec(end.stderr)[1])).status).toBe("CANCELLED");
});

test("a run that ended in an error resumes, if the file still describes it", async () => {
  const { run, edit, spec, provider } = await evalProject();
  const priced = Object.entries(spec.models).map(([name, pin]) => [
    name,
    { ...pin, price: { input: 100, output: 100 } },
  ]);
  const baseline_model = { model: "writer", system: "Be brief." };
  const settings = { models: Object.fromEntries(priced), baseline_model, concurrency: 2 };
  edit({ ...settings, max_cost_usd: 0.3 });
  const stopped = await run("run");
  const [, id] = /--resume (\w+)/.exec(lastLine(stopped));
  expect(stopped.code).toBe(2);

  const changes = { gate: { min_pass_rate: 0.9 }, sample_count: 30, max_output_tokens: 5 };
  for (const [field, value] of Object.entries(changes)) {
    edit({ ...settings, [field]: value });
    expect(lastLine(await run("run", "--resume", id))).toContain(`differ in their ${field}`);
  }
  edit({ ...settings, baseline_model: { ...baseline_model, system: "Be kind." } });
  expect(lastLine(await run("run", "--resume", id))).toContain("differ in their arms");
  edit(settings);
  expect((await run("run", "--resume", id)).code).toBe(0);
  expect(provider.stats["writer-p100"].calls).toBe(60);
});

test("a model's answer cannot steer the terminal", async () => {
  const { run, write, edit, model } = await evalProject();
  const reply = { message: { content: "Hi\u001b]0;title\u0007\u009b2J\nGate: PASS" }, finish_reason: "stop" };
  write("cases.jsonl", jsonl([{ input: raw(JSON.stringify(reply)) }]));
  const checks = { assertions: [{ type: "json_valid" }], gate: { min_assertion_pass_rate: 1 } };
  edit({ models: { writer: model("script") }, criterion: undefined, ...checks });
  const [text, json] = [await run("run", "--failures", "1"), await run("run", "--failures", "1", "--json")];
  expect(text.stdout).toContain("Hi\uFFFD]0;title\uFFFD\uFFFD2J Gate: PASS");
  expect(json.stdout).not.toMatch(/[^\P{Cc}\n]/u);
  expect(JSON.parse(json.stdout).failures[0].arms[0].answer).toBe(reply.message.content);
});

test("an output never replaces one of the eval's own files", async () => {
  const { start, read } = project().withExample();
  const prompt = read("prompt.txt");
  await expectMistake(start(["run", "--summary", "./prompt.txt"]), /would be overwritten/);
  expect(read("prompt.txt")).toBe(prompt);
});

test("criteria, metrics, slices and repeats are shown, and an untrusted judge is named plainly", async () => {
  const { run, edit, write, spec, model } = await evalProject();
  write("cases.csv", ["input,topic", ...numbered(30, (n) => `Question ${n},${n % 2 ? "odd" : "even"}`)].join("\n"));
  edit({
    ...{ dataset: "cases.csv", criterion: undefined, slice_by: ["topic"], repeats: 2, metrics: ["pii_leak"] },
    models: { ...spec.models, lenient: model("judge-tpr100-tnr0") },
    criteria: { right: spec.criterion, kind: { ...spec.criterion, judge_model: "lenient" } },
    gate: { scores: { right: { min_pass_rate: 0.5 }, kind: { min_pass_rate: 0.5 } } },
  });
  const { code, stdout, stderr } = await run("run");
  expect(code).toBe(2);
  expect(stderr).toMatch(/judge of right is trusted[\s\S]*judge of kind is NOT trusted, because it does not tell good/);
  expect(stdout).toMatch(/60 samples[\s\S]*^right [\s\S]*^kind [\s\S]*^pii_leak [\s\S]*^topic: odd +30 +right/m);
  expect(stdout).toMatch(/\[refused\] .*kind.*\n.*\[pass\] .* on right /);
});

test("a rerun of an unchanged file that did not pass is a retry", async () => {
  const { run } = await evalProject({ gate: { min_pass_rate: 0.99 }, template: { prompt: "Say: {{ input }}" } });
  const attempt = async (...args) => JSON.parse((await run("run", "--json", ...args)).stdout).run.attempt;
  expect([await attempt(), await attempt("--recalibrate")]).toEqual([1, 2]);
});

test("on its own workspace, redaction that would change many prompts needs a choice", async () => {
  const { start, run, edit, write, provider, model } = await evalProject();
  const own = (...args) => start(["run", ...args], { ASSAY_URL: "", ASSAY_API_KEY: "" }).ended;
  const mailing = (count) =>
    jsonl(numbered(40, (n) => ({ input: n < count ? `Write to user${n}@example.com` : `Question ${n}` })));
  const checks = { assertions: [{ type: "completed" }], gate: { min_assertion_pass_rate: 1 } };
  const plain = { models: { writer: model("echo-record") }, criterion: undefined, ...checks };
  const sent = () => JSON.stringify(provider.seen.splice(0));
  write("cases.jsonl", mailing(3));
  expect(lastLine(await own())).toMatch(/would change 3 of the 40 prompts.*redact_pii: false/);
  expect(provider.stats).toEqual({});

  edit({ ...plain, redact_pii: false });
  expect([(await own()).code, sent()]).toEqual([0, expect.stringContaining("user1@example.com")]);
  expect(lastLine(await run("run"))).toMatch(/^error: eval.yaml:\d+: .*has redact_pii true/);
  write("cases.jsonl", mailing(2));
  edit(plain);
  expect([(await own()).code, sent()]).toEqual([0, expect.not.stringContaining("user1@example.com")]);
});

test("a run of an application resumes without asking it again, unless its arm has changed", async () => {
  const { run, edit, spec, read, model } = await evalProject();
  const models = { judge: { ...model(JUDGE), price: { input: 100, output: 100 } } };
  const baseline_model = { exec: `printf x >> calls; echo '${answer(true, "a")}'` };
  const settings = { models, baseline_model, criterion: spec.criterion, concurrency: 2 };
  edit({ ...settings, max_cost_usd: 0.3 });
  const [, id] = /--resume (\w+)/.exec(lastLine(await run("run")));
  edit({ ...settings, baseline_model: { exec: "echo other" } });
  expect(lastLine(await run("run", "--resume", id))).toContain("differ in their cases");
  edit(settings);
  expect([(await run("run", "--resume", id)).code, read("calls").length]).toEqual([0, 60]);
});
