import { parse } from "csv-parse/sync";
import Papa from "papaparse";
import { expect, test } from "vitest";
import { exitCodeOf } from "../../src/cli/outcome.ts";
import { evalProject, jsonl, numbered, project, sharedServer } from "./cli-support.ts";

test.each([
  ["underpowered", 3],
  ["pass", 0],
])("beside a spot check that is %s, --allow-underpowered exits %i", (decision, code) => {
  const checks = [
    { basis: "spot_check", actual: 0.7, decision },
    { basis: "exact", actual: 0.7, decision: "underpowered" },
  ];
  expect(exitCodeOf({ decision: "underpowered", checks } as never, true)).toBe(code);
});

test("a sheet takes a team from no labels to a decision and a trusted judge", async () => {
  const criterion = { judge_prompt: "Is it right?", judge_model: "judge" };
  const { run, read, write, edit, spec, model, keyWith, start } = await evalProject({
    criterion,
    gate: { min_pass_rate: 0.3 },
  });
  const models = { ...spec.models, writer: model("writer-p60") };
  edit({ models });
  const first = await run("run", "eval.yaml", "--json");
  const { id } = JSON.parse(first.stdout).run;
  expect(first.code).toBe(2);

  const out = await run("label", id, "--out", "sheet.csv", "--size", "60");
  const [spotCheck] = /spc_\w+/.exec(out.stdout);
  const blank = parse(read("sheet.csv"), { bom: true, columns: true });
  const rows = blank.map((row) => ({ ...row, label: row.output.includes("[[good") ? "Pass" : "n" })).reverse();
  const save = (each) => write("sheet.csv", `\uFEFF${Papa.unparse(each, { delimiter: ";" })}`);

  // Half filled, with a slip and a row from another sheet.
  const half = rows.map((row, n) => ({ ...row, label: n === 0 ? "psas" : n < 30 ? row.label : "" }));
  save([...half, { ...rows[1], item_id: "itm_0" }]);
  const partly = await start(["label", spotCheck, "--from", "sheet.csv"], { ASSAY_API_KEY: await keyWith("label") })
    .ended;
  expect([partly.code, partly.stdout]).toEqual([2, expect.stringContaining("29 of its 60")]);
  expect(partly.stderr).toMatch(/sheet.csv:2: .*"psas"[\s\S]*sheet.csv:62: .*itm_0/);
  expect((await run("label", id, "--out", "sheet.csv")).stderr).toContain("not overwritten");
  const own = "item_id,label,my verdict\nitm_1,,pass\n";
  write("own.csv", own);
  expect([(await run("label", id, "--out", "own.csv")).code, read("own.csv")]).toEqual([2, own]);

  expect((await run("gate", id, "--allow-underpowered")).code).toBe(3);

  save(rows);
  const done = await run("label", id, "--from", "sheet.csv");
  expect([done.code, done.stdout]).toEqual([0, expect.stringMatching(/is done: 60 of its 60[\s\S]*Gate: PASS/)]);
  expect((await run("label", id, "--out", "more.csv")).stderr).toContain("give --size");

  edit({ models, criterion: { ...criterion, labels: "sheet.csv" } });
  const second = await run("run", "eval.yaml");
  expect([second.code, second.stderr]).toEqual([0, expect.stringContaining("is trusted")]);
});

test("a report from before a spot check no longer passes", async () => {
  const { client, pin, env } = await sharedServer();
  const { run } = project({}, env);
  await Promise.all([pin("parrot", "echo"), pin("lenient", "judge-tpr100-tnr100")]);
  const rows = numbered(20, (n) => ({ input: `${n} [[say:pass]]`, expected: `${n} [[say:pass]]`, rubric: "Right?" }));
  const { id: dataset_id } = await client.evals.datasets.upload({ file: new File([jsonl(rows)], "c.jsonl") });
  const suite = await client.evals.suites.create({
    ...{ name: "Judged", dataset_id, models: ["parrot"], judge_model: "lenient" },
    ...{ metrics: ["exact_match", "rubric_right"], promote_if: { exact_match: { min: 0.5 } } },
  });
  const { id } = await client.evals.runs.create({ suite_id: suite.id });
  const first = await run("report", id, "--json");
  expect(first.code).toBe(0);

  const check = await client.post("/v1/evals/{id}/spot_checks", { params: { id }, body: { size: 20 } });
  expect(await run("report", id)).toMatchObject({ code: 2, stderr: expect.stringContaining("awaits labels") });
  const params = { id: check.id };
  const items = await Array.fromAsync(client.list("/v1/spot_checks/{id}/items", { params }));
  const labels = items.map(({ item_id }) => ({ item_id, verdict: "fail" }));
  await client.post("/v1/spot_checks/{id}/labels", { params, body: { labels } });
  const old = await run("report", JSON.parse(first.stdout).id);
  expect(old).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(`before spot check ${check.id}`) });
  expect(JSON.parse((await run("report", id, "--json")).stdout).spot_check_ids).toEqual([check.id]);
});
