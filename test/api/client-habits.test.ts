import { describe, expect, it } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { newCriterion, questions, runEval } from "../support/evals.ts";

// What generated clients, forms and other languages' HTTP libraries send for "nothing".

const api = await newWorkspace({ logging: true });
await api.pin("echo", "echo", { region: null, params: null, timeout_seconds: null });
const { id: dataset_id } = await api.upload(questions(2), { id: "", name: "", tag: "", columns: "" });
const plain = { baseline_model: "echo", sample_filters: { dataset_id }, assertions: [{ type: "completed" }] };
const nulls = (names) => Object.fromEntries(names.split(" ").map((name) => [name, null]));

describe("null", () => {
  it("stands for an optional field left out, at any depth", async () => {
    const run = await runEval(api, {
      ...nulls("name project_id eval_kind candidate_models criterion_id rubric judge_model template_id sample_count"),
      ...nulls("seed gate max_output_tokens concurrency max_cost_usd dry_run"),
      baseline_model: { model: "echo", ...nulls("label system template_id") },
      sample_filters: { dataset_id, ...nulls("tag model") },
      assertions: [{ type: "completed", value: null }],
    });
    expect(run).toMatchObject({ status: "DONE", project_id: "prj_default", baseline_model: "echo", concurrency: 16 });
    const project = await api.create("/v1/projects", { name: "A", ...nulls("id region redact_pii dual_control") });
    expect(project).toMatchObject({ region: "global", redact_pii: true, dual_control: true });
    await api.create("/v1/templates", { name: "A", prompt: "Hi", ...nulls("id project_id messages") });
  });

  it("still clears a field that can be null", async () => {
    const { id } = await newCriterion(api, "judge", { population: "support" });
    const { body } = await api.patch(`/v1/criteria/${id}`, nulls("name judge_prompt population"));
    expect(body).toMatchObject({ name: "correct", population: null });
  });

  it.each([
    [{ baseline_model: null }, /baseline_model is required/],
    [{ asertions: null }, /Unknown field asertions/],
    [{ candidate_models: [null] }, /candidate_models\[0\] is null/],
    [{ gate: { min_pass_rate: Number.NaN, min_assertion_pass_rate: 1 } }, /gate.min_pass_rate is null/],
    [{ baseline_model: 7 }, /Must be a model's name/],
  ])("never hides a mistake (%#)", async (change, message) => {
    expectError(await api.post("/v1/evals", { ...plain, ...change }), 400, message);
  });
});

it.each(["", " \n", "null"])("takes the body %j for none", async (body) => {
  const { id } = await newCriterion(api, "judge");
  expect((await api.patch(`/v1/criteria/${id}`, body)).status).toBe(200);
});

it("takes an empty cursor for the first page, and a flag in any case", async () => {
  const run = await runEval(api, plain);
  const samples = async (query) => (await api.get(`/v1/evals/${run.id}/samples?${query}`)).body;
  expect((await samples("cursor=&with_content=True")).data[0]).toMatchObject({ index: 0, prompt: [{ role: "user" }] });
  expect((await samples("with_content=False")).content_reason).toBe("not_requested");
  expect((await api.get("/v1/evals?cursor=")).body.data[0].id).toBe(run.id);
});

it("refuses an empty project in a form, because that decides the region", async () => {
  const form = new FormData();
  form.set("project_id", "");
  form.set("file", new File(['{"input":"a"}'], "a.jsonl"));
  expectError(await api.post("/v1/evals/datasets", form), 400, /project_id/);
});

it("lets a PATCH repeat an id, but not change it", async () => {
  const { id, project_id } = await newCriterion(api, "judge");
  expect((await api.patch(`/v1/criteria/${id}`, { id, project_id, name: "B" })).body.name).toBe("B");
  expect((await api.patch(`/v1/projects/${project_id}`, { id: project_id, name: "B" })).body.name).toBe("B");
  expectError(await api.patch(`/v1/criteria/${id}`, { project_id: "prj_b" }), 400, /project_id never changes/);
  expectError(await api.patch(`/v1/projects/${project_id}`, { id: "prj_b" }), 400, /id never changes/);
});

it("waits for a resumed run", async () => {
  await api.pin("spent", "writer-broke");
  const { id } = await runEval(api, { ...plain, baseline_model: "spent" });
  expect((await api.post(`/v1/evals/${id}/resume?wait=30`)).body.status).toBe("ERROR");
});
