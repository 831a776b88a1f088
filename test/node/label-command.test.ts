import { parse } from "csv-parse/sync";
import Papa from "papaparse";
import { expect, test } from "vitest";
import { exitCodeOf } from "../../src/cli/outcome.ts";
import { evalProject } from "./cli-support.ts";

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

  expect((await run("gate", id, "--allow-underpowered")).code).toBe(3);

  save(rows);
  const done = await run("label", id, "--from", "sheet.csv");
  expect([done.code, done.stdout]).toEqual([0, expect.stringMatching(/is done: 60 of its 60[\s\S]*Gate: PASS/)]);
  expect((await run("label", id, "--out", "more.csv")).stderr).toContain("give --size");

  edit({ models, criterion: { ...criterion, labels: "sheet.csv" } });
  const second = await run("run", "eval.yaml");
  expect([second.code, second.stderr]).toEqual([0, expect.stringContaining("is trusted")]);
});
