// Runs each config in promptfoo and, once converted, in Assay. Both must send the same prompts and give the same verdicts.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { installPromptfoo, promptfooEval } from "../../bench/support/promptfoo.ts";
import { raw } from "../../src/simulator/marks.ts";
import { project, sharedServer } from "../node/cli-support.ts";

beforeAll(installPromptfoo);

/** `filesOf` is given a function that makes a provider of a simulated model. `requests` gives those made so far. */
async function expectSameVerdicts(filesOf, { env = {}, requests = undefined } = {}) {
  const { provider, client, ...shared } = await sharedServer();
  const model = (name, config = {}) => ({
    id: `openai:chat:${name}`,
    config: { apiBaseUrl: provider.url, apiKey: "unused", ...config },
  });
  const folder = project(filesOf(model), { ...shared.env, ...env });
  const sent = async () => {
    const { seen } = await (await fetch(provider.url)).json();
    return (requests ?? seen.map(({ messages, temperature }) => [messages, temperature])).map((it) =>
      JSON.stringify(it),
    );
  };

  const variables = { ...env, PROMPTFOO_FAILED_TEST_EXIT_CODE: "0" };
  await promptfooEval(folder.cwd, provider.url, ["--output", "theirs.json"], variables).catch(({ stdout, stderr }) =>
    expect.fail(stdout + stderr),
  );
  const theirs = JSON.parse(folder.read("theirs.json")).results.results;
  const theirRequests = await sent();

  expect(await folder.run("init", "--from", "promptfooconfig.yaml")).toMatchObject({ code: 0, stderr: "" });
  const { stdout, stderr } = await folder.run("run", "eval.yaml", "--json");
  expect(stdout, stderr).not.toBe("");
  const { run, gate } = JSON.parse(stdout);
  expect(gate.decision, gate.reason).toBe(theirs.every(({ success }) => success) ? "pass" : "fail");
  const samples = await Array.fromAsync(client.evals.samples(run.id));
  const ours = new Map(samples.map(({ source_id, arms }) => [source_id, arms]));

  const differences = theirs.flatMap(({ testIdx, promptIdx, success, vars, testCase }) => {
    const { scores } = ours.get(`test-${testIdx + 1}`)[promptIdx];
    return Object.values(scores).every(Boolean) === success ? [] : JSON.stringify([success, vars, testCase.assert]);
  });
  expect(differences).toEqual([]);
  expect(samples.flatMap(({ arms }) => arms)).toHaveLength(theirs.length);
  expect(new Set(theirs.map(({ success }) => success))).toEqual(new Set([true, false]));
  expect((await sent()).slice(theirRequests.length).sort()).toEqual(theirRequests.sort());
  console.log(`${theirs.length} verdicts agree.`);
}

const ANSWERS = [
  ...["Paris", " Paris ", "paris", "Paris, Lyon and 72 more.", "Pariss", "a\u00a0b\r\nc", "caf\u00e9", "cafe\u0301 72"],
  ...['{"a": 1, "b": [2]}', '{"b":[2],"a":1.0}', '{"a": "x", "c": {"a": 1}}', 'See [{"a": 1}] here', "[1, 2]", "null"],
].map((answer) => raw(JSON.stringify({ message: { content: answer }, finish_reason: "stop" })));

const js = (value, more = {}) => ({ type: "javascript", value, ...more });
const SCHEMA = { type: "object", required: ["a"], properties: { a: { type: "number" } } };
const REVERSIBLE = [
  ...["Paris", 72, "caf\u00e9", "{{ city }}", "file://city.txt"].map((value) => ({ type: "contains", value })),
  { type: "icontains", value: "PARIS" },
  { type: "contains-any", value: ["Rome", "{{ city | lower }}"] },
  { type: "icontains-all", value: 'lyon, "paris, "' },
  ...["Paris", { a: 1, b: [2] }, [1, 2]].map((value) => ({ type: "equals", value })),
  { type: "starts-with", value: "Par" },
  ...["a\\sb", "^Paris(?!s)", "b.\\nc", "^{{ city }}$"].map((value) => ({ type: "regex", value })),
  ...[undefined, SCHEMA, "file://schema.json", "required: [b]"].map((value) => ({ type: "is-json", value })),
  ...[1, { min: 2, max: 4 }].map((value) => ({ type: "word-count", value })),
  { type: "levenshtein", value: "Paris", threshold: 1 },
  { type: "latency", threshold: 500_000 },
  js("output.includes(context.vars.city) && output !== 'context.vars'"),
  js("JSON.parse(output).a === 1"),
  js("const n = output.split(';').length; n + output.length - 6;"),
  js("output.length / 10", { threshold: 0.7 }),
  js("output.match(/Paris/)"),
  js("({ pass: output.length > 5 })"),
  js("const { vars, config } = context;\nreturn { pass: output.length > config.n, score: 0, reason: vars.city };", {
    config: { n: 6 },
  }),
  js("context.prompt === 'Say ' + context.vars.answer && output.length < {{ city | length }} + 1"),
  js("file://checks.cjs:isShort"),
  js("file://check.mjs"),
  { type: "equals", value: "1", transform: "JSON.parse(output).a" },
];
const TESTS = [
  ...REVERSIBLE.flatMap((each) => [each, { ...each, type: `not-${each.type}` }]).map((each) => ({ assert: [each] })),
  ...[undefined, SCHEMA].map((value) => ({ assert: [{ type: "contains-json", value }] })),
  {
    assert: [
      { type: "finish-reason", value: "stop" },
      { type: "contains", value: "never", weight: 0 },
    ],
  },
  {
    options: { transform: "JSON.parse(output)" },
    assert: [{ type: "is-json", value: SCHEMA }, js("output.b[0] === 2")],
  },
  {
    threshold: 0.5,
    assert: [{ type: "icontains", value: "paris", weight: 2 }, js("JSON.parse(output).a"), js("0.25")],
  },
  {
    assert: [
      { type: "assert-set", threshold: 0.5, assert: [{ type: "is-json" }, { type: "not-regex", value: "[a-z]" }] },
    ],
  },
  { assert: [{ $ref: "#/assertionTemplates/lyon" }] },
  { description: "Asserts nothing" },
];

test("every kind of assertion, on every answer", () =>
  expectSameVerdicts((model) => ({
    "promptfooconfig.yaml": {
      prompts: ["Say {{ answer }}"],
      providers: [model("script")],
      assertionTemplates: { lyon: { type: "contains", value: "Lyon" } },
      defaultTest: { vars: { city: "Paris", answer: ANSWERS } },
      tests: TESTS,
    },
    "city.txt": "Lyon\n",
    "schema.json": JSON.stringify(SCHEMA),
    "checks.cjs":
      "const most = 6;\nmodule.exports = { isShort: (output, { vars }) => output.length < most && !!vars.city };",
    "check.mjs": "export default function (output) {\n  return output.length % 2;\n}\n",
  })));

test("prompts by providers, from files, with CSV tests and scenarios", () =>
  expectSameVerdicts((model) => ({
    "promptfooconfig.yaml": {
      prompts: ["file://prompts.txt", "file://chat.json", "file://history.json"],
      providers: [model("echo-record"), { ...model("echo-record", { temperature: 0.5 }), label: "warm" }],
      defaultTest: {
        vars: { tone: "file://tone.txt", turns: [{ q: "Hi" }] },
        assert: [{ type: "not-contains", value: "secret" }],
      },
      tests: ["file://tests.csv", "file://more.yaml"],
      scenarios: [
        {
          config: [{ vars: { word: "one" } }, { vars: { word: "two" }, assert: [{ type: "contains", value: "2" }] }],
          tests: [{ vars: { question: "Say {{word}}" }, assert: [{ type: "contains", value: "{{ word }}" }] }],
        },
      ],
    },
    "prompts.txt":
      "{{question}}\n---\nBe {{ tone | upper }}. {% if word %}{{ word }}{% endif %}{{ missing }}\n{{ question }}\n",
    "chat.json": '[{"role": "system", "content": "Be {{ tone }}."}, {"role": "user", "content": "{{ question }}"}]',
    "history.json": `[{% for turn in turns %}{"role": "user", "content": {{ turn.q | dump }}}, {"role": "assistant", "content": "Yes?"},{% endfor %}
      {"role": "user", "content": {{ question | dump }}}]`,
    "tone.txt": "brief\n",
    "more.yaml":
      '- vars: { question: "a secret" }\n- vars: { question: [x, y] }\n  assert: [{ type: equals, value: x }]\n',
    "tests.csv": `question,__expected,__expected2,__description,__metadata:topic
Paris,Paris,,plain,geo
"He said ""no"",
twice","contains-all: no, twice",not-icontains:YES,quoted,
007,fn:output.length === 3,starts-with:00,,
note: yes,note: yes,,,
abc,levenshtein(1):abd,regex:^a,,
abc,levenshtein:abd,,,
`,
  })));

test("llm-rubric, with a judge that replays the mark in the answer", () =>
  expectSameVerdicts((model) => ({
    "promptfooconfig.yaml": {
      prompts: ["{{ answer }}"],
      providers: [model("echo")],
      defaultTest: { options: { provider: model("judge-tpr100-tnr100") } },
      tests: ["pass", "fail"].flatMap((verdict) =>
        [[], [{ type: "contains", value: "never" }]].map((more) => ({
          vars: { answer: `So [[say:${verdict}]]`, topic: "tea" },
          assert: [{ type: "llm-rubric", value: "Is about {{ topic }}, with no {{ '{{' }}" }, ...more],
        })),
      ),
    },
  })));

test.each([
  [
    "a path",
    {
      method: "POST",
      body: { q: "{{prompt}}", user: { n: 1, name: "{{ name }}" } },
      transformResponse: "json.data[0]?.echo",
    },
  ],
  ["the whole reply", { method: "POST", body: { q: "{{prompt}}", tags: "{{ tags | dump }}" } }],
  ["a query", { method: "GET", queryParams: { q: "Ask & {{prompt}}" }, transformResponse: "text" }],
])("the HTTP provider, with %s", async (_, config) => {
  const requests = [];
  const server = createServer(async (request, response) => {
    const query = Object.fromEntries(new URL(request.url, "http://localhost").searchParams);
    const body = JSON.parse((await text(request)) || "null");
    requests.push([request.method, query, request.headers.authorization, body]);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ data: [{ echo: body?.user ? { said: body.q } : (body ?? query).q }] }, null, 1));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());

  const url = `http://127.0.0.1:${server.address().port}/ask`;
  const headers = { "Content-Type": "application/json", Authorization: "Bearer {{ env.TOKEN }}" };
  const asserts = [
    { type: "contains", value: '"echo":"' },
    { type: "contains", value: "Ann" },
    js("output.said !== undefined"),
    js("!output.data"),
    { type: "is-json" },
  ];
  const files = {
    "promptfooconfig.yaml": {
      prompts: ["Greet {{ name }}", "Just wave"],
      providers: [{ id: "https", config: { url, headers, ...config } }],
      tests: asserts.map((each) => ({ vars: { name: ['Ann "A"\n& co', "Bo"], tags: [1, 2] }, assert: [each] })),
    },
  };
  await expectSameVerdicts(() => files, { env: { TOKEN: "for-this-test" }, requests });
});
