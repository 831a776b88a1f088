import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { XMLParser } from "fast-xml-parser";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { answer } from "../../src/simulator/marks.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { service } from "./application-support.ts";
import { evalProject, labels, numbered, project, sharedServer } from "./cli-support.ts";
import { blocks, read, shell } from "./docs-support.ts";
import { scratchFolder, startProcess } from "./support.ts";

const action = parse(read("action.yml"));
const [step] = action.runs.steps;

/** Runs the step of action.yml as a runner would, and reads what a runner would read. */
function runAction({ cwd, env }, inputs = {}) {
  const temp = scratchFolder();
  const files = { GITHUB_OUTPUT: join(temp, "output"), GITHUB_STEP_SUMMARY: join(temp, "summary") };
  const fill = (text) =>
    text.replace(/\${{ inputs\.(\S+) }}/, (_, name) => inputs[name] ?? action.inputs[name].default);
  const stepEnv = Object.fromEntries(Object.entries(step.env).map(([name, value]) => [name, fill(value)]));
  const runner = { ...files, RUNNER_TEMP: temp, GITHUB_ACTION_PATH: PACKAGE_ROOT, INIT_CWD: undefined };
  const { child, ended } = startProcess("bash", ["-eo", "pipefail", "-c", step.run], {
    cwd,
    env: { ...env, ...runner, ...stepEnv },
  });
  const result = ended.then(({ code, stdout, stderr }) => {
    expect(stderr).toBe("");
    const lines = readFileSync(files.GITHUB_OUTPUT, "utf8").trimEnd().split("\n");
    const outputs = Object.fromEntries(lines.map((line) => line.split("=")));
    expect(Object.keys(outputs)).toEqual(Object.keys(action.outputs));
    expect(readdirSync(temp).filter((name) => name.startsWith("assay-data"))).toEqual([]);
    const xml = new XMLParser({ ignoreAttributes: false }).parse(
      readFileSync(join(outputs.results, "junit.xml")),
      true,
    );
    return {
      ...{ code, stdout, ...outputs },
      summary: readFileSync(files.GITHUB_STEP_SUMMARY, "utf8"),
      failures: Number(xml.testsuites["@_failures"]),
      hasEvidence: existsSync(join(outputs.results, "evidence.json")),
      commands: stdout.replace(/^::stop-commands::(.+)\n[\s\S]*\n::\1::\n/, ""),
    };
  });
  return Object.assign(result, { child });
}

function expectError(result, message) {
  expect(result).toMatchObject({ code: 2, decision: "error", failures: 1 });
  expect(result.summary).toMatch(/^## Assay gate: error\n\n.+\n$/);
  expect(result.commands).toMatch(/^::error::.+\n$/);
  expect(result.commands).toMatch(message);
}

test("no expression is put into the command, and each output is the step's", () => {
  expect(step.run).not.toContain("${{");
  for (const [name, { value }] of Object.entries(action.outputs)) {
    expect(value).toBe(`\${{ steps.${step.id}.outputs.${name} }}`);
  }
});

test("each decision is reported, and only a pass succeeds", { timeout: 120_000 }, async () => {
  const job = await evalProject();
  job.env.ASSAY_API_KEY = await job.keyWith("evals:write");
  await job.pin("judge", "judge-tpr100-tnr100");
  for (const [writer, allowed, decision, code, commands] of [
    ["writer-p100", "false", "pass", 0, /^$/],
    ["writer-p10", "true", "fail", 1, /^::error::Assay gate: fail/],
    ["writer-p70", "false", "underpowered", 3, /^::error::Assay gate: underpowered/],
    ["writer-p70", "true", "underpowered", 0, /^::warning::Assay gate: underpowered/],
    ["writer-broke", "true", "refused", 2, /^::error::Assay gate: refused/],
  ]) {
    await job.pin("writer", writer);
    job.edit({ models: undefined });
    const result = await runAction(job, { "allow-underpowered": allowed });
    const failures = decision === "pass" ? 0 : 1;
    expect(result).toMatchObject({ code, decision, failures, hasEvidence: decision !== "refused" });
    expect(result.summary).toContain(`## Assay gate: ${decision}\n\nRun ${result["run-id"]}`);
    expect(result.commands).toMatch(commands);
  }
});

test("a broken file or input is an error that names the place, and its text stays text", async () => {
  const job = project({ "eval.yaml": "dataset: cases.csv\nbaseline_model: gpt\ngaet: {}\n" });
  const broken = await runAction(job);
  expectError(broken, /eval.yaml:3: .*gaet/);
  expect(broken).toMatchObject({ "run-id": "", hasEvidence: false });
  expectError(await runAction(job, { "allow-underpowered": "yes" }), /must be true or false/);
  expectError(await runAction(job, { file: "" }), /input file is empty/);
  expectError(await runAction(job, { file: "--allow-underpowered" }), /--allow-underpowered cannot be read/);

  const odd = await runAction(job, { file: '$(touch made) "<b>100%\n::notice::.yaml' });
  expectError(odd, '$(touch made) "<b>100%25 ::notice::.yaml cannot be read');
  expect(odd.summary).not.toContain("<b>");
  expect(readdirSync(job.cwd)).toEqual(["eval.yaml"]);
});

test("a pass whose evidence does not verify is an error everywhere", async () => {
  const job = await evalProject();
  const spoiler = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const body = method === "GET" ? undefined : await buffer(request);
    const reply = await fetch(job.server.url + url, { method, headers, body });
    const text = await reply.text();
    response
      .writeHead(reply.status)
      .end(url.includes("/evidence") ? text.replace('"pass":true', '"pass":false') : text);
  });
  await new Promise((resolve) => spoiler.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void spoiler.close());
  const result = await runAction({
    ...job,
    env: { ...job.env, ASSAY_URL: `http://127.0.0.1:${spoiler.address().port}` },
  });
  expectError(result, /does not verify/);
  expect(await job.client.evals.gate(result["run-id"])).toMatchObject({ pass: true });
});

test("cancelling the job cancels the run", async () => {
  const job = await evalProject();
  job.edit({ models: { ...job.spec.models, writer: job.model("writer-p100-ms20000") } });
  const running = runAction(job);
  await vi.waitFor(() => expect(job.provider.stats["writer-p100-ms20000"]).toBeDefined(), { timeout: 40_000 });
  running.child.kill("SIGINT");
  expectError(await running, /ended with SIGINT/);
  expect(await Array.fromAsync(job.client.evals.list())).toMatchObject([{ status: "CANCELLED" }]);
});

test("it tests an application at the job's commit, and keeps one comment on the pull request", async () => {
  const comments = numbered(100, (id) => ({ id, body: "Looks good", user: { login: "reviewer", type: "User" } }));
  let mayWrite = true;
  const github = await service(({ method, url, body }, response) => {
    const { pathname, searchParams } = new URL(url, github.url);
    if (pathname === "/user" || (method !== "GET" && !mayWrite)) return response.writeHead(403).end("{}");
    if (method === "PATCH")
      return Object.assign(comments[/^\/repos\/o\/r\/issues\/comments\/(\d+)$/.exec(url)[1]], body);
    expect(pathname).toBe("/repos/o/r/issues/7/comments");
    if (method === "GET") return comments.slice(100 * (searchParams.get("page") - 1), 100 * searchParams.get("page"));
    return comments.push({ id: comments.length, ...body, user: { login: "github-actions[bot]", type: "Bot" } });
  });
  const { env, client, keyWith } = await sharedServer();
  const arms = {
    baseline_model: { exec: "echo yes" },
    candidate_models: [{ exec: 'cat answer; printf %s "$(printenv INPUT_GITHUB_TOKEN)"' }],
  };
  const checks = { assertions: [{ type: "regex_match", value: "^yes$" }], gate: { min_assertion_pass_rate: 1 } };
  const { cwd, write } = project({
    "eval.yaml": { dataset: "cases.csv", ...arms, ...checks },
    "cases.csv": "id,input\n@team,Ready?\n",
    "event.json": JSON.stringify({ pull_request: { number: 7 } }),
  });
  const runner = {
    GITHUB_API_URL: github.url,
    GITHUB_REPOSITORY: "o/r",
    GITHUB_EVENT_PATH: "event.json",
    GITHUB_SHA: "abc123",
  };
  const job = { cwd, env: { ...env, ...runner, ASSAY_API_KEY: await keyWith("evals:write") } };
  const answering = (text) => {
    write("answer", text);
    return runAction(job, { "github-token": "job-token" });
  };

  const failed = await answering("no");
  expect((await client.evals.get(failed["run-id"])).revision).toBe("abc123");
  expect(comments[100].body).toMatch(/gate: fail[\s\S]*Cases that regressed\n\nIds: @&#8203;team\n/);
  expect(github.requests.at(-1).headers.authorization).toBe("Bearer job-token");

  // A person's copy of the comment is not the action's to edit.
  const copy = comments[100].body;
  comments[0].body = copy;
  job.env.GITHUB_SHA = "def456";
  const passed = await answering("yes");
  expect([passed.decision, comments.length, comments[0].body]).toEqual(["pass", 101, copy]);
  expect(comments[100].body).toContain(passed.summary);

  mayWrite = false;
  expect(await answering("yes")).toMatchObject({ code: 0, commands: expect.stringMatching(/^::warning::.*403/) });
});

test("the example workflow passes a harmless prompt change and fails a harmful one", { timeout: 120_000 }, async () => {
  const { steps } = parse(read("examples/github-workflow/prompt-gate.yml")).jobs.gate;
  const provider = await startProvider();
  onTestFinished(provider.close);
  const model = (upstream_model) => ({ provider: "openai_compatible", base_url: provider.url, upstream_model });
  const { cwd, write } = project();
  mkdirSync(join(cwd, "evals"));
  // The writer repeats its prompt, so the prompt's mark is the quality of every answer.
  const models = { writer: model("echo"), judge: model("judge-tpr100-tnr100") };
  write("evals/eval.yaml", { ...parse(read("examples/github-workflow/eval.yaml")), models });
  write("evals/cases.csv", ["input", ...numbered(200, (n) => `Question ${n}`)].join("\n"));
  write("evals/labels.csv", labels());
  const commit = (prompt) => {
    write("evals/prompt.txt", prompt);
    return shell("git init -q; git add evals; git -c user.name=author -c user.email=a@example.com commit -qm Edit", {
      cwd,
    });
  };

  await commit(answer(true, "first"));
  for (const [isGood, decision] of [
    [true, "pass"],
    [false, "fail"],
  ]) {
    await commit(answer(isGood, "edited"));
    await shell(steps.find(({ run }) => run).run, { cwd });
    const result = await runAction({ cwd }, steps.find(({ id }) => id === "assay").with);
    expect(result.decision, result.stdout).toBe(decision);
  }
});

test("the guide's step for a shared server has the action's inputs and variables", () => {
  const [[documented]] = blocks("guides/gate-a-pull-request.md", "yaml").map((block) => parse(block));
  expect(Object.keys(action.inputs)).toEqual(expect.arrayContaining(Object.keys(documented.with)));
  expect(Object.keys(documented.env)).toEqual(["ASSAY_URL", "ASSAY_API_KEY"]);
});
