import { expect, test } from "vitest";
import { expectAccessible, expectText, follow, openDashboard, press, region, visit } from "./page.ts";
import { newWorkspace } from "./workspace.ts";

test("another project's objects are found from an empty list, and from a link", async () => {
  const { api, key } = await newWorkspace();
  const { id: project_id } = await api.post("/v1/projects", { body: { name: "Legal" } });
  const file = new File([JSON.stringify({ input: { clause: "First line.\nSecond line." } })], "clauses.jsonl");
  const dataset = await api.evals.datasets.upload({ file, project_id });
  const page = await openDashboard(key, "/datasets");
  await expectText(page.getByRole("main"), "No datasets in this project");
  await expectAccessible(page);
  await press(page, "See the datasets of Legal");
  await expectText(page.getByRole("table", { name: "Datasets" }), "clauses.jsonl");

  const menu = page.getByRole("combobox", { name: "Project" });
  await menu.selectOption("prj_default");
  await visit(page, `/datasets/${dataset.id}`);
  await expectText(region(page, "Cases"), /variable clause First line\. Second line\./i);
  await follow(page.getByRole("main"), "Datasets");
  await expectText(page.getByRole("table", { name: "Datasets" }), "clauses.jsonl");
  expect(await menu.inputValue()).toBe(project_id);
});
