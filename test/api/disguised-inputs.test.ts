// Inputs that look like more evidence, or a stricter check, than they are. Each stands beside its sound twin.
import { describe, expect, it } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { calibratedCriterion, newCriterion, range, runEval, samplesOf, unique } from "../support/evals.ts";
import { events, pinScript } from "../support/gateway.ts";

const api = await newWorkspace({ logging: true });
await api.pin("echo", "echo");
const STORED = { baseline_model: "__stored__" };
const saysYes = [{ type: "contains", value: "yes" }];
const start = async (body, rows) =>
  api.post("/v1/evals?wait=30", { ...STORED, sample_filters: { dataset_id: (await api.upload(rows)).id }, ...body });
const passed = (run) => run.results.per_model[0].scores.assertions.passed;

describe("an assertion's value", () => {
  const rows = ["it is tuna", "no comment"].map((output, n) => ({ input: `Q${n}`, expected: ["cod", "tuna"], output }));

  it.each([
    ["not_contains", "{{ expected | downcase }}", /not valid/],
    ["not_contains", "{{ expected }", /not valid/],
    ["not_contains", "{expected}", /never filled/],
    ["not_contains", "code {{ expected }}", /is a list/],
    ["json_schema", { not: { const: "{{ expected }}" } }, /not a template/],
  ])("of %s is refused as %j", async (type, value, message) => {
    expectError(await start({ assertions: [{ type, value }] }, rows), 400, "invalid_request", message);
  });

  it.each([
    ["not_contains", "{{ expected }}", 1],
    ["contains", "{{ expected }}", 1],
    ["contains_all", "{{ expected }}", 0],
    ["not_contains", "{{", 2],
    ["not_contains", "{% raw %}{expected}{% endraw %}", 2],
  ])("of %s is honoured as %j", async (type, value, count) => {
    expect(passed(await runEval(api, { ...STORED, assertions: [{ type, value }] }, rows))).toBe(count);
  });
});

it.each([
  ["a row number", (n) => ({ "Sr No": n, question: `Is ${n % 10} odd` }), 10],
  ["a labeller's name", (n) => ({ who: `Labeller ${Math.floor(n / 10)}`, question: `Is ${n % 10} odd` }), 10],
  ["its question", (n) => ({ "Sr No": n, question: `Is ${n} odd` }), 200],
  ["the fields of a record", (n) => ({ job: "staff nurse", age: n, income: 2 * n, region: n % 3 }), 200],
])("rows that differ in %s are worth what they show", async (_, input, size) => {
  const rows = range(200).map((n) => ({ input: input(n), output: n % 10 ? "yes" : "no" }));
  const run = await runEval(api, { ...STORED, assertions: saysYes }, rows);
  expect(run.results.per_model[0].scores.assertions.effective_samples).toBeCloseTo(size, 0);
});

it("refuses a template that uses a case's language and not its question", async () => {
  const rows = range(30).map((n) => ({ input: { question: `Why is ${n} so?`, lang: n % 2 ? "de" : "fr" } }));
  const asking = async (prompt) => {
    const template_id = (await api.create("/v1/templates", { name: unique(), prompt })).id;
    return start({ baseline_model: "echo", template_id, assertions: saysYes }, rows);
  };
  expectError(await asking("In {{ lang }}: $question"), 400, "invalid_request", /only 2 prompts.*\{\{ question \}\}/);
  expect((await asking("In {{ lang }}: {{ question }}")).body.status).toBe("DONE");
});

it("refuses single braces around metadata, and an answer before a last system message", async () => {
  const body = { baseline_model: { model: "echo", system: "Reply in {lang}" }, assertions: saysYes };
  expectError(await start(body, [{ input: "Hi", metadata: { lang: "de" } }]), 400, "invalid_request", /\{\{ lang \}\}/);
  const input = ["user", "assistant", "system"].map((role) => ({ role, content: "Hi" }));
  expectError(
    await start({ ...body, baseline_model: "echo" }, [{ input }]),
    400,
    "invalid_request",
    /assistant's answer/,
  );
});

it.each([
  [{ assertions: saysYes }, { gate: { min_assertion_pass_rate: 1 } }],
  [{ expected: "yes" }, { metrics: ["exact_match"], gate: { scores: { exact_match: { min: 1 } } } }],
])("a threshold needs enough cases with %j", async (field, body) => {
  const rows = (covered) => range(60).map((n) => ({ input: `Q${n}`, output: "yes", ...(n < covered && field) }));
  expectError(await start(body, rows(2)), 400, "invalid_request", /covers only 2 of the 60/);
  expect((await start(body, rows(20))).body.gate_result.decision).toBe("pass");
});

const twoArms = range(100).map((n) => ({
  input: `Q${n}`,
  expected: "yes",
  outputs: { good: n < 90 ? "yes" : "no", bad: n < 30 ? "yes" : "no" },
}));

it("a ceiling on exact_match does not make fewer matches better", async () => {
  const gate = { noninferiority_margin: 0.05, scores: { exact_match: { max: 0.99 } } };
  const body = { baseline_model: { stored: "good" }, candidate_models: [{ stored: "bad" }], metrics: ["exact_match"] };
  expect((await runEval(api, { ...body, gate }, twoArms)).gate_result.decision).toBe("fail");
});

it("a retry is the same cases in any order, and not another output", async () => {
  const body = { assertions: saysYes, gate: { min_assertion_pass_rate: 0.8 } };
  const of = (stored) => runEval(api, { ...body, revision: "r1", baseline_model: { stored } }, twoArms);
  expect((await of("bad")).gate_result.decision).toBe("fail");
  expect(await of("good")).toMatchObject({ attempt: 1, gate_result: { decision: "pass" } });

  const rows = range(5).map((n) => ({ input: `Order ${n}`, output: "no" }));
  await runEval(api, { ...STORED, ...body }, rows);
  expect((await runEval(api, { ...STORED, ...body }, rows.toReversed())).attempt).toBe(2);
});

it("a margin leaves out supplied scores that a model's answers cannot have", async () => {
  const rows = range(100).map((n) => ({ input: `yes ${n}`, output: { answer: "yes", scores: { tests: true } } }));
  const { id: criterion_id } = await calibratedCriterion(api);
  const body = { ...STORED, candidate_models: ["echo"], criterion_id, gate: { noninferiority_margin: 0.1 } };
  const { checks } = (await runEval(api, body, rows)).gate_result;
  expect(checks.map(({ basis }) => basis)).toEqual(["calibration"]);
});

describe("a model's reply", () => {
  const chunk = (delta, finish_reason?) => ({ choices: [{ delta, finish_reason }] });
  const long = (line) => events(...range(400).map((n) => chunk({ content: line(n) })), chunk({}, "stop"));
  const answer = async (script, body = {}) => {
    await pinScript(api, "m", script);
    const run = await runEval(api, { baseline_model: "m", assertions: [{ type: "no_tool_call" }], ...body }, [
      { input: "Hi" },
    ]);
    return (await samplesOf(api, run))[0].arms[0];
  };

  it("is stopped when it loops, unless the user set a limit", async () => {
    const looping = long(() => "The answer is correct because it is correct. ");
    expect((await answer(looping)).error).toBe("runaway_reply");
    expect((await answer(looping, { max_output_tokens: 9000 })).error).toBeNull();
    const table = long((n) => `{"id": ${n}, "status": "shipped", "total": ${(n * 7919) % 1000}},\n`);
    expect((await answer(table)).error).toBeNull();
  });

  it("that runs on gives no verdict, and the judge is asked again", async () => {
    const { id: criterion_id } = await newCriterion(api, "judge-tpr90-tnr90", {});
    const { judge_model } = (await api.get(`/v1/criteria/${criterion_id}`)).body;
    const server = await pinScript(
      api,
      judge_model,
      long(() => unique() + unique()),
    );
    const run = await runEval(api, { ...STORED, criterion_id }, [{ input: "Hi", output: "yes" }]);
    expect((await samplesOf(api, run))[0].arms[0].error).toBe("unreadable_verdict");
    expect((await server.last()).body.response_format).toMatchObject({ type: "json_schema" });
  });

  it("has called a tool if it holds the older function_call", async () => {
    const reply = events(chunk({ content: "Done", function_call: { name: "refund", arguments: "{}" } }, "stop"));
    expect((await answer(reply)).assertions).toEqual([false]);
  });
});
