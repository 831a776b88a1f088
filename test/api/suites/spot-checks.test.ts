import { env } from "cloudflare:workers";
import { expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { verifyOffline } from "../../support/bundles.ts";
import { labelledAnswers, range } from "../../support/evals.ts";
import { draw, labelAll, said } from "../../support/spot-checks.ts";
import { controlledProject, reportOf, runSuite } from "../../support/suites.ts";

/** The model echoes its prompt, and the judge passes every answer. The first `right` of 40 are right. */
async function judgedSuite(right, project = {}) {
  const cases = range(40).map((n) => ({ input: { good: `${n}: ${said(n < right, true)}` }, rubric: "Is it right?" }));
  const suite = {
    metrics: ["rubric_right"],
    models: ["gpt"],
    judge_model: "judge",
    promote_if: { rubric_right: { min: 0.7 } },
  };
  const found = await controlledProject({ cases, suite, project, logging: true });
  const { admin } = found;
  await admin.pin("gpt", "echo");
  await admin.create("/v1/criteria", {
    id: "crt_r",
    name: "right",
    judge_prompt: "Is it right?",
    judge_model: "judge",
  });
  const calibrate = (body) => admin.post("/v1/criteria/crt_r/calibrate?wait=30", body);
  const blockers = async () => (await admin.get("/v1/templates/tpl_t/readiness")).body.blockers;
  return { ...found, calibrate, blockers };
}

it("a spot check that fails takes back a pass, its report and a pending request", async () => {
  const { admin, author, calibrate, blockers, request, approve, publish } = await judgedSuite(15);
  await calibrate({ dataset_id: (await admin.upload(labelledAnswers(60))).id });
  const [run, twin] = [await runSuite(author, "evs_s"), await runSuite(author, "evs_s")];
  const report = await reportOf(author, twin);
  const approval = await request({ report_id: report.id });
  expect([run.passed, report.passed]).toEqual([true, true]);

  const ofEarlier = await draw(admin, run, { size: 40 });
  expect(await blockers()).toEqual([expect.stringContaining("that of another try has not passed")]);
  await labelAll(admin, ofEarlier);
  const check = await draw(admin, twin, { size: 40 });
  expect((await author.get(`/v1/evals/runs/${twin.id}`)).body.passed).toBe(false);
  expectError(await author.post(`/v1/evals/runs/${twin.id}/report`), 412, /awaits labels/);
  expectError(await approve(approval), 412, /awaits the labels.*made before spot check/);

  await labelAll(admin, check);
  expect(await reportOf(author, twin)).toMatchObject({
    passed: false,
    spot_check_ids: [check.id],
    checks: [{ actual: 15 / 40, decision: "fail", spot_checked: true }],
  });
  expectError(await approve(approval), 412, /did not pass/);
  expect(await runSuite(author, "evs_s")).toMatchObject({
    passed: false,
    warnings: expect.arrayContaining([expect.objectContaining({ code: "spot_check_required" })]),
  });
  await admin.patch("/v1/projects/prj_default", { evals_required: false });
  expectError(await publish({ report_id: report.id }), 412, /made before spot check/);
});

it("a failed spot check follows the suite's models until they change, and bars publishing at any age", async () => {
  const { admin, author, calibrate, blockers } = await judgedSuite(15);
  await calibrate({ dataset_id: (await admin.upload(labelledAnswers(60))).id });
  const change = async (body) => expect((await admin.patch("/v1/evals/suites/evs_s", body)).status).toBe(200);
  const passes = async (body?) => (await runSuite(author, "evs_s", body)).passed;
  await admin.pin("gemini", "echo-two");
  await change({ models: ["gpt", "gemini"] });
  await labelAll(admin, await draw(admin, await runSuite(author, "evs_s"), { size: 40 }));
  expect([await passes({ models: ["gemini", "gpt"] }), await passes({ revision: "abc" })]).toEqual([false, false]);
  await change({ models: ["gpt"], max_output_tokens: 999 });
  expect(await passes()).toBe(false);

  await env.DB.prepare("update unmet_subjects set changed_at = '2020' where workspace_id = ?").bind(admin.id).run();
  expect(await passes({ revision: "later" })).toBe(true);
  expect(await blockers()).toEqual([expect.stringContaining("that of another try has not passed")]);

  await admin.pin("gpt", "echo-three");
  expect([await passes(), await blockers()]).toEqual([true, []]);
});

it("under spot_check_required an uncalibrated suite starts, and is published on its labels", async () => {
  const { admin, author, calibrate, blockers, request, approve } = await judgedSuite(38);
  expectError(await author.post("/v1/evals/suites/evs_s/runs"), 400, /judge_not_trusted/);
  await admin.patch("/v1/projects/prj_default", { spot_check_required: true });
  const run = await runSuite(author, "evs_s");
  expect(run.passed).toBe(false);
  const [check] = (await author.get(`/v1/evals/${run.id}/spot_checks`)).body.data;
  await labelAll(await admin.as("labeller", ["label"]), check, () => "pass");
  await calibrate({ spot_check_id: check.id });
  expect(await blockers()).toEqual([]);
  expect((await request({ report_id: (await reportOf(author, run)).id })).warnings).toEqual([]);

  await labelAll(author, await draw(author, run, { size: 40 }));
  const approval = await request({ report_id: (await reportOf(author, run)).id });
  expect(approval.warnings).toMatchObject([
    { code: "self_calibrated", message: expect.stringMatching(/^author, .*spot check/) },
  ]);
  expect((await approve(approval)).body.status).toBe("approved");
  const { failures, proved } = await verifyOffline(
    admin,
    (await admin.get(`/v1/approvals/${approval.id}/evidence`)).text,
  );
  expect([failures, proved.join(" ")]).toEqual([[], expect.stringMatching(/was: underpowered.*is: pass.*it passed/)]);
});

it("a run from before spot_check_required needs one too", async () => {
  const { admin, author, calibrate, blockers } = await judgedSuite(40);
  await calibrate({ dataset_id: (await admin.upload(labelledAnswers(60))).id });
  const run = await runSuite(author, "evs_s");
  await admin.patch("/v1/projects/prj_default", { spot_check_required: true });
  expect(await blockers()).toEqual([expect.stringContaining("the project has spot_check_required")]);
  await labelAll(admin, await draw(admin, run));
  expect(await blockers()).toEqual([]);
});
