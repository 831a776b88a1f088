import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { sweepOverrides } from "../../../src/publishing/overrides.ts";
import { expectError, providerUrl } from "../../support/api.ts";
import { providerStats, range, unique } from "../../support/evals.ts";
import { failing, upstream } from "../../support/gateway.ts";
import { CALLS, GOOD, PROJECT, pinOf, servedTemplate } from "../../support/suites.ts";

const SUITE = "/v1/evals/suites/evs_s";
const price = (input) => ({ price: { input, output: 0 } });
const direct = { dual_control: false };
const refusing = async () => ({ base_url: (await upstream(failing(400))).base_url });
const auditTypes = async (api) => (await api.get("/v1/audit?limit=1000")).body.data.map(({ type }) => type);

describe("a call with template_id", () => {
  it("is served only by what the version passed with, on every API", async () => {
    const { author, serving, ask } = await servedTemplate({ suite: { models: ["gpt"] } });
    expect(await serving()).toEqual({ status: "tested", models: ["gpt"], auto_route: [], overrides: [] });
    for (const path of Object.keys(CALLS)) {
      expect((await ask("gpt", path)).status).toBe(200);
      for (const model of ["gemini", "auto"]) {
        const { status, body } = await ask(model, path);
        expect([status, body.error.message]).toEqual([412, expect.stringMatching(`with ${model}, .* Use gpt, or run`)]);
      }
    }
    const own = await author.post("/v1/chat/completions", {
      model: "gemini",
      messages: [{ role: "user", content: "Hi" }],
    });
    expect(own.status).toBe(200);
  });

  it("falls back only to a model that passed, and not to one that auto never reached", async () => {
    const spare = `script-${unique()}`;
    const { admin, serving, ask, report, publish } = await servedTemplate({
      project: direct,
      suite: { models: ["auto"] },
      prepare: (api) => api.pin("gemini", spare),
    });
    expect(await serving()).toMatchObject({ models: ["auto"], auto_route: ["gpt"] });
    await admin.patch(SUITE, { models: ["auto", "gemini"] });
    await admin.put("/v1/models/gpt?override=Outage", pinOf("any", await refusing()));
    expectError(await ask("auto"), 400, /gpt/);
    expect(await providerStats(spare)).toBeUndefined();

    // While gpt refuses every call, auto passes on gemini's answers, which say nothing of gpt.
    await publish({ report_id: (await report()).id });
    expect(await serving()).toEqual({
      status: "tested",
      models: ["gemini", "auto"],
      auto_route: ["gemini"],
      overrides: [],
    });
  });

  it("gains no model from a second, easy suite, and takes them from suites that differ only in their models", async () => {
    const { author, settings, serving, report, publish } = await servedTemplate({
      project: direct,
      suite: { models: ["gpt"] },
    });
    const easy = { ...settings, id: "evs_easy", models: ["gpt", "judge"], promote_if: { exact_match: { min: 0 } } };
    await author.create("/v1/evals/suites", easy);
    await publish({ report_id: (await report({}, "evs_easy")).id });
    expect((await serving()).models).toEqual(["gpt"]);

    await author.create("/v1/evals/suites", { ...easy, id: "evs_easy2", models: ["gemini"] });
    await author.create("/v1/evals/suites", { ...settings, id: "evs_split", models: ["gemini"] });
    await report({}, "evs_easy2");
    await publish({ report_id: (await report({}, "evs_split")).id });
    expect((await serving()).models).toEqual(["gpt", "gemini"]);
  });

  it("loses a model only when the suites drop it, and the reviewer is warned", async () => {
    const { admin, author, settings, report, publish, request } = await servedTemplate();
    await author.create("/v1/evals/suites", {
      ...settings,
      id: "evs_more",
      models: ["gpt"],
      metrics: ["exact_match"],
      promote_if: { exact_match: { min: 0.5 } },
    });
    const body = { report_id: (await report({}, "evs_more")).id };
    expectError(await publish(body), 412, /gemini has not passed suite evs_more/);
    await admin.patch(SUITE, { models: ["gpt"] });
    expect((await request(body)).warnings).toEqual([
      { code: "drops_model", message: expect.stringMatching(/name gemini/) },
    ]);
  });

  it("keeps serving, flagged, a version from before the rules, until the next publish", async () => {
    const { admin, serving, ask, report, publish } = await servedTemplate({
      project: { ...direct, evals_required: false },
      suite: { models: ["gpt"] },
    });
    expect(await serving()).toBeNull();
    await admin.patch(PROJECT, { evals_required: true });
    expect(await serving()).toMatchObject({ status: "untested", models: null });
    expect((await ask("gemini")).status).toBe(200);
    await publish({ report_id: (await report()).id });
    expect((await ask("gemini")).status).toBe(412);
  });

  it("loses no model unnoticed at the first publish under the rules", async () => {
    const { admin, author, settings, report, publish, request } = await servedTemplate({
      project: { evals_required: false },
      suite: { models: ["auto"] },
    });
    await admin.patch(PROJECT, { evals_required: true });
    const more = { ...settings, id: "evs_more", models: ["gpt", "judge"], promote_if: { pii_leak: { max: 0 } } };
    await author.create("/v1/evals/suites", more);
    const body = { report_id: (await report({}, "evs_more")).id };
    expectError(await publish(body), 412, /judge has not passed suite evs_s/);
    await admin.patch("/v1/evals/suites/evs_more", { models: ["gpt"] });
    expect((await request(body)).warnings).toEqual([
      { code: "drops_model", message: expect.stringMatching(/Any model serves .* must name gpt or auto/) },
      { code: "drops_model", message: expect.stringMatching(/auto will no longer try gemini/) },
    ]);
  });

  it("is not served by a pin that was swapped while evals_required was off", async () => {
    const { admin, serving, ask } = await servedTemplate();
    await admin.patch(PROJECT, { evals_required: false });
    await admin.pin("gpt", "script-swapped");
    await admin.patch(PROJECT, { evals_required: true });
    expectError(await ask("gpt"), 412, /Use gemini, or/);
    expect((await serving()).models).toEqual(["gemini"]);
    await admin.pin("gpt", "script");
    expect((await ask("gpt")).status).toBe(200);
  });
});

describe("a change to what serves a published template", () => {
  it("is refused, while keys, timeouts, prices and other models change freely", async () => {
    const { admin } = await servedTemplate({ suite: { models: ["gpt", "auto"] } });
    for (const pin of [
      pinOf("script-new"),
      pinOf("script", { params: { temperature: 1 } }),
      pinOf("script", { api: "responses" }),
    ])
      expectError(await admin.put("/v1/models/gpt", pin), 412, /serves tpl_t.*stage=true.*override=REASON/);
    expectError(await admin.delete("/v1/models/gpt"), 412, /serves tpl_t/);
    await admin.create("/v1/routing_policies", { id: "rtp_new", models: ["gpt"] });
    for (const routing_policy_id of ["rtp_new", null])
      expectError(await admin.patch(PROJECT, { routing_policy_id }), 412, /serves tpl_t/);

    expect((await admin.patch(PROJECT, { name: "Same policy", routing_policy_id: "rtp_p" })).status).toBe(200);
    await Promise.all([
      admin.pin("gpt", "script", { api_key: "rotated", timeout_seconds: 9, ...price(5) }),
      admin.pin("gemini", "script-not-serving", price(1)),
      admin.pin("judge", "echo"),
    ]);
  });

  it("is refused for a price that reorders the policy, which is promoted as a pin is", async () => {
    const { admin, serving, stage, promote, report } = await servedTemplate({
      project: direct,
      suite: { models: ["auto"] },
      async prepare(api) {
        await Promise.all([api.pin("gpt", "script", price(1)), api.pin("gemini", "script-other", price(2))]);
        await api.create("/v1/routing_policies", { id: "rtp_cheap", models: ["gpt", "gemini"], strategy: "cheapest" });
        await api.patch(PROJECT, { routing_policy_id: "rtp_cheap" });
      },
    });
    await admin.pin("gpt", "script", price(1.5));
    expectError(await admin.put("/v1/models/gpt", pinOf("script", price(3))), 412, /serves tpl_t/);
    await stage("gpt", "script", price(3));
    expect((await promote("gpt", await report({ staged: true }))).status).toBe(200);
    expect((await serving()).auto_route).toEqual(["gemini", "gpt"]);
  });

  it("goes through with an override, which shows until a later run passes", async () => {
    const { admin, author, serving, ask, report } = await servedTemplate();
    expectError(await admin.put("/v1/models/gpt?override=%20", pinOf("echo")), 400, /override.*reason/);
    expectError(await author.put("/v1/models/gpt?override=Mine", pinOf("echo")), 403, /scope admin/);
    await admin.put("/v1/models/gpt?override=Provider%20is%20down", pinOf("echo"));
    expect((await ask("gpt")).status).toBe(200);
    const flagged = {
      status: "overridden",
      overrides: [{ kind: "model", subject: "gpt", reason: "Provider is down" }],
    };
    expect((await report()).passed).toBe(false);
    expect(await serving()).toMatchObject(flagged);
    expect((await admin.get("/v1/templates")).body.data[0].serving).toMatchObject(flagged);
    expectError(await admin.put("/v1/models/gpt", pinOf("script-third")), 412, /serves tpl_t/);

    await admin.put("/v1/models/gpt?override=Another", pinOf("script-third"));
    await report();
    await sweepOverrides(env);
    expect((await admin.get("/v1/templates")).body.data[0].serving).toMatchObject({ status: "tested", overrides: [] });
    const { data } = (await admin.get("/v1/audit?limit=1000")).body;
    expect(data.find(({ type }) => type === "template.overridden").data).toMatchObject({
      reason: "Provider is down",
      template_ids: ["tpl_t"],
    });
    expect(await auditTypes(admin)).toContain("template.override_cleared");
  });

  it("lets an overridden policy's untested fallback serve only while the flag shows", async () => {
    const { admin, serving, report } = await servedTemplate({ suite: { models: ["auto"] } });
    await admin.create("/v1/routing_policies", { id: "rtp_new", models: ["gemini", "judge"] });
    expect((await admin.post("/v1/routing_policies/rtp_new/promote?override=Outage")).status).toBe(200);
    expect(await serving()).toMatchObject({ status: "overridden", auto_route: ["gemini", "judge"] });
    await report();
    expect(await serving()).toMatchObject({ status: "tested", auto_route: ["gemini"] });
  });

  it("gains no fallback that nobody approved when an override ends, and loses none that had passed", async () => {
    const { admin, author, settings, serving, report } = await servedTemplate({
      project: direct,
      suite: { models: ["auto"] },
    });
    await admin.pin("spare", "script-spare");
    await admin.create("/v1/routing_policies", { id: "rtp_new", models: ["gemini", "spare", "gpt"] });
    const report_id = (await report({ routing_policy_id: "rtp_new" })).id;
    await admin.post("/v1/routing_policies/rtp_new/promote", { report_id });
    await admin.put("/v1/models/gemini?override=Outage", pinOf("script-third"));
    await author.create("/v1/evals/suites", { ...settings, id: "evs_spare", models: ["spare"] });
    await Promise.all([report(), report({}, "evs_spare")]);
    expect(await serving()).toMatchObject({ status: "tested", auto_route: ["gemini", "gpt"] });
  });

  it("does not let a deleted model come back as another", async () => {
    const { admin, serving, ask } = await servedTemplate({ project: { routing_policy_id: null } });
    expect((await admin.delete("/v1/models/gpt?override=Leaked")).status).toBe(200);
    await admin.pin("gpt", "echo");
    expectError(await ask("gpt"), 412, /Use gemini/);
    expect((await serving()).status).toBe("overridden");
  });
});

describe("a staged pin", () => {
  it("serves nothing until it has passed and a second actor approves", async () => {
    const next = `script-${unique()}`;
    const { admin, author, reviewer, stage, promote, report, approve, ask, publish } = await servedTemplate();
    const before = (await author.get("/v1/templates/tpl_t/readiness?version=1")).body;
    await author.create("/v1/templates/tpl_t/versions", GOOD);
    expect(await stage("gpt", next)).toMatchObject({
      upstream_model: "script",
      staged: { pin: { upstream_model: next } },
    });
    await ask("gpt");
    expect(await providerStats(next)).toBeUndefined();
    expectError(
      await promote("gpt"),
      412,
      /evs_s has not run version 1 of tpl_t on this change.*report_id is required/,
    );
    expectError(await promote("gpt", await report({ template_version: 1 })), 412, /has not run version 1/);

    const { suites } = (await author.get("/v1/templates/tpl_t/readiness?version=1")).body;
    const tested = await report({ staged: true });
    expect(tested).toMatchObject({ passed: true, staged: ["gpt"], template_version: 1, attempt: 1 });
    expect((await author.get("/v1/templates/tpl_t/readiness?version=1")).body).toEqual({ ...before, suites });
    expectError(await publish({ version: 1, report_id: tested.id }), 412, /is of a staged run/);
    expect((await author.get("/v1/models/gpt/readiness")).body).toMatchObject({
      ready: true,
      dual_control: true,
      suites: [{ run_id: tested.run_id }],
    });

    const { status, body: approval } = await promote("gpt", tested);
    expect([status, approval.kind]).toEqual([202, "model"]);
    expect(approval.promotion).toMatchObject({
      from: { upstream_model: "script" },
      to: { upstream_model: next },
      affected: [{ template_id: "tpl_t" }],
    });
    expect((await reviewer.get("/v1/approvals?kind=model")).body.data).toEqual([approval]);
    expect((await reviewer.get("/v1/approvals?template_id=tpl_t&status=pending")).body.data).toEqual([]);
    expectError(await approve(approval, admin), 403, /made this request/);

    const later = await report({ staged: true });
    expect((await approve(approval)).body.checked_run_ids).toEqual([later.run_id, tested.run_id]);
    expect((await admin.get("/v1/models/gpt")).body).toMatchObject({ upstream_model: next, staged: null });
    const { calls } = await providerStats(next);
    expect((await ask("gpt")).status).toBe(200);
    expect((await providerStats(next)).calls).toBe(calls + 1);
    expect(await auditTypes(admin)).toEqual(expect.arrayContaining(["model.staged", "model.promoted"]));
  });

  it("is not promoted on a failed run, on another pin's run, or while another template has not passed", async () => {
    const { admin, author, settings, stage, promote, report, serving } = await servedTemplate({ project: direct });
    await author.create("/v1/templates", { id: "tpl_2", name: "Second", ...GOOD });
    await author.create("/v1/evals/suites", { ...settings, id: "evs_2", template_id: "tpl_2", models: ["gpt"] });
    await author.post("/v1/templates/tpl_2/publish", { report_id: (await report({}, "evs_2")).id });

    await stage("gpt", "script-good");
    const good = await report({ staged: true });
    expectError(await promote("gpt", good), 412, /evs_2 has not run version 1 of tpl_2/);
    await report({ staged: true }, "evs_2");
    await stage("gpt", "echo");
    expectError(await promote("gpt", good), 412, /evs_s has not run/);
    expectError(
      await promote("gpt", await report({ staged: true })),
      412,
      /did not pass its thresholds for exact_match on gpt/,
    );

    await Promise.all([stage("gpt", "script-good"), stage("gemini", "script-also")]);
    const [both] = [await report({ staged: true }), await report({ staged: true }, "evs_2")];
    await stage("gpt", "script-good", price(1));
    const headers = { "if-match": (await admin.get("/v1/models/gpt")).headers.get("etag"), "idempotency-key": "once" };
    for (const _ of range(2))
      expect((await admin.post("/v1/models/gpt/promote", { report_id: both.id }, headers)).body.staged).toBeNull();
    expect((await promote("gemini", both)).body.staged).toBeNull();
    expect(await serving()).toMatchObject({ status: "tested", models: ["gpt", "gemini"] });
    expectError(
      await admin.post(`${SUITE}/runs`, { staged: true }),
      400,
      /No model of suite evs_s has a staged change/,
    );
  });

  it("is not promoted on a run from before it served by an override, when it may have failed", async () => {
    const { admin, stage, promote, report } = await servedTemplate({ project: direct });
    await stage("gpt", "script-new");
    const tested = await report({ staged: true });
    await admin.put("/v1/models/gpt?override=Outage", pinOf("script-new"));
    await admin.put("/v1/models/gpt?override=Worse", pinOf("script"));
    expectError(await promote("gpt", tested), 412, /evs_s has not run version 1 of tpl_t on this change/);
    expect((await promote("gpt", await report({ staged: true }))).status).toBe(200);
  });

  it("is not promoted on the answers of auto's fallback", async () => {
    const { admin, stage, promote, report } = await servedTemplate({ suite: { models: ["auto"] } });
    await stage("gpt", "any", await refusing());
    await admin.patch(SUITE, {
      routing_policy_id: (await admin.create("/v1/routing_policies", { models: ["gemini"] })).id,
    });
    expectError(await promote("gpt", await report({ staged: true })), 412, /Set its routing_policy_id to null/);
    await admin.patch(SUITE, { routing_policy_id: null });
    const tested = await report({ staged: true });
    expect(tested.passed).toBe(true);
    expectError(await promote("gpt", tested), 412, /gpt has not passed suite evs_s/);
  });

  it("is refused before any check if it affects too many suites", async () => {
    const { author, settings, stage, promote } = await servedTemplate({ project: { judge_model: "judge" } });
    const metrics = ["exact_match", "pii_leak", ...range(6).map((n) => `rubric_${n}`)];
    for (const _ of range(18)) await author.create("/v1/evals/suites", { ...settings, metrics });
    await stage("gpt", "script-new");
    expectError(
      await promote("gpt"),
      412,
      /affects 127 suites and judged metrics, and one promotion checks at most 120/,
    );
  });

  it("is staged over a model that exists, can be discarded, and needs no report if it serves nothing", async () => {
    const { admin, stage, promote } = await servedTemplate();
    expectError(await admin.put("/v1/models/new?stage=true", pinOf("echo")), 404, /without \?stage=true/);
    expectError(await admin.put("/v1/models/gpt?stage=true&override=Why", pinOf("echo")), 400, /needs no override/);
    expectError(await promote("gpt"), 409, /no staged change/);
    const etag = (await admin.get("/v1/models/gpt")).headers.get("etag");
    const { staged } = await stage("gpt", "echo");
    expect((await stage("gpt", "echo")).staged).toEqual(staged);
    expectError(await admin.post("/v1/models/gpt/promote", {}, { "if-match": etag }), 412, /changed since you read it/);
    expect((await admin.delete("/v1/models/gpt/staged")).body.staged).toBeNull();
    await stage("judge", "echo");
    expect((await promote("judge")).body).toMatchObject({ upstream_model: "echo", base_url: providerUrl });
  });
});

describe("a routing policy", () => {
  it("is promoted once auto has passed with it, and falls back only to what passed", async () => {
    const { admin, report, approve, serving } = await servedTemplate({ suite: { models: ["auto"] } });
    const maker = await admin.as("maker", ["admin"]);
    await maker.create("/v1/routing_policies", { id: "rtp_new", models: ["gemini", "judge", "gpt"] });
    const promote = (cited) => admin.post("/v1/routing_policies/rtp_new/promote", { report_id: cited.id });
    expectError(await promote(await report()), 412, /Run it with {"routing_policy_id":"rtp_new"}/);
    const { body: approval } = await promote(await report({ routing_policy_id: "rtp_new" }));
    expect(approval).toMatchObject({
      kind: "routing_policy",
      promotion: { from: { id: "rtp_p" }, to: { id: "rtp_new" } },
    });
    expectError(await approve(approval, maker), 403, /maker made rtp_new/);
    expect((await approve(approval)).status).toBe(200);
    expect((await admin.get(PROJECT)).body.routing_policy_id).toBe("rtp_new");
    expect(await serving()).toMatchObject({ status: "tested", auto_route: ["gemini", "gpt"] });
  });

  it("may be tried through the suite's routing_policy_id, and its first model must pass every suite", async () => {
    const { admin, author, settings, report, publish } = await servedTemplate({
      project: direct,
      suite: { models: ["auto"] },
    });
    await author.create("/v1/evals/suites", {
      ...settings,
      id: "evs_safety",
      models: ["gpt"],
      promote_if: { pii_leak: { max: 0 } },
    });
    await admin.create("/v1/routing_policies", { id: "rtp_new", models: ["gemini"] });
    await admin.patch(SUITE, { routing_policy_id: "rtp_new" });
    const body = { report_id: (await report()).id };
    const promote = () => admin.post("/v1/routing_policies/rtp_new/promote", body);
    expectError(await promote(), 412, /gemini has not passed suite evs_safety/);
    await admin.patch("/v1/evals/suites/evs_safety", { models: ["gpt", "gemini"] });
    await report({}, "evs_safety");
    expectError(await publish(body), 412, /No suite has passed with auto under the project's routing policy/);
    expect((await promote()).body).toMatchObject({ object: "assay.routing_policy", id: "rtp_new" });
  });
});
