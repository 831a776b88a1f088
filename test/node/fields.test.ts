import { expect, test } from "vitest";
import { evalFields } from "../../src/cli/commands/fields.ts";
import { assay, expectMistake } from "./support.ts";

const undescribed = (fields, path = "") =>
  fields.flatMap(({ name, description, fields }) => [
    ...(description ? [] : [path + name]),
    ...undescribed(fields, `${path}${name}.`),
  ]);

test("every field of an eval file has a description, since no page lists them", () => {
  expect(undescribed(evalFields())).toEqual([]);
});

test("assay fields explains the fields under a path, and names the choices for a wrong one", async () => {
  const { code, stdout } = await assay(["fields", "gate"]).ended;
  expect(code).toBe(0);
  expect(stdout).toMatch(/^min_pass_rate: number from 0 to 1\n {4}The least pass rate/);
  expect(stdout).toContain("See: assay fields gate.scores");
  await expectMistake(assay(["fields", "baseline_model.htpp"]), /no field "htpp".* http, python/);
});
