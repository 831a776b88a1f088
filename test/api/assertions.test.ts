import { expect, it } from "vitest";
import { newWorkspace } from "../support/api.ts";
import { providerStats, runEval, samplesOf, unique } from "../support/evals.ts";

it("runs scripts and rendered lists on each case, and keeps an error's cause as content", async () => {
  const api = await newWorkspace({ logging: true });
  const row = (id, answer, ...assertions) => ({
    ...{ id, input: { city: id }, metadata: { max: 20 }, expected: 7, assertions },
    outputs: { app: { answer, latency_ms: 40 } },
  });
  const rows = [
    row("Oslo", "OSLO, 7", { type: "contains_all", value: ["{{ city }}", "{{ expected }}"], ignore_case: true }),
    row("Rome", "private words", { type: "javascript", value: "throw new Error(output)", not: true }),
    row("Bern", "{{ city }}", { type: "javascript", value: "output === '{{ city }}' && expected === 7" }),
    row("Riga", "slow", { type: "max_latency_ms", value: 39 }),
    row("Graz", "endless", { type: "javascript", value: "for (;;);" }),
  ];
  const assertions = [{ type: "javascript", value: "output.length < vars.max && vars.city.length === 4" }];
  const run = await runEval(api, { baseline_model: { stored: "app" }, assertions }, rows);
  expect(run.assertions).toEqual(assertions);

  const seen = async (query) =>
    Object.fromEntries((await samplesOf(api, run, query)).map(({ source_id, arms }) => [source_id, arms[0]]));
  expect(await seen("&with_content=true")).toMatchObject({
    Oslo: { assertions: [true, true], metric_reasons: {} },
    Rome: {
      assertions: [true, false],
      metric_reasons: { assertions: "assertions[1] (javascript): Error: private words" },
    },
    Bern: { assertions: [true, true] },
    Riga: { assertions: [true, false] },
    Graz: { assertions: [true, false], metric_reasons: { assertions: expect.stringMatching(/million steps/) } },
  });
  expect(JSON.stringify([run, await seen("")])).not.toContain("private words");
});

it("refuses a syntax error, the run's or a case's, before any model is called", async () => {
  const api = await newWorkspace();
  const upstream = `echo-${unique()}`;
  await api.pin("model", upstream);
  const [sound, broken] = ["output === ''", "output ==="].map((value) => [{ type: "javascript", value }]);
  for (const [assertions, own, message] of [
    [broken, sound, /^assertions\[0\] \(javascript\) is invalid \(SyntaxError/],
    [sound, broken, /^In case last, assertions\[0\] \(javascript\) is invalid \(SyntaxError/],
  ]) {
    const { id } = await api.upload([{ input: "a" }, { id: "last", input: "b", assertions: own }]);
    for (const dry_run of [true, false]) {
      const request = { baseline_model: "model", sample_filters: { dataset_id: id }, assertions, dry_run };
      const { status, body } = await api.post("/v1/evals", request);
      expect([status, body.error?.message]).toEqual([400, expect.stringMatching(message)]);
    }
  }
  expect(await providerStats(upstream)).toBeUndefined();
});
