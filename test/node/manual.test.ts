// The manual's links, and the examples that can be checked without running them.
import { globSync } from "node:fs";
import { dirname, join } from "node:path";
import { marked } from "marked";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { EvalFile } from "../../src/cli/eval/eval-file.ts";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { NewRun } from "../../src/core/schemas/runs.ts";
import { blocks, read } from "./docs-support.ts";

const pages = globSync(["*.md", "docs/**/*.md", "examples/*/README.md"], { cwd: PACKAGE_ROOT });
const anchorOf = ({ text }) =>
  text
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");

test.each(pages)("every link of %s leads somewhere", (page) => {
  const broken = [];
  marked.walkTokens(marked.lexer(read(page)), ({ href }) => {
    if (href === undefined || /^\w+:/.test(href)) return;
    const [file, anchor] = href.split("#");
    const target = file ? join(dirname(page), file) : page;
    const headings = () => marked.lexer(read(target)).filter(({ type }) => type === "heading");
    const exists = globSync(target, { cwd: PACKAGE_ROOT }).length > 0;
    if (!exists || (anchor && !headings().map(anchorOf).includes(anchor))) broken.push(href);
  });
  expect(broken).toEqual([]);
});

test("the README lists every page of the manual", () => {
  const manual = pages.filter((page) => page.startsWith("docs/"));
  expect(manual.filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});

test("every page that the code names exists", () => {
  const sources = globSync(
    ["{src,scripts,bench,test}/**/*.{ts,tsx}", "examples/*/*.{yml,yaml}", "clients/python/*/*.py"],
    {
      cwd: PACKAGE_ROOT,
    },
  );
  const named = sources.flatMap((source) => read(source).match(/(?<![\w/])docs\/[\w/-]+\.md/g) ?? []);
  expect(named.filter((page) => !pages.includes(page))).toEqual([]);
});

test.each([
  ...["applications", "datasets", "gate", "scores", "spot-checks"].map((name) => `reference/${name}.md`),
  ...["switch-models", "test-a-rag-service"].map((name) => `guides/${name}.md`),
])("each piece of YAML in %s fits into an eval file", (page) => {
  const example = parse(read("examples/support-desk/eval.yaml"));
  const pieces = blocks(page, "yaml").map((block) => parse(block, { merge: true }));
  for (const piece of pieces) {
    const spec = piece.sample_filters ? piece : { ...example, ...piece };
    expect(() => new EvalFile(page, stringify(spec))).not.toThrow();
  }
});

test("the request in the page on runs is valid", () => {
  expect(NewRun.safeParse(JSON.parse(blocks("reference/runs.md", "json")[0])).error).toBeUndefined();
});

test("the scorer that contributors are shown is the real one", () => {
  expect(read("src/core/scorers/exact-match.ts")).toContain(blocks("extending.md", "ts")[0]);
});
