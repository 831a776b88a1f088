import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { range, scripted } from "../../support/evals.ts";
import { controlledProject, reportOf, runSuite, suiteCases } from "../../support/suites.ts";

const answering = (id, reply, finish?) => ({ id, input: { good: scripted(reply, finish) }, expected: "yes" });

describe("a report", () => {
  it("states the decision and what it rests on, and is made once", async () => {
    const { admin, author } = await controlledProject({ cases: suiteCases(7), suite: { models: ["gpt", "auto"] } });
    const run = await runSuite(author, "evs_s");
    const [report, again] = await Promise.all([reportOf(admin, run), reportOf(admin, run)]);
    expect(again).toEqual(report);
    expect(report).toMatchObject({
      ...{ object: "assay.eval.report", run_id: run.id, passed: false, actor: "author", attempt: 1, region: "global" },
      ...{ template_id: "tpl_t", template_version: 1, routing_policy_id: "rtp_p" },
      model_pins: [{ name: "gpt", upstream_model: "script" }, { name: "gemini" }],
    });
    const missed = { metric: "exact_match", min: 0.8, max: null, actual: 0.7, calibrated: false, pass: false };
    const met = { metric: "pii_leak", min: null, max: 0, actual: 0, pass: true };
    expect(report.checks).toMatchObject(
      ["gpt", "auto"].flatMap((model) => [missed, met].map((it) => ({ model, ...it }))),
    );
    expect((await author.get(`/v1/evals/reports/${report.id}`)).body).toEqual(report);
    const { content_reason, ...summary } = report;
    expect((await author.get(`/v1/evals/reports?run_id=${run.id}`)).body.data).toEqual([summary]);
    expect((await author.get("/v1/evals/reports?run_id=evr_other")).body.data).toEqual([]);
    const rows = (await admin.get("/v1/audit?limit=1000")).body.data;
    expect(rows.find(({ type }) => type === "run.finished").data.claim_digest).toBe(report.claim_digest);
    expect(rows.filter(({ type }) => type === "report.created")).toMatchObject([
      { data: { report_digest: report.digest } },
    ]);
  });

  it("samples failures by a fixed rule, missed thresholds first", async () => {
    const cases = [
      ...range(5).map((n) => answering(`wrong_${n}`, "no")),
      answering("cut", "yes", "length"),
      answering("leak", "Ask clerk@example.com"),
    ];
    const { report } = await controlledProject({
      cases,
      suite: { models: ["gpt"], promote_if: { pii_leak: { max: 0 } } },
    });
    expect(
      (await report()).sample_failures.map(({ source_id, metric, outcome }) => [source_id, metric, outcome]),
    ).toEqual([
      ["cut", "pii_leak", "truncated"],
      ["leak", "pii_leak", "failed"],
      ...range(3).map((n) => [`wrong_${n}`, "exact_match", "failed"]),
    ]);
  });

  it("quotes text only while the key, the workspace and the run all allow it", async () => {
    const long = `confidential ${"😀".repeat(2000)} conclusion`;
    const { admin, report } = await controlledProject({ cases: [answering("long", long)], logging: true });
    const { id, digest, sample_failures } = await report();
    expect(sample_failures[0]).toMatchObject({ expected: "yes", prompt: expect.stringMatching(/^Answer\./) });
    expect(sample_failures[0].answer).toMatch(
      /^confidential (😀)+\n\[… 2,526 characters left out …\]\n(😀)+ conclusion$/u,
    );
    expect(JSON.stringify(await env.DB.prepare("select * from reports where id = ?").bind(id).first())).not.toContain(
      "confidential",
    );

    async function expectWithheld(api, reason, query = "") {
      const { body, text } = await api.get(`/v1/evals/reports/${id}${query}`);
      expect(body).toMatchObject({ digest, content_reason: reason, sample_failures: [{ source_id: "long" }, {}] });
      expect(text).not.toContain("confidential");
    }
    const ci = await admin.as("ci", ["evals:read"]);
    await expectWithheld(ci, "not_requested");
    expectError(await ci.get(`/v1/evals/reports/${id}?with_content=true`), 403, /content:read/);
    await expectWithheld(admin, "not_requested", "?with_content=false");
    await admin.patch("/v1/workspace", { request_logging: false });
    await expectWithheld(admin, "logging_disabled");
    await admin.patch("/v1/workspace", { request_logging: true });
    await admin.delete("/v1/evals/datasets/ds_d");
    await expectWithheld(admin, "erased");
  });

  it("is refused once it has been edited in the database", async () => {
    const { author, report } = await controlledProject({ cases: suiteCases(1) });
    const { id } = await report();
    await env.DB.prepare("update reports set report = json_set(report, '$.passed', json('true')) where id = ?")
      .bind(id)
      .run();
    expectError(await author.get(`/v1/evals/reports/${id}`), 500, /does not match its seal/);
  });
});
