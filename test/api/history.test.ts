// Looking back: runs by name, the diff of two, and a run as CSV.
import Papa from "papaparse";
import { expect, it } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { newCriterion, range, runEval } from "../support/evals.ts";

const body = { name: "nightly", baseline_model: { stored: "app" }, metrics: ["exact_match", "pii_leak"] };
const row = (n, app) => ({ input: `Question ${n}?`, expected: "yes", outputs: { app } });

it("finds the same cases in another file, and lists those that flipped", async () => {
  const api = await newWorkspace();
  const earlier = await runEval(
    api,
    { ...body, revision: "a" },
    range(30).map((n) => row(n, n === 0 ? "no" : "yes")),
  );
  const answers = { 5: "no", 6: "sam@example.org", 7: { error: "Down" } };
  const rows = [99, ...range(29).reverse()].map((n) => row(n, answers[n] ?? "yes"));
  const later = await runEval(api, { ...body, revision: "b", gate: { scores: { exact_match: { min: 0.95 } } } }, rows);
  await runEval(api, { ...body, name: "other" }, rows);
  expect((await api.get("/v1/evals?name=nightly")).body.data.map(({ id }) => id)).toEqual([later.id, earlier.id]);

  const { body: diff } = await api.get(`/v1/evals/${later.id}/diff?against=${earlier.id}`);
  expect(diff).toMatchObject({ common_samples: 29, regressed: 3, improved: 1 });
  expect(diff.changes.map(({ field }) => field)).toEqual(["revision", "dataset_digest", "gate"]);
  expect(diff.per_model).toMatchObject([
    {
      model: "app",
      scores: {
        exact_match: { wins: 1, losses: 2, ties: 25, unscored: 1, difference: -1 / 28 },
        pii_leak: { losses: 1 },
      },
    },
  ]);
  expect(diff.flipped.map(({ source_id, score, change }) => [source_id, score, change])).toEqual([
    ["case_24", "exact_match", "regressed"],
    ["case_24", "pii_leak", "regressed"],
    ["case_25", "exact_match", "regressed"],
    ["case_30", "exact_match", "improved"],
  ]);
  expect(diff.flipped.map(({ against_index }) => against_index)).toEqual([6, 6, 5, 0]);
  expectError(await api.get(`/v1/evals/${later.id}/diff?against=evr_none`), 404, /no run/);
});

it("holds a renamed arm against the one in its place, and names what changed in it", async () => {
  const api = await newWorkspace();
  await Promise.all([api.pin("big", "writer-p90"), api.pin("small", "writer-p50")]);
  const { id: criterion_id } = await newCriterion(api, "judge-tpr100-tnr100");
  const sample_filters = { dataset_id: (await api.upload(range(40).map((n) => ({ input: `Question ${n}?` })))).id };
  const [earlier, later] = await Promise.all(
    ["big", "small"].map((baseline_model) => runEval(api, { baseline_model, criterion_id, sample_filters })),
  );
  const { body: diff } = await api.get(`/v1/evals/${later.id}/diff?against=${earlier.id}&limit=2`);
  const [before, after] = [earlier, later].map(({ results }) => results.per_model[0].observed_pass_rate);
  expect(diff.per_model).toMatchObject([
    {
      model: "small",
      against: "big",
      scores: { correct: { before, after, difference: expect.closeTo(after - before) } },
    },
  ]);
  expect(diff.changes).toContainEqual({
    field: "models.small",
    before: null,
    after: expect.objectContaining({ upstream_model: "writer-p50" }),
  });
  expect(diff.flipped).toMatchObject([{ change: "regressed" }, { change: "regressed" }]);
});

it("exports a row for each answer, in which text stays text", async () => {
  const api = await newWorkspace({ logging: true });
  const texts = ["=1+1", " @SUM(A1)", "-2", 'Two\nlines, "quoted" é'];
  const rows = texts.map((text, n) => ({ ...row(n, text), id: `+${n}`, metadata: { topic: "=t" } }));
  const run = await runEval(api, { ...body, slice_by: ["topic"], repeats: 2 }, rows);
  const csv = async (as, query = "") =>
    Papa.parse((await as.get(`/v1/evals/${run.id}/samples?format=csv${query}`)).text, {
      header: true,
      skipEmptyLines: true,
    }).data;

  const table = await csv(api, "&with_content=true");
  expect(table[0]).toMatchObject({
    id: "'+0",
    repeat: "1",
    topic: "'=t",
    model: "app",
    status: "ok",
    exact_match: "false",
    prompt: "Question 0?",
    expected: "yes",
  });
  expect(table.filter(({ repeat }) => repeat === "2").map(({ answer }) => answer)).toEqual([
    "'=1+1",
    "' @SUM(A1)",
    "'-2",
    texts[3],
  ]);
  const reader = await api.as("reader", ["evals:read"]);
  expect(JSON.stringify(await csv(reader))).not.toContain("Question");
  expectError(await reader.get(`/v1/evals/${run.id}/samples?format=csv&with_content=true`), 403, /content:read/);
});
