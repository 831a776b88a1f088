import { describe, expect, it } from "vitest";
import { verifyOffline } from "../../support/bundles.ts";
import { calibratedCriterion, labelledAnswers, range } from "../../support/evals.ts";
import { BAD, controlledProject, GOOD } from "../../support/suites.ts";

const told = ({ warnings }, wanted) =>
  warnings
    .filter(({ code }) => code === wanted)
    .map(({ message }) => message)
    .join("\n");

describe("the same messages as a new version", () => {
  it("start from attempt 1, and the report and the approval count the other runs", async () => {
    const { admin, author, report, request, approve } = await controlledProject();
    await report();
    const second = await report();
    expect(told(second, "repeated_messages")).toBe("");
    expect(told(await request({ report_id: second.id }), "repeated_attempt")).toMatch(/evs_s is attempt 2 at this/);
    await author.create("/v1/templates/tpl_t/versions", BAD);
    expect(told(await report(), "repeated_messages")).toBe("");
    await author.create("/v1/templates/tpl_t/versions", GOOD);
    const again = await report();
    expect(again.attempt).toBe(1);
    expect(told(again, "repeated_messages")).toMatch(/evs_s has 2 other runs of these very messages/);
    const { body: approval } = await approve(await request({ report_id: again.id }));
    expect(told(approval, "repeated_messages")).toMatch(/2 other runs/);
    const { proved } = await verifyOffline(admin, (await admin.get(`/v1/approvals/${approval.id}/evidence`)).body);
    expect(proved.at(-1)).toMatch(/The request warned: Suite evs_s has 2 other runs/);
  });
});

describe("a judge calibrated by someone with a stake", () => {
  async function judgedProject() {
    const setup = await controlledProject({ logging: true });
    await calibratedCriterion(setup.admin, "judge-tpr100-tnr100", { id: "crt_c", name: "legal", labels: 20 });
    await setup.admin.patch("/v1/evals/suites/evs_s", { metrics: ["exact_match", "pii_leak", "rubric_legal"] });
    const calibrate = (as, body?) => as.post("/v1/criteria/crt_c/calibrate?wait=30", body);
    const recalibrate = async (as) => calibrate(as, { dataset_id: (await setup.admin.upload(labelledAnswers(22))).id });
    return { ...setup, calibrate, recalibrate };
  }

  it("is named if that is the author, and not if it is a bystander", async () => {
    const { author, report, request, recalibrate } = await judgedProject();
    const independent = await report();
    expect(told(independent, "self_calibrated")).toBe("");
    expect((await request({ report_id: independent.id })).warnings).toEqual([]);
    await recalibrate(author);
    const own = await report();
    const message = /^author, who wrote this version, calibrated the judge of rubric_legal \(crt_c\)/;
    expect(told(own, "self_calibrated")).toMatch(message);
    expect(told(await request({ report_id: own.id }), "self_calibrated")).toMatch(message);
  });

  it("is named if the author labelled and another calibrated", async () => {
    const { admin, author, report, calibrate } = await judgedProject();
    const rows = range(2).map((n) => ({
      request_id: `log_${n}`,
      messages: [{ role: "user", content: `Question ${n}?` }],
      response: labelledAnswers(2)[n].output,
    }));
    await admin.create("/v1/logs/import", { rows });
    const label = (as, request_id) =>
      as.create("/v1/criteria/crt_c/labels", { labels: [{ request_id, verdict: "pass" }] });
    await label(admin, "log_0");
    await calibrate(admin);
    await label(author, "log_1");
    expect(told(await report(), "self_calibrated")).toBe("");
    await calibrate(admin);
    expect(told(await report(), "self_calibrated")).toMatch(/^author, who wrote this version, labelled answers for/);
  });

  it("is named if that is the requester, even when the report is of another suite", async () => {
    const { admin, author, settings, report, request, recalibrate } = await judgedProject();
    const requester = await admin.as("requester", ["evals:write"]);
    await recalibrate(requester);
    await report();
    await author.create("/v1/evals/suites", { ...settings, id: "evs_plain" });
    const approval = await request({ report_id: (await report({}, "evs_plain")).id }, requester);
    expect(told(approval, "self_calibrated")).toMatch(/^requester, who asked to publish this version, calibrated/);
  });
});
