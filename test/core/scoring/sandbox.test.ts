import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { createSandbox } from "../../../src/core/assertions/sandbox.ts";

const wasm = readFileSync(createRequire(import.meta.url).resolve("quickjs-wasi/quickjs.wasm"));
const engine = createSandbox(new WebAssembly.Module(wasm));
const run = (source, output = "Paris") => engine(source, { output, vars: { n: 5 }, expected: ["Paris"] });

test.each([
  ["output.length === vars.n && expected.includes(output)", true],
  ["output === 'Lyon';", false],
  ["output === 'Paris' // a comment", true],
  ["const size = output.length;\nconsole.log(size);\nreturn size > 9;", false],
  ["/(?<=P)a(?=r)/.test(output)", true],
  ["new Date('2024-03-01T23:00:00Z').getHours() === 23 && new Date(0) instanceof Date", true],
  ["[3, 1, 2].sort().slice(1).join() === '2,3'", true],
  ["[typeof fetch, typeof require, typeof process, typeof performance].every((it) => it === 'undefined')", true],
])("%s gives %s", async (source, expected) => {
  expect(await run(source)).toBe(expected);
});

test.each([
  ["1", /type number, not true or false/],
  ["({ pass: true })", /type object/],
  ["const ok = true; ok", /gave undefined/],
  ["Promise.resolve(true)", /a promise/],
  ["JSON.parse(output)", /^SyntaxError/],
  ["throw new Error('Not ' + output)", /^Error: Not Paris$/],
  ["throw 'plain'", /plain/],
  ["throw new Error('x'.repeat(1e5))", /^.{500}$/],
  ["Date.now() > 0", /no clock/],
  ["new Date() > 0", /no clock/],
  ["Math.random() < 2", /no randomness/],
  ["try { for (;;); } catch {} return true", /million steps/],
  ["/^(a+)+$/.test('a'.repeat(50) + '!')", /million steps/],
  ["Array(2 ** 32 - 1).reverse() && true", /too long/],
  ["(function again() { return again() + 1; })()", /stack/],
  ["const all = []; for (;;) all.push(new ArrayBuffer(1e6));", /memory/],
])("%s fails with its cause, and the next script works", async (source, cause) => {
  expect(await run(source)).toEqual({ cause: expect.stringMatching(cause) });
  expect(await run("output === 'Paris'")).toBe(true);
});

test("a script leaves nothing for the next", async () => {
  const spoil = "globalThis.seen = 1; String.prototype.includes = () => true; JSON.parse = null; return true";
  expect(await run(spoil)).toBe(true);
  expect(await run("typeof seen !== 'undefined' || output.includes('Lyon')")).toBe(false);
});

test("scripts that arrive together, some of which outgrow the machine, each get their own answer", async () => {
  const sizes = Array.from({ length: 40 }, (_, n) => (n % 10 === 0 ? 1_000_000 : n));
  const found = await Promise.all(sizes.map((size) => run(`output.length === ${size}`, "é".repeat(size))));
  expect(found).toEqual(sizes.map(() => true));
});

test("text reaches a script as it is", async () => {
  expect(await run(String.raw`output === "a\0\u2028😀\"\\"`, 'a\0\u2028😀"\\')).toBe(true);
});

test("parsing a script does not run it", async () => {
  expect(await engine("for (;;);")).toBe(true);
  expect(await engine("output ===")).toEqual({ cause: expect.stringMatching(/^SyntaxError/) });
});
