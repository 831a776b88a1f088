import { readFileSync } from "node:fs";
import { join } from "node:path";
import { marked } from "marked";
import { expect } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { CLI, startProcess } from "./support.ts";

export const read = (path) => readFileSync(join(PACKAGE_ROOT, path), "utf8");

export function blocks(page, language) {
  const found = marked.lexer(read(`docs/${page}`)).filter(({ type, lang }) => type === "code" && lang === language);
  expect(found).not.toEqual([]);
  return found.map(({ text }) => text);
}

export async function expectSuccess(command, args, options) {
  const { code, stdout, stderr } = await startProcess(command, args, options).ended;
  expect(code, `${args.at(-1)}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

export const shell = (script, options) => {
  const assay = `assay() { "${process.execPath}" "${CLI}" "$@"; }`;
  return expectSuccess("bash", ["-eo", "pipefail", "-c", `${assay}\n${script}`], options);
};
