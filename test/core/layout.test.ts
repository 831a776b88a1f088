import { globSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";

const SRC = join(import.meta.dirname, "../../src");

/** The Worker's folders. Each may import those after it. */
const LAYERS =
  "index.ts api retention publishing monitors runs judges content engine gateway access audit platform core".split(" ");

const ALLOWED = {
  ...Object.fromEntries(LAYERS.map((folder, position) => [folder, LAYERS.slice(position + 1)])),
  client: ["core"],
  dashboard: ["client", "core"],
  // The demo and the example run on simulated models.
  cli: ["client", "core", "simulator"],
  simulator: ["core"],
};

const folderOf = (file) => file.split("/")[0];

function importsOf(file) {
  const specifiers = readFileSync(join(SRC, file), "utf8").matchAll(/\b(?:from|import)\s*\(?"(\.[^"]+)"/g);
  return Array.from(specifiers, ([, specifier]) => relative(SRC, join(SRC, dirname(file), specifier)));
}

const files = globSync("**/*.{ts,tsx,js}", { cwd: SRC });

test("every folder of the source has a place in the layout", () => {
  expect(new Set(files.map(folderOf))).toEqual(new Set(Object.keys(ALLOWED)));
});

test("imports, those of types included, point only down the layout", () => {
  const imports = files.flatMap((file) => importsOf(file).map((target) => [file, target]));
  const crossing = imports.filter(([file, target]) => folderOf(file) !== folderOf(target));
  expect(crossing).not.toEqual([]);
  const upward = crossing.filter(([file, target]) => !ALLOWED[folderOf(file)]?.includes(folderOf(target)));
  expect(upward.map((pair) => pair.join(" imports "))).toEqual([]);
});
