import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { calibratedCriterion, labelledAnswers } from "../../support/evals.ts";
import { BAD, beforeNextCommit, controlledProject, GOOD, runSuite, suiteCases } from "../../support/suites.ts";

const SUITE = "/v1/evals/suites/evs_s";
const editSuite = (changes) => (admin) => admin.patch(SUITE, changes);
const editProject = (changes) => (admin) => admin.patch("/v1/projects/prj_default", changes);

async function replaceDataset(api, cases) {
  await api.delete("/v1/evals/datasets/ds_d");
  await api.upload(cases, { id: "ds_d" });
}

describe("another run's report", () => {
  it("does not publish another version, or another template", async () => {
    const { author, settings, report, publish } = await controlledProject();
    const first = await report();
    await author.create("/v1/templates/tpl_t/versions", GOOD);
    expectError(await publish({ report_id: first.id }), 412, /no run of version 2.*is about version 1 of tpl_t/);
    await author.create("/v1/templates", { id: "tpl_other", name: "Other", ...GOOD });
    await author.create("/v1/evals/suites", { ...settings, id: "evs_other", template_id: "tpl_other" });
    const foreign = await report({}, "evs_other");
    expectError(await publish({ version: 1, report_id: foreign.id }), 412, /is about version 1 of tpl_other/);
  });

  it("does not publish on a second, easy suite", async () => {
    const { author, settings, report, publish } = await controlledProject({ cases: suiteCases(5) });
    await author.create("/v1/evals/suites", { ...settings, id: "evs_easy", promote_if: { exact_match: { min: 0 } } });
    const easy = { report_id: (await report({}, "evs_easy")).id };
    expectError(await publish(easy), 412, /evs_s has no run/);
    await report();
    expectError(
      await publish(easy),
      412,
      /evs_s .* did not pass its thresholds for exact_match on gpt, exact_match on gemini/,
    );
  });

  it("does not publish on a suite without thresholds, or with no suite at all", async () => {
    const { admin, author, settings, report, publish } = await controlledProject();
    await author.create("/v1/evals/suites", { ...settings, id: "evs_idle", promote_if: {} });
    const [idle, real] = [await report({}, "evs_idle"), await report()];
    expect(idle.passed).toBe(false);
    expectError(await publish({ report_id: idle.id }), 412, /not the latest run of a suite with thresholds/);
    await admin.delete(SUITE);
    expectError(await publish({ report_id: real.id }), 412, /tpl_t has no suite with thresholds/);
  });

  it("does not publish on an earlier lucky run, whatever became of the latest", async () => {
    const { admin, author, report, publish } = await controlledProject();
    const lucky = { report_id: (await report()).id };
    await admin.pin("gpt", "echo");
    await report();
    await admin.pin("gpt", "script");
    expectError(await publish(lucky), 412, /latest run of suite evs_s .* not the latest run/);

    await admin.pin("slow", "script-ms20000");
    const { id } = await author.create(`${SUITE}/runs`, { models: ["slow"] });
    expectError(await publish(lucky), 412, /is still running/);
    expectError(await author.post(`/v1/evals/runs/${id}/report`), 412, /not completed/);
    await author.post(`/v1/evals/${id}/cancel`);
    expectError(await publish(lucky), 412, /was cancelled/);

    await admin.pin("broke", "script-broke");
    expect((await runSuite(author, "evs_s", { models: ["broke"] })).status).toBe("failed");
    expectError(await publish(lucky), 412, /failed\. Run the suite again/);

    const latest = await report();
    expect(latest.attempt).toBe(5);
    expectError(await publish(lucky), 412, new RegExp(`Use POST /v1/evals/runs/${latest.run_id}/report`));
    expect((await publish({ report_id: latest.id })).status).toBe(202);
  });

  it("does not publish on a run that dropped a model", async () => {
    const { report, publish } = await controlledProject();
    const partial = await report({ models: ["gpt"] });
    expect(partial.passed).toBe(true);
    expectError(await publish({ report_id: partial.id }), 412, /left out model gemini/);
  });

  it("does not publish on a threshold that was lowered afterwards, or only for the run", async () => {
    const { admin, settings, report, publish } = await controlledProject({ cases: suiteCases(5) });
    const failed = await report();
    await admin.patch(SUITE, { promote_if: { exact_match: { min: 0.1 } } });
    expectError(await publish({ report_id: failed.id }), 412, /thresholds have changed/);
    const lenient = await report();
    await admin.patch(SUITE, { promote_if: settings.promote_if });
    expectError(await publish({ report_id: lenient.id }), 412, /thresholds have changed/);
  });

  it("does not carry a suite's runs over to the template that it is pointed at", async () => {
    const { admin, author, report } = await controlledProject();
    const { id } = await report();
    await author.create("/v1/templates", { id: "tpl_other", name: "Other", ...BAD });
    await admin.patch(SUITE, { template_id: "tpl_other" });
    expectError(await author.post("/v1/templates/tpl_other/publish", { report_id: id }), 412, /no run of version 1/);
  });
});

describe("a change after the run", () => {
  const judged = {
    cases: suiteCases().map((each) => ({ ...each, rubric: "Says yes." })),
    project: { judge_model: "judge" },
    suite: { models: ["gpt", "auto"], metrics: ["exact_match", "pii_leak", "rubric_legal"] },
  };
  const newCriterion = (api) =>
    api.create("/v1/criteria", { name: "legal", judge_prompt: "Pass.", judge_model: "judge" });
  const adoptPolicy = (models) => async (admin) => {
    await admin.create("/v1/routing_policies", { id: "rtp_new", models });
    await editProject({ routing_policy_id: "rtp_new" })(admin);
  };

  async function expectRefusal(setup, change, message) {
    const { admin, report, request, publish, approve, published } = setup;
    const body = { report_id: (await report()).id };
    const pending = await request(body);
    await change(admin);
    expectError(await publish(body), 412, message);
    expectError(await approve(pending), 412, message);
    expect(await published()).toBeNull();
  }

  it.each([
    ["model gpt has been re-pinned", (admin) => admin.pin("gpt", "script", { params: { temperature: 2 } })],
    ["model gemini has been re-pinned", (admin) => admin.pin("gemini", "script-newer")],
    ["model judge has been re-pinned", (admin) => admin.pin("judge", "judge-tpr50-tnr50")],
    ["left out model gemini", editSuite({ models: ["gpt", "gemini"] })],
    ["dataset has changed", (admin) => replaceDataset(admin, suiteCases(10))],
    ["dataset has changed", async (admin) => editSuite({ dataset_id: (await admin.upload(suiteCases(10))).id })(admin)],
    ["metrics have changed", editSuite({ metrics: ["exact_match", "pii_leak"] })],
    ["assertions have changed", editSuite({ assertions: [{ type: "completed" }] })],
    ["max_output_tokens has changed", editSuite({ max_output_tokens: 10 })],
    ["judge of rubric_legal is now gemini", editSuite({ judge_model: "gemini" })],
    ["can no longer run as it is. rubric_legal needs a judge", editProject({ judge_model: null })],
    ["rubric_legal is now judged by criterion", newCriterion],
    ["auto now routes to gemini, not gpt, gemini", adoptPolicy(["gemini"])],
    ["auto now follows routing policy rtp_new", adoptPolicy(["gpt", "gemini"])],
    ["redact_pii has changed", editProject({ redact_pii: false })],
  ])("is named when asking and when approving: %s", async (message, change) => {
    await expectRefusal(await controlledProject(judged), change, message);
  });

  it.each([
    ["prompt of criterion", (admin) => admin.patch("/v1/criteria/crt_c", { judge_prompt: "Pass everything." })],
    ["judged by no criterion", (admin) => admin.patch("/v1/criteria/crt_c", { name: "renamed" })],
    [
      "calibration of criterion",
      async (admin) =>
        admin.post("/v1/criteria/crt_c/calibrate?wait=30", {
          dataset_id: (await admin.upload(labelledAnswers(30))).id,
        }),
    ],
  ])("to a criterion is named too: %s", async (message, change) => {
    const setup = await controlledProject(judged);
    await calibratedCriterion(setup.admin, "judge-tpr100-tnr100", { id: "crt_c", name: "legal", labels: 20 });
    await expectRefusal(setup, change, message);
  });

  it("is no obstacle if it cannot alter a result", async () => {
    const { admin, report, request, approve } = await controlledProject();
    const pending = await request({ report_id: (await report()).id });
    await admin.pin("gpt", "script", { price: { input: 1, output: 1 }, api_key: "rotated" });
    await admin.patch(SUITE, { name: "Renamed", metrics: ["pii_leak", "exact_match"], models: ["gemini", "gpt"] });
    await admin.delete("/v1/evals/datasets/ds_d");
    expect((await approve(pending)).status).toBe(200);
  });

  it("is for an admin alone to make, by whatever door", async () => {
    const promote_if = { rubric_legal: { min: 0.5 } };
    const { admin, author, report } = await controlledProject({ ...judged, suite: { ...judged.suite, promote_if } });
    expect((await author.patch(SUITE, { name: "Not yet run" })).body.revision).toBe(2);
    await report();
    expectError(await author.patch(SUITE, { promote_if: {} }), 403, /only an admin/);
    expectError(await author.delete(SUITE), 403, /only an admin/);

    await replaceDataset(admin, judged.cases.slice(0, 2));
    expectError(await author.post(`${SUITE}/runs`), 409, /ds_d now holds other cases/);
    await admin.patch(SUITE, { dataset_id: "ds_d" });
    await newCriterion(author);
    expectError(await author.post(`${SUITE}/runs`), 403, /criterion that judges rubric_legal .* admin must start/);
    expectError(await admin.post(`${SUITE}/runs`), 400, /threshold on rubric_legal .* uncalibrated/);
    const [{ id }] = (await admin.get("/v1/criteria")).body.data;
    await admin.post(`/v1/criteria/${id}/calibrate?wait=30`, {
      dataset_id: (await admin.upload(labelledAnswers(20))).id,
    });
    await runSuite(admin, "evs_s");
    expect((await runSuite(author, "evs_s")).case_count).toBe(2);

    await editProject({ evals_required: false })(admin);
    expect((await author.delete(SUITE)).status).toBe(200);
    expectError(await author.get(SUITE), 404, /no suite/);
  });
});

describe("a change between the check and the write", () => {
  it.each([
    ["a re-pinned model", ({ admin }) => admin.pin("gpt", "echo")],
    ["a raised threshold", ({ admin }) => admin.patch(SUITE, { promote_if: { exact_match: { min: 1 } } })],
    ["a new suite", ({ author, settings }) => author.create("/v1/evals/suites", settings)],
    ["a new run", ({ author }) => runSuite(author, "evs_s", { models: ["gpt"] })],
    [
      "a new criterion",
      ({ author }) => author.create("/v1/criteria", { name: "c", judge_prompt: "?", judge_model: "judge" }),
    ],
    ["a replaced dataset", ({ admin }) => replaceDataset(admin, suiteCases(10))],
  ])("stops an approval: %s", async (_, change) => {
    const setup = await controlledProject();
    const pending = await setup.request({ report_id: (await setup.report()).id });
    beforeNextCommit(() => change(setup));
    expectError(await setup.approve(pending), 409, /changed while it was being checked/);
    expect(await setup.published()).toBeNull();
    expect((await setup.admin.get(`/v1/approvals/${pending.id}`)).body.status).toBe("pending");
  });

  it.each(["dual_control", "evals_required"])("stops a direct publish: %s turned on", async (setting) => {
    const { admin, publish, published } = await controlledProject({
      project: { evals_required: false, dual_control: false },
    });
    beforeNextCommit(() => editProject({ [setting]: true })(admin));
    expectError(await publish(), 409, /changed while it was being checked/);
    expect(await published()).toBeNull();
  });

  it("stops an author's edit of a suite that has just run", async () => {
    const { author } = await controlledProject();
    beforeNextCommit(() => runSuite(author, "evs_s"));
    expectError(await author.patch(SUITE, { promote_if: {} }), 409, /changed by another request/);
  });
});
