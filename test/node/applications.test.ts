// Each kind of application arm, without a server.
import { setTimeout as delay } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { toOutput } from "../../src/client/outputs.ts";
import { CaseFile } from "../../src/core/cases/case-file.ts";
import { ask, service } from "./application-support.ts";
import { jsonl, numbered } from "./cli-support.ts";

const variable = (name) => `\${${name}}`;
const AWKWARD = `a "b" \\ \n/?&#=%20 {{ id }} ${variable("TOKEN")} $(touch made) 😀`;
const failed = (cause) => ({ error: expect.stringMatching(cause) });
const sound = numbered(30, (n) => `sound ${n}`);

function setVariables(values) {
  for (const [name, value] of Object.entries(values)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
}

function expectAllSound(outputs) {
  expect(sound.map((id) => outputs[id].answer)).toEqual(sound);
}

test("a case's text stays text in a body and a URL, and a service sees nothing that grades it", async () => {
  const app = await service(({ body }) => ({ data: { answer: body.q, sources: [{ text: "one" }, { text: "two" }] } }));
  setVariables({ APP: app.url, TOKEN: "s3cret-{{ id }}" });
  const http = {
    url: `${variable("APP")}/ask/{{ input }}?q={{ input }}`,
    headers: { Authorization: `Bearer ${variable("TOKEN")}` },
    body: { q: "{{ input }}", n: "{{ metadata.n }}", raw: "{{ metadata | json }}", top: 3 },
    ...{ answer: "data.answer", context: "data.sources[*].text" },
  };
  const graded = { id: "c", input: AWKWARD, expected: "E", rubric: "R", metadata: { n: 7, expected: "E" } };
  const { outputs } = await ask({ http }, [graded]);
  expect(outputs.c).toEqual({ answer: AWKWARD, context: ["one", "two"], latency_ms: expect.any(Number) });
  const [{ url, headers, body }] = app.requests;
  expect(url).toBe(`/ask/${encodeURIComponent(AWKWARD)}?q=${encodeURIComponent(AWKWARD)}`);
  expect([headers.authorization, body]).toEqual([
    "Bearer s3cret-{{ id }}",
    { q: AWKWARD, n: "7", raw: { n: 7 }, top: 3 },
  ]);

  const whole = await ask({ http: { url: app.url } }, [graded]);
  expect(app.requests[1].body).toEqual({ id: "c", input: AWKWARD, metadata: { n: 7 } });
  expect(JSON.parse(whole.outputs.c.answer).data.sources).toHaveLength(2);
});

test("a service's faults leave their own cases unscored, and name no address or header", async () => {
  let isBusy = true;
  const app = await service(({ body: { input }, headers }, response) => {
    if (input === "hang") return undefined;
    if (input === "drop") return void response.destroy();
    if (input === "500")
      return response.writeHead(500).end(`No database. ${encodeURIComponent(JSON.stringify(headers))}`);
    if (input === "302") return response.writeHead(302, { location: "/elsewhere" }).end();
    if (input === "html") return response.writeHead(200).end("<html>");
    if (input === "429" && isBusy) {
      isBusy = false;
      return response.writeHead(429).end();
    }
    return (
      { shape: { other: 1 }, null: { answer: null }, large: { answer: "x".repeat(2 ** 20) } }[input] ?? {
        answer: input,
      }
    );
  });
  const http = { url: app.url, headers: { "X-Key": "hunter2+swordfish" }, answer: "answer" };
  const faulty = ["hang", "drop", "500", "302", "html", "429", "shape", "null", "large"];
  const { outputs } = await ask({ http, timeout_seconds: 2 }, [...faulty, ...sound]);
  expect(outputs).toMatchObject({
    hang: failed(/within 2 seconds/),
    drop: failed(/ECONNRESET/),
    500: failed(/answered 500. No database/),
    302: failed(/not followed/),
    html: failed(/not JSON/),
    429: { answer: "429" },
    shape: failed(/has nothing at "answer"/),
    null: failed(/has no answer/),
    large: failed(/too large/),
  });
  expectAllSound(outputs);
  expect(JSON.stringify(outputs)).not.toMatch(/hunter2|swordfish|127\.0\.0\.1/);
});

test("concurrency and repeats apply", async () => {
  let [inFlight, peak] = [0, 0];
  const app = await service(async ({ body }) => {
    peak = Math.max(peak, ++inFlight);
    await vi.waitFor(() => expect(peak).toBe(3));
    await delay(5);
    inFlight -= 1;
    return body.id;
  });
  const { outputs } = await ask({ http: { url: app.url } }, sound, { concurrency: 3, repeats: 2 });
  expect([peak, app.requests.length, outputs["sound 7#2"].answer]).toEqual([3, 60, "sound 7"]);
});

test("a dead application ends the asking early, and one that fails on a block of cases does not", async () => {
  const cases = numbered(500, String);
  const dead = await service((_, response) => response.writeHead(503).end("Starting"));
  await expect(ask({ http: { url: dead.url } }, cases)).rejects.toThrow(/baseline failed on \d+ cases in a row.*503/);
  expect(dead.requests.length).toBeLessThan(100);
  dead.close();
  await expect(ask({ http: { url: dead.url } }, ["a"])).rejects.toThrow(/every case.*did not answer/);

  const picky = await service(({ body }, response) => (body.id < 200 ? response.writeHead(500).end() : "fine"));
  const { outputs } = await ask({ http: { url: picky.url } }, cases);
  expect(Object.values(outputs).filter(({ error }) => error)).toHaveLength(200);
});

const JS_APP = `
import { appendFileSync } from "node:fs";
appendFileSync("loads", "x");
export async function answer(input) {
  console.log('{"call": 1, "output": "noise"}');
  if (input === "throw") throw new TypeError("No such thing");
  if (input === "hang") await new Promise(() => {});
  if (input === "exit") process.exit(3);
  await new Promise((resolve) => setTimeout(resolve, 20));
  while (input === "spin");
  if (input !== "nothing") return { number: 4, typo: { anwser: "a" }, big: { answer: 1n } }[input] ?? input;
}`;

test("a JavaScript function is loaded once, whatever it prints, throws or returns", async () => {
  const cases = ["throw", "hang", "nothing", "number", "typo", "big", ...sound];
  const { outputs, read } = await ask({ js: "app.mjs:answer" }, cases, {
    files: { "app.mjs": JS_APP },
    timeout_seconds: 2,
  });
  expect(outputs).toMatchObject({
    throw: failed(/TypeError: No such thing/),
    hang: failed(/within 2 seconds/),
    nothing: failed(/has no answer/),
    number: failed(/answer must be text/),
    typo: failed(/"anwser" is none of/),
    big: failed(/BigInt/),
  });
  expectAllSound(outputs);
  expect(read("loads")).toBe("x");
});

test("a function that ends or blocks its process loses no other case", async () => {
  const options = { files: { "app.mjs": JS_APP }, timeout_seconds: 1 };
  const { outputs } = await ask({ js: "app.mjs:answer" }, [...sound, "exit", "spin"], options);
  expect(outputs).toMatchObject({ exit: failed(/exit code 3/), spin: failed(/within 1 seconds/) });
  expectAllSound(outputs);
});

test("a crash that no case repeats alone still leaves one case unscored", async () => {
  const app = `import { existsSync, writeFileSync } from "node:fs";
    let inFlight = 0;
    export async function answer(input) {
      if (existsSync("crashed")) return input;
      if (++inFlight === 3) process.exit(writeFileSync("crashed", "") ?? 9);
      await new Promise(() => {});
    }`;
  const { outputs } = await ask({ js: "app.mjs:answer" }, sound, { files: { "app.mjs": app } });
  expect(Object.values(outputs).filter(({ error }) => error)).toEqual([failed(/exit code 9/)]);
});

test("a command reads its case on stdin, and prints text or an output", async () => {
  const script = String.raw`read -r line; case $line in
    *'"fail"'*) echo 'No model' >&2; exit 4;;
    *'"hang"'*) sleep 60;;
    *'"flood"'*) yes;;
    *'"noise"'*) echo Loading; echo '{"answer": "a"}';;
    *'"output"'*) echo log >&2; echo '{"answer": "a", "scores": {"tests": true}}';;
    *'"text"'*) echo Paris;;
    *) printf '%s\n' "$line";; esac`;
  const cases = ["fail", "hang", "flood", "noise", "output", "text", { id: "c", input: AWKWARD, expected: "E" }];
  const { outputs } = await ask({ exec: "sh ask.sh" }, cases, { files: { "ask.sh": script }, timeout_seconds: 2 });
  expect(outputs).toMatchObject({
    fail: failed(/exit code 4. No model/),
    hang: failed(/within 2 seconds/),
    flood: failed(/over 1 MB/),
    noise: failed(/Print logs on stderr/),
    output: { answer: "a", scores: { tests: true } },
    text: { answer: "Paris" },
  });
  expect(JSON.parse(outputs.c.answer)).toEqual({ id: "c", input: AWKWARD, metadata: {} });
});

test("a file of outputs is joined to the cases by id", async () => {
  const files = {
    "old.jsonl": jsonl([
      { id: 2, output: { answer: "two", context: "c" } },
      { id: "1", output: 1 },
      { id: "9", output: "" },
    ]),
    "old.csv": "ID,output\n1,one\n",
  };
  const { outputs } = await ask({ stored: { file: "old.jsonl" } }, ["1", "2", "3"], { files });
  expect(outputs).toEqual({ 1: { answer: "1" }, 2: { answer: "two", context: "c" }, 3: undefined });
  expect((await ask({ stored: { file: "old.csv" } }, ["1"], { files })).outputs).toEqual({ 1: { answer: "one" } });
});

test("a row's error, context and scores are part of its output", async () => {
  const files = {
    "old.csv": "id,output,Error,context\n1,half,Timed out,\n2,whole,,a page\n",
    "old.jsonl": jsonl([
      { id: 1, output: null, error: "Timed out" },
      { id: 2, output: "whole", error: null, scores: { tests: false } },
    ]),
  };
  const read = async (file) => Object.values((await ask({ stored: { file } }, ["1", "2"], { files })).outputs);
  expect(await read("old.csv")).toEqual([
    { answer: "half", error: "Timed out" },
    { answer: "whole", context: "a page" },
  ]);
  expect(await read("old.jsonl")).toEqual([{ error: "Timed out" }, { answer: "whole", scores: { tests: false } }]);
});

test("an error does not quote a secret that the application inherited", async () => {
  setVariables({ SHOP_API_KEY: "sk-not-a-real-key", SHOP_REGION: "north-europe" });
  const fail = 'throw new Error([process.env.SHOP_API_KEY, process.env.SHOP_REGION, "pg://me:word@db/shop"].join(" "))';
  const files = { "app.mjs": `export const f = (q) => { if (q === "a") ${fail}; return q; }`, "broken.mjs": fail };
  const masked = "… north-europe pg://me:…@db/shop";
  expect((await ask({ js: "app.mjs:f" }, ["a", "b"], { files })).outputs.a.error).toContain(masked);
  await expect(ask({ js: "broken.mjs:f" }, ["a"], { files })).rejects.toThrow(masked);
  await expect(ask({ exec: "echo no $SHOP_API_KEY >&2; false" }, ["a"])).rejects.toThrow(/no …$/);
});

const url = "http://127.0.0.1:1/ask";
test.each([
  [{ http: { url: `${variable("NOT_SET")}/ask` } }, /yaml:3: .*NOT_SET is not set/],
  [{ http: { url, headers: { a: variable("NOT_SET") } } }, /NOT_SET is not set/],
  [{ exec: `./ask ${variable("NOT_SET")}` }, /NOT_SET is not set/],
  [{ exec: "./ask $NOT_SET" }, /NOT_SET/],
  [{ exec: "./ask {{ input }}" }, /reads the case on stdin/],
  [{ http: { url: "http://{{ input }}/ask" } }, /yaml:4: The url must start like/],
  [{ http: { url, body: { q: "{{ expected }}" } } }, /Case a does not fit.*expected is missing/],
  [{ http: { url, body: { q: "{input}" } } }, /same request/],
  [
    { http: { url: `http://127.0.0.1:${variable("PORT")}`, start: "echo Error: no >&2; exit 1" } },
    /did not start.*Error: no/,
  ],
  [{ js: "app.mjs:missing" }, /yaml:3: app.mjs:missing could not be loaded.*no function missing/],
  [{ js: "app.mjs" }, /Must be like app.mjs:answer/],
  [{ js: "app.mjs:answer", model: "gpt" }, /Give model or this, not both/],
  [{ js: "app.mjs:answer", system: "Be brief." }, /yaml:4: .*no effect beside js/],
  [{ label: "a" }, /Give one of model, stored, http/],
  [{ stored: { file: "other.jsonl" } }, /output for no case/],
  [{ stored: { file: "twice.jsonl" } }, /twice.jsonl:2: .*unique/],
])("the mistake in %j is named", async (arm, message) => {
  const row = { id: "z", output: "" };
  const files = { "app.mjs": JS_APP, "other.jsonl": jsonl([row]), "twice.jsonl": jsonl([row, row]) };
  await expect(ask(arm, [{ id: "a", input: "a", expected: "E" }], { files })).rejects.toThrow(message);
});

test("a service is not started where another already listens", async () => {
  const { url } = await service(() => "an older version");
  await expect(ask({ http: { url, start: "true" } }, ["a"])).rejects.toThrow(/already listens/);
});

test("the server takes every output that the client lets through", async () => {
  const mostly = (arbitrary) => fc.oneof({ arbitrary, weight: 6 }, fc.jsonValue({ maxDepth: 1 }));
  const some = (fields) => mostly(fc.record(fields, { requiredKeys: Object.keys(fields).slice(0, 1) }));
  const [text, list] = [mostly(fc.string()), (item) => mostly(fc.array(item, { maxLength: 2 }))];
  const call = some({
    function: some({ name: text, arguments: text }),
    id: text,
    type: mostly(fc.constant("function")),
  });
  const message = some({
    role: mostly(fc.constantFrom("assistant", "tool")),
    content: fc.oneof(text, list(some({ type: text, text }))),
    ...{ tool_calls: list(call), tool_call_id: text },
  });
  const scores = mostly(fc.dictionary(fc.string(), mostly(fc.boolean()), { maxKeys: 2 }));
  const output = some({
    answer: fc.oneof(text, message),
    context: list(text),
    steps: list(message),
    scores,
    error: text,
    cost_usd: mostly(fc.nat()),
  });
  const accepted = (await fc.sample(fc.oneof(output, message), { numRuns: 4000, seed: 1 })).flatMap((value) => {
    try {
      return { input: "q", outputs: { app: toOutput(JSON.parse(JSON.stringify(value))) } };
    } catch {
      return [];
    }
  });
  expect(accepted.length).toBeGreaterThan(300);
  const read = await Array.fromAsync(new CaseFile("a.jsonl").read([Buffer.from(jsonl(accepted))]));
  expect(read.flat().filter((row) => JSON.parse(row).outputs)).toHaveLength(accepted.length);
});
