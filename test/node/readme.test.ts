import { globSync } from "node:fs";
import { dirname, join } from "node:path";
import { marked } from "marked";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { project, sharedServer } from "./cli-support.ts";
import { blocks, read, shell } from "./docs-support.ts";
import { testServer } from "./support.ts";

test("the README's commands work", async () => {
  const { server, provider } = await sharedServer(testServer);
  // The first block is `npm start` and `npm test`, which the launcher's tests cover.
  const [, pointAtModel, gateChange] = blocks("../README.md", "sh");
  const here = pointAtModel
    .replace("http://127.0.0.1:8787", server.url)
    .replace(".assay/secrets/ASSAY_ADMIN_KEY", server.adminKeyFile)
    .replace("http://localhost:11434/v1", provider.url);
  expect(await shell(here)).toContain('"content":"Hello"');
  expect(await shell(gateChange.replaceAll("npm run -s assay --", "assay"), { cwd: project().cwd })).toContain("PASS");
});

const pages = globSync(["*.md", "docs/*.md", "examples/*/README.md"], { cwd: PACKAGE_ROOT });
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
