import { createExecutionContext, createScheduledController, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import worker from "../../src/index.ts";
import { expectError, newWorkspace } from "../support/api.ts";
import { newCriterion, providerSaw, questions, runEval, samplesOf, settled, unique } from "../support/evals.ts";
import { storedText } from "../support/storage.ts";

const assertions = [{ type: "completed" }];
const ANSWER = "The answer is 42";

/** Runs the cron as if the run's sweep were due. */
async function sweep(run) {
  await env.DB.prepare("update runs set sweep_at = '2000' where id = ? and sweep_at is not null").bind(run.id).run();
  await worker.scheduled(createScheduledController(), env, createExecutionContext());
}

const dumpTables = async (query) => {
  const tables = await query(
    "select name from sqlite_master where type = 'table' and name not glob '_cf*' and name not glob '__*[_]do_name'",
  );
  return JSON.stringify(await Promise.all(tables.map(({ name }) => query(`select * from "${name}"`))));
};
const databaseText = () => dumpTables(async (sql) => (await env.DB.prepare(sql).all()).results);
const objectText = (stub) =>
  runInDurableObject(
    stub,
    async (_, { storage }) =>
      (await dumpTables((sql) => storage.sql.exec(sql).toArray())) + JSON.stringify([...storage.kv.list()]),
  );

describe("without request logging", () => {
  it("warns, and deletes the answers when the run ends", async () => {
    const api = await newWorkspace();
    await api.pin("model", "writer-p80");
    const run = await runEval(
      api,
      { baseline_model: "model", criterion_id: (await newCriterion(api)).id },
      questions(5),
    );
    expect(run).toMatchObject({ status: "DONE", content: "not_kept", warnings: [{ code: "content_not_kept" }] });
    expect(await storedText(api.id)).not.toContain(ANSWER);
    const listed = () => api.get(`/v1/evals/${run.id}/samples?with_content=true`);
    expect((await listed()).body.content_reason).toBe("logging_disabled");
    await api.patch("/v1/workspace", { request_logging: true });
    await sweep(run);
    expect((await listed()).body).toMatchObject({ content_reason: "not_stored", data: { length: 5 } });
    expect((await settled(api, run.id)).results).toEqual(run.results);
  });

  it("holds a failed run's content only until it can no longer be resumed", async () => {
    const api = await newWorkspace();
    await api.pin("model", "writer-p80");
    const run = await runEval(
      api,
      { baseline_model: "model", criterion_id: (await newCriterion(api, "judge-broke")).id },
      questions(5),
    );
    const { sweep_at } = await env.DB.prepare("select sweep_at from runs where id = ?").bind(run.id).first();
    expect((Date.parse(sweep_at) - Date.now()) / 86_400_000).toBeCloseTo(7);
    expect(await storedText(api.id)).toContain(ANSWER);
    await sweep(run);
    expect(await storedText(api.id)).not.toContain(ANSWER);
    expectError(await api.post(`/v1/evals/${run.id}/resume`), 409, /deleted/);
  });
});

describe("erasure", () => {
  it("reaches a log's copies in runs, calibrations and critiques, and spares the other samples", async () => {
    const api = await newWorkspace({ logging: true });
    await api.pin("model", "echo");
    const criterion = await newCriterion(api);
    const rows = ["gone", "kept"].map((word) => ({
      request_id: `req_${word}`,
      messages: [{ role: "user", content: `${word}-prompt` }],
      response: `${word}-answer`,
    }));
    await api.create("/v1/logs/import", { rows });
    for (const critique of ["gone-first-critique", "gone-second-critique"]) {
      await api.create(`/v1/criteria/${criterion.id}/labels`, {
        labels: [{ request_id: "req_gone", verdict: "fail", critique }],
      });
    }
    await api.post(`/v1/criteria/${criterion.id}/calibrate?wait=30`);
    const run = await runEval(api, { baseline_model: "model", criterion_id: criterion.id });
    await runEval(api, { baseline_model: "model", criterion_id: (await newCriterion(api, "judge-broke")).id });

    expect((await api.delete("/v1/logs/req_gone")).status).toBe(200);
    expect(await storedText(api.id)).not.toContain("gone-");
    expect((await samplesOf(api, run, "&with_content=true")).map(({ arms }) => arms[0].answer)).toEqual([
      undefined,
      "kept-prompt",
    ]);
    expect(await settled(api, run.id)).toMatchObject({ content: "partly_erased", results: run.results });
  });

  it("reaches a dataset's copies, once no run is using it", async () => {
    const api = await newWorkspace({ logging: true });
    await Promise.all([api.pin("model", "echo"), api.pin("slow", "echo-ms5000")]);
    const dataset = await api.upload(questions(3, " secret"));
    const body = { assertions, sample_filters: { dataset_id: dataset.id } };
    const done = await runEval(api, { ...body, baseline_model: "model" });
    const running = await api.create("/v1/evals", { ...body, baseline_model: "slow" });
    expectError(await api.delete(`/v1/evals/datasets/${dataset.id}`), 409, new RegExp(running.id));
    expectError(await api.delete(`/v1/evals/${running.id}/content`), 409, /Cancel it/);
    await api.post(`/v1/evals/${running.id}/cancel`);
    expect((await api.delete(`/v1/evals/datasets/${dataset.id}`)).status).toBe(200);
    expect(await storedText(api.id)).not.toContain("secret");
    expect((await api.get(`/v1/evals/${done.id}/samples?with_content=true`)).body).toMatchObject({
      content_reason: "erased",
      data: { length: 3 },
    });
  });

  it("erases one run's content, and leaves its gate and its dataset", async () => {
    const api = await newWorkspace({ logging: true });
    await api.pin("model", "writer-p80");
    const run = await runEval(api, { baseline_model: "model", assertions }, questions(3));
    expectError(
      await (await api.as("ci", ["evals:read"])).get(`/v1/evals/${run.id}/samples?with_content=true`),
      403,
      /content:read/,
    );
    expect((await api.delete(`/v1/evals/${run.id}/content`)).status).toBe(200);
    expect(await storedText(api.id)).not.toContain(ANSWER);
    expect(await storedText(api.id)).toContain("Question 1");
    expect((await api.get(`/v1/evals/${run.id}/gate?min_assertion_pass_rate=1`)).status).toBe(200);
  });
});

describe("an eu project", () => {
  it("keeps its text in its own bucket and nowhere else, and calls only its region's models", async () => {
    const api = await newWorkspace({ logging: true });
    const text = unique();
    const project_id = (await api.create("/v1/projects", { name: "EU", region: "eu" })).id;
    await Promise.all([
      api.pin("model", "echo", { region: "eu" }),
      api.pin("judge", "judge", { region: "eu" }),
      api.pin("abroad", "echo"),
    ]);
    const criterion = await api.create("/v1/criteria", {
      project_id,
      name: "c",
      judge_prompt: "Right?",
      judge_model: "judge",
    });
    const dataset = await api.upload([{ input: `Ask ${text}`, expected: text, rubric: text }], { project_id });
    await api.create("/v1/logs/import", {
      project_id,
      rows: [{ request_id: "r", messages: [{ role: "user", content: text }], response: text }],
    });
    await api.create(`/v1/criteria/${criterion.id}/labels`, {
      labels: [{ request_id: "r", verdict: "pass", critique: text }],
    });
    const body = {
      project_id,
      baseline_model: "model",
      criterion_id: criterion.id,
      sample_filters: { dataset_id: dataset.id },
    };
    const run = await runEval(api, body);

    expect(await storedText(api.id, [env.CONTENT_EU])).toContain(text);
    const coordinator = await objectText(env.COORDINATOR.getByName(`${api.id}/${run.id}`));
    expect(coordinator).toContain("served_by");
    const elsewhere = [
      await storedText(api.id, [env.CONTENT_GLOBAL, env.CONTENT_US]),
      await databaseText(),
      coordinator,
      (await api.get("/v1/audit")).text,
    ];
    expect(elsewhere.join()).not.toContain(text);
    expectError(await api.post("/v1/evals", { ...body, baseline_model: "abroad" }), 400, /residency_violation/);
    await api.pin("judge", "judge");
    expectError(await api.post("/v1/evals", body), 400, /residency_violation/);
  });
});

it("redacts what goes to the model and the judge, and meters eval calls apart, logging none", async () => {
  const api = await newWorkspace({ logging: true });
  const [model, judge] = [`echo-record-${unique()}`, `judge-record-${unique()}`];
  await api.patch("/v1/projects/prj_default", { pii_terms: ["Bluebird"] });
  await api.pin("model", model, { price: { input: 10, output: 20 } });
  const input = "Tell someone@example.com about Bluebird";
  const run = await runEval(api, { baseline_model: "model", criterion_id: (await newCriterion(api, judge)).id }, [
    { input },
  ]);
  const received = JSON.stringify([await providerSaw(model), await providerSaw(judge)]);
  expect(received).not.toMatch(/someone@|Bluebird/);
  expect(received.match(/\[EMAIL_1\]/g)).toHaveLength(3);
  expect((await samplesOf(api, run, "&with_content=true"))[0].arms[0].answer).toBe(input);
  expect((await api.get("/v1/logs")).body.data).toEqual([]);
  expect((await api.get("/v1/usage")).body).toMatchObject({
    production: { calls: 0 },
    eval: { calls: 2, output_tokens: 100 },
    by_run: [{ eval_run_id: run.id, calls: 2 }],
  });
});
