// What `assay init --from` writes and refuses. test/promptfoo/ compares its verdicts with promptfoo's own.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { convert } from "../../src/cli/promptfoo/convert.ts";
import { jsonl, project, sharedServer } from "./cli-support.ts";

const HEAD = "prompts: ['{{ q }}']\nproviders: [openai:gpt-4o]\n";
const withTest = (fields) => `${HEAD}tests:\n  - vars: { q: Hi }\n    ${fields}\n`;
const asserting = (assertion) => withTest(`assert:\n      - ${assertion}`);
const withProvider = (provider) => `prompts: ['{{ q }}']\ntests: [{ vars: { q: Hi } }]\nproviders:\n  - ${provider}\n`;

test("a config becomes an eval file in which every arm must pass every case", () => {
  const config = {
    description: "Capitals",
    prompts: ["What is the capital of {{ country }}?"],
    providers: ["openai:gpt-4.1", "openai:gpt-4.1-mini"],
    defaultTest: { assert: [{ type: "javascript", value: "output.length < 200" }] },
    tests: [
      { vars: { country: "Norway" }, assert: [{ type: "icontains", value: "oslo" }] },
      { vars: { country: "Bolivia" }, assert: [{ type: "contains-any", value: ["Sucre", "La Paz"] }] },
    ],
  };
  const { files, omissions } = convert("promptfooconfig.yaml", stringify(config));
  expect(omissions).toEqual([]);
  const pin = { provider: "openai", api: "chat", params: { temperature: 0, max_tokens: 1024 } };
  expect(parse(files.get("eval.yaml"))).toEqual({
    name: "Capitals",
    models: {
      "gpt-4.1": { ...pin, upstream_model: "gpt-4.1" },
      "gpt-4.1-mini": { ...pin, upstream_model: "gpt-4.1-mini" },
    },
    dataset: "cases.jsonl",
    template: { prompt: config.prompts[0] },
    baseline_model: { label: "openai:gpt-4.1", model: "gpt-4.1" },
    candidate_models: [{ label: "openai:gpt-4.1-mini", model: "gpt-4.1-mini" }],
    assertions: config.defaultTest.assert,
    gate_baseline: true,
    gate: { min_assertion_pass_rate: 1 },
  });
  expect(files.get("cases.jsonl")).toBe(
    jsonl([
      {
        id: "test-1",
        input: { country: "Norway" },
        assertions: [{ type: "contains", value: "oslo", ignore_case: true }],
      },
      {
        id: "test-2",
        input: { country: "Bolivia" },
        assertions: [{ type: "contains_any", value: ["Sucre", "La Paz"] }],
      },
    ]),
  );
});

test.each([
  [asserting("{ type: similar, value: a }"), 6, /similar has no counterpart/],
  [asserting("{ type: contains, value: a, normalizeUnicode: true }"), 6, /normalizeUnicode/],
  [asserting("{ type: not-contains-json }"), 6, /pass more/],
  [asserting("{ type: is-json, value: { tpye: object } }"), 6, /tpye/],
  [asserting("{ type: llm-rubric, value: a, threshold: 0.9 }"), 6, /threshold/],
  [asserting("{ type: javascript, value: 'output ===' }"), 6, /does not parse/],
  [asserting("{ type: javascript, value: '!process.env.STRICT' }"), 6, /no process/],
  [asserting("{ type: javascript, value: '!context.test.skip' }"), 6, /no context.test/],
  [asserting("{ type: javascript, value: 'const { provider } = context; !provider' }"), 6, /no context.provider/],
  [asserting("{ type: javascript, value: 'file://missing.js' }"), 6, /not a file/],
  [asserting("{ type: contains, value: '{{ env.SECRET }}' }"), 6, /reads env/],
  [asserting("$ref: '#/nowhere'"), 6, /not there/],
  [withTest("threshold: 0.5\n    assert: [{ type: llm-rubric, value: a }]"), 6, /threshold/],
  [withTest("providerOutput: Hello"), 5, /providerOutput/],
  [withTest("options: { rubricPrompt: a }"), 5, /rubricPrompt/],
  [`${HEAD}tests: file://tests.py`, 3, /program/],
  [`${withTest("description: a")}redteam: {}`, 6, /redteam/],
  [withProvider("bedrock:some-model"), 4, /provider bedrock/],
  [withProvider("openai:embedding:small"), 4, /provider openai/],
  [withProvider("id: openai:gpt-4o\n    config:\n      tools: []"), 6, /tools/],
  [
    withProvider("id: http://localhost/{{ q }}\n    config: { transformResponse: 'json.a + json.b' }"),
    5,
    /Only a path/,
  ],
  [asserting("{ type: is-json, value: 'a: [' }"), 6, /not a schema/],
  [asserting("{ type: not-equals }"), 6, /needs a value/],
  ["prompts: *nowhere", 1, /nowhere/],
  ["prompts: [a\n", 2, /./],
])("what would get another verdict is listed with its line (%#)", (source, line, message) => {
  const { omissions } = convert("config.yaml", source);
  expect(omissions).toEqual([{ file: "config.yaml", line, message: expect.stringMatching(message) }]);
});

test("a word in a script's text is not taken for a variable", () => {
  const value = "output.includes('process it') && /require/.test(output)";
  const { files } = convert("config.yaml", asserting(JSON.stringify({ type: "javascript", value })));
  expect(parse(files.get("eval.yaml")).assertions).toEqual([{ type: "javascript", value }]);
});

test("a key is never copied, and a maker's key is not sent to another address", () => {
  const config = "{ apiKey: sk-written-here, apiBaseUrl: 'http://localhost:1/v1' }";
  const { files } = convert("config.yaml", withProvider(`{ id: "groq:llama", config: ${config} }`));
  expect(files.get("eval.yaml")).not.toMatch(/sk-written-here|api_key_env/);
});

test("a failure on the first prompt fails the command, as one on any other does", async () => {
  const { provider, env } = await sharedServer();
  const config = {
    prompts: ["Hello {{ word }}", "Say {{ word }}"],
    providers: [{ id: "openai:chat:echo", config: { apiBaseUrl: provider.url } }],
    tests: [{ vars: { word: "yes" }, assert: [{ type: "contains", value: "Say" }] }],
  };
  const { run, read, write } = project({ "config.yaml": config }, env);
  await run("init", "--from", "config.yaml");
  const { code, stdout } = await run("run", "--junit", "junit.xml");
  expect([code, stdout]).toEqual([1, expect.stringMatching(/Sample test-1[\s\S]*Gate: FAIL.*prompt 1/)]);
  expect(read("junit.xml")).toContain("<failure");

  write("eval.yaml", read("eval.yaml").replace("value: Say", "value: y"));
  expect(await run("run")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("The baseline meets the thresholds too"),
  });
  write("eval.yaml", read("eval.yaml").replace("min_assertion_pass_rate: 1", "noninferiority_margin: 0.1"));
  expect(await run("run")).toMatchObject({ code: 2, stderr: expect.stringContaining("gate_baseline") });
});

test("nothing is written without --partial, and then the rest runs", async () => {
  const { provider, env } = await sharedServer();
  const { cwd, run, read } = project(
    {
      "config.yaml": {
        prompts: ["Say {{ word }}"],
        providers: [{ id: "openai:chat:echo", config: { apiBaseUrl: provider.url } }],
        tests: "file://tests.csv",
      },
      "tests.csv": 'word,__expected\n"two\nlines",fn:output.endsWith("lines")\nyes,similar:yes\nno,Say yes\n',
    },
    env,
  );
  const refused = await run("init", "--from", "config.yaml");
  expect(refused).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/tests.csv:4: The assertion similar.*--partial/s),
  });
  expect(existsSync(join(cwd, "eval.yaml"))).toBe(false);

  expect(await run("init", "--from", "config.yaml", "--partial")).toMatchObject({ code: 0 });
  expect(read("eval.yaml")).toContain("# Left out: tests.csv:4");
  expect((await run("init", "--from", "config.yaml", "--partial")).stderr).toContain("already exists");
  const { code, stdout } = await run("run", "eval.yaml", "--json");
  expect(code).toBe(1);
  // The case whose only assertion was left out is gone too, rather than passing.
  expect(JSON.parse(stdout).run.results.per_model[0].scores.assertions).toMatchObject({ passed: 1, failed: 1 });
});
