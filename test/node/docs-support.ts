import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { marked } from "marked";
import { expect } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { CLI, scratchFolder, startProcess } from "./support.ts";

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

/** The name of the file that a block is, if the sentence before it ends in one. */
const fileNamedBy = (token) => token?.type === "paragraph" && /`([\w.-]+\.\w+)`:$/.exec(token.text.trim())?.[1];

/**
 * Does what a page tells its reader to, in one shell, and gives what was printed. CONTRIBUTING.md has the conventions.
 * `filled` replaces placeholders and addresses, and `RUN_ID` is by default the last run that a command named.
 */
export async function follow(page, { cwd = scratchFolder(), env = {}, filled = {} } = {}) {
  const bin = scratchFolder();
  const log = join(bin, "printed");
  writeFileSync(join(bin, "assay"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
  const replacements = Object.entries({ RUN_ID: `$(grep -o 'evr_[0-9a-f]*' "${log}" | tail -1)`, ...filled });
  const fill = (text) => replacements.reduce((done, [from, to]) => done.replaceAll(from, () => to), text);

  const tokens = marked.lexer(read(`docs/${page}`)).filter(({ type }) => type !== "space");
  const steps = tokens.flatMap(({ type, lang, text }, at) => {
    if (type !== "code") return [];
    const file = fileNamedBy(tokens[at - 1]);
    if (lang === "sh") return fill(text).replace(/^(.*) # exits (\d)$/gm, 'code=0; $1 || code=$?; test "$code" = $2');
    return file ? `cat > ${file} <<'END'\n${fill(text)}\nEND` : [];
  });
  expect(steps).not.toEqual([]);
  const setUp = [
    `exec > "${log}" 2>&1`,
    `trap 'echo "Failed: $BASH_COMMAND"' ERR`,
    "trap 'jobs -p | xargs -r kill; wait' EXIT",
  ];
  const PATH = [bin, env.PATH ?? process.env.PATH].join(delimiter);
  const script = [...setUp, ...steps].join("\n");
  const { code } = await startProcess("bash", ["-eo", "pipefail", "-c", script], { cwd, env: { ...env, PATH } }).ended;

  const printed = readFileSync(log, "utf8");
  expect(code, printed).toBe(0);
  for (const { lang, text } of tokens) if (lang === "text") expect(printed).toContain(text);
  return printed;
}
