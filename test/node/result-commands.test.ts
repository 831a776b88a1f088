import { expect, test } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { addSuite, evalProject, project, sharedServer } from "./cli-support.ts";
import { expectMistake } from "./support.ts";

test("gate and evidence work on a run with a key that may only read", async () => {
  const { run, start, read, keyWith } = await evalProject();
  const { id } = JSON.parse((await run("run", "--json")).stdout).run;
  const reader = { ASSAY_API_KEY: await keyWith("evals:read") };
  const asReader = (...args) => start(args, reader).ended;

  expect((await asReader("gate", id)).code).toBe(0);
  expect((await asReader("gate", id, "--min-pass-rate", "0.99", "--junit", "j.xml")).code).toBe(3);
  expect(read("j.xml")).toContain('tests="2" failures="1"');
  expect((await asReader("gate", id, "--min-win-rate", "0.5")).code).toBe(2);
  await expectMistake(start(["gate", "evr_missing"]), /no run "evr_missing"/);

  const saved = JSON.parse((await asReader("evidence", id, "--json")).stdout);
  expect(saved).toMatchObject({ file: `${id}.evidence.json`, verified: true });
  expect((await run("verify", saved.file, "--key", saved.verifier_key)).code).toBe(0);
  await expectMistake(start(["evidence", id, "--with-content"], reader), /content:read/);
  expect(JSON.parse(read(saved.file)).content.included).toBe(false);
});

test("delete removes runs, and stops at one that it cannot", async () => {
  const { run, start } = await evalProject();
  const newRun = async () => JSON.parse((await run("run", "--json")).stdout).run.id;
  const [first, second] = [await newRun(), await newRun()];
  expect(await run("delete", first, first)).toMatchObject({ code: 0, stdout: `Deleted ${first}.\n` });
  await expectMistake(start(["delete", first, second]), `no run "${first}"`);
  expect(JSON.parse((await run("runs", "--json")).stdout)).toMatchObject([{ id: second }]);
});

test("report waits for a suite's run, makes one report, and exits by its result", async () => {
  const shared = await sharedServer();
  await addSuite(shared);
  const { run, read } = project({}, shared.env);
  const suiteRun = async (...models) =>
    (await shared.client.evals.runs.create({ suite_id: "evs_contracts", models })).id;

  const passing = await suiteRun("gpt");
  const first = await run("report", passing, "--json", "--pdf", "report.pdf");
  expect([first.code, read("report.pdf").slice(0, 5)]).toEqual([0, "%PDF-"]);
  const { id } = JSON.parse(first.stdout);
  for (const name of [id, passing]) expect((await run("report", name)).stdout).toContain(`Report ${id}`);

  const failing = await run("report", await suiteRun("gpt", "weak"));
  expect([failing.code, failing.stdout]).toEqual([1, expect.stringMatching(/weak +exact_match +0.0%.* fail\n/)]);
});

test("evidence takes an approval's id too", async () => {
  const shared = await sharedServer();
  await addSuite(shared);
  const { client } = shared;
  const { id } = await client.post("/v1/templates", { body: { name: "Plain", prompt: "{{ input }}" } });
  await client.patch("/v1/evals/suites/{id}", { params: { id: "evs_contracts" }, body: { template_id: id } });
  const run = await client.evals.runs.wait((await client.evals.runs.create({ suite_id: "evs_contracts" })).id);
  const body = { report_id: (await client.evals.reports.create(run.id)).id };
  const approval = await client.post("/v1/templates/{id}/publish", { params: { id }, body });
  const reviewer = new Assay({ url: client.url, apiKey: await shared.keyWith("approve") });
  await reviewer.post("/v1/approvals/{id}/approve", { params: { id: approval.id } });

  const folder = project({}, shared.env);
  expect(await folder.run("evidence", approval.id, "--out", "e.json")).toMatchObject({ code: 0 });
  expect(JSON.parse(folder.read("e.json")).approval.id).toBe(approval.id);
});

test.each([
  [["gate", "evr_1"], /ASSAY_URL is not set, and .assay holds no runs/],
  [["gate", "evr_1", "--min-pass-rate", "80"], /--min-pass-rate.*0 to 1/],
  [["gate", "evr_1", "--min-pass-rate", ""], /--min-pass-rate.*0 to 1/],
  [["evidence"], /missing required argument/],
  [["run"], /eval.yaml cannot be read/],
  [["run", "--dry-run", "--junit", "j.xml"], /cannot be used with/],
  [["import", "logs.jsonl"], /logs.jsonl cannot be read/],
])("the mistake in %j gets one line", (args, message) => expectMistake(project().start(args), message));

test("runs, diff and export look back on the runs of a name", async () => {
  const { client, env } = await sharedServer();
  const { run, read } = project({}, env);
  const ids = [];
  for (const answer of ["yes", "=no"]) {
    const content = JSON.stringify({ id: "only", input: "Is it?", expected: "yes", output: answer });
    const { id: dataset_id } = await client.evals.datasets.upload({ file: new File([content], "cases.jsonl") });
    const body = {
      name: "looking back",
      baseline_model: "__stored__",
      metrics: ["exact_match"],
      sample_filters: { dataset_id },
    };
    ids.push(
      (
        await client.post("/v1/evals", {
          body: { ...body, gate: { scores: { exact_match: { min: 1 } } } },
          query: { wait: 30 },
        })
      ).id,
    );
  }
  expect((await run("runs", "--name", "looking back")).stdout).toMatch(
    /fail +__stored__: exact_match 0.0%\n.*pass +__stored__: exact_match 100.0%\n$/,
  );
  expect((await run("diff", ids[1])).stdout).toMatch(
    /against evr_.*dataset_digest.*1 score regressed.*only +__stored__ +exact_match +regressed/s,
  );
  expect((await run("export", ids[1])).stdout).toContain("0,only,__stored__,ok,false");
  await run("export", ids[1], "--out", "answers.csv");
  expect(read("answers.csv")).toContain("sample,id,model,status,exact_match");
});
