import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { events, upstream } from "../../support/gateway.ts";
import {
  beforeNextCommit,
  controlledProject,
  GOOD,
  PROJECT,
  pinOf,
  runSuite,
  servedTemplate,
} from "../../support/suites.ts";

const SUITE = "/v1/evals/suites/evs_s";
const ONE_MODEL = { suite: { models: ["gpt"] } };

/** A staged pin that has passed, and a way to ask for its promotion. */
async function stagedPin(options = ONE_MODEL) {
  const setup = await servedTemplate(options);
  await setup.stage("gpt", "script-new");
  const tested = await setup.report({ staged: true });
  return {
    ...setup,
    tested,
    asked: async () => (await setup.promote("gpt", tested)).body,
    read: async ({ id }) => (await setup.reviewer.get(`/v1/approvals/${id}`)).body,
    live: async () => (await setup.admin.get("/v1/models/gpt")).body.upstream_model,
  };
}

describe("a waiting request", () => {
  it("shows every suite's standing, and earlier rejections of the same pin", async () => {
    const { admin, reviewer, stage, report, promote, asked, read, tested } = await stagedPin();
    const first = await asked();
    await reviewer.post(`/v1/approvals/${first.id}/reject`, { comment: "Too dear." });
    expect(await read(await asked())).toMatchObject({
      blockers: [],
      suites: [{ template_id: "tpl_t", suite_id: "evs_s", run_id: tested.run_id, blocker: null }],
      serves: [{ template_id: "tpl_t", models: ["gpt"] }],
      rejections: [{ id: first.id, actor: "reviewer", comment: "Too dear." }],
    });
    await stage("gpt", "script-newer");
    const other = (await promote("gpt", await report({ staged: true }))).body;
    expect((await read(other)).rejections).toEqual([]);
    await admin.delete("/v1/models/gpt/staged");
    expect((await read(other)).blockers).toEqual([expect.stringMatching(/no staged change/)]);
    expect((await reviewer.post(`/v1/approvals/${other.id}/reject`)).status).toBe(200);
  });

  it("shows the same for a version, whose messages were rejected under another number", async () => {
    const { author, reviewer, request } = await controlledProject({ project: { evals_required: false } });
    await reviewer.post(`/v1/approvals/${(await request()).id}/reject`);
    await author.create("/v1/templates/tpl_t/versions", GOOD);
    expect((await reviewer.get(`/v1/approvals/${(await request()).id}`)).body).toMatchObject({
      kind: "template",
      blockers: [],
      suites: [{ suite_id: "evs_s", blocker: expect.stringMatching(/no run of version 2/) }],
      rejections: [{ template_version: 1 }],
    });
  });

  it("is withdrawn by its requester or its author, and by nobody else", async () => {
    const { admin, author, request, approve } = await controlledProject({ project: { evals_required: false } });
    const requester = await admin.as("requester", ["evals:write"]);
    for (const owner of [requester, author]) {
      const approval = await request({}, requester);
      const withdraw = (api) => api.post(`/v1/approvals/${approval.id}/withdraw`, { comment: "Not yet." });
      expectError(await withdraw(admin), 403, /Only requester or author may withdraw/);
      expect((await withdraw(owner)).body).toMatchObject({ status: "withdrawn", comment: "Not yet." });
      expectError(await approve(approval), 409, /already withdrawn/);
    }
    expect((await admin.get("/v1/approvals?status=withdrawn")).body.data).toHaveLength(2);
  });

  it("is 409 if the live state is not the one that its reviewer saw, and a passing rerun does not change that", async () => {
    const { admin, reviewer, report, asked, read, approve } = await stagedPin();
    const approval = await asked();
    const seen = { live_state: (await read(approval)).live_state };
    await admin.pin("gpt", "script", { price: { input: 1, output: 1 } });
    expectError(await approve(approval, reviewer, seen), 409, /changed since you reviewed it/);
    const { live_state } = await read(approval);
    await report({ staged: true });
    expect((await approve(approval, reviewer, { live_state })).status).toBe(200);
  });

  it("is 409 for a version too, if another model would now serve it", async () => {
    const { admin, reviewer, report, request, approve } = await controlledProject(ONE_MODEL);
    const approval = await request({ report_id: (await report({ models: ["gpt", "gemini"] })).id });
    const { live_state, serves } = (await reviewer.get(`/v1/approvals/${approval.id}`)).body;
    expect(serves[0].models).toEqual(["gpt"]);
    await admin.patch(SUITE, { models: ["gpt", "gemini"] });
    expectError(await approve(approval, reviewer, { live_state }), 409, /what would then serve/);
  });

  it("is 409 for a version whose model, in another suite than the report's, is now another", async () => {
    const { admin, author, reviewer, settings, report, request, approve } = await controlledProject(ONE_MODEL);
    await author.create("/v1/evals/suites", { ...settings, id: "evs_split", models: ["gemini"] });
    await report({}, "evs_split");
    const approval = await request({ report_id: (await report()).id });
    const { live_state } = (await reviewer.get(`/v1/approvals/${approval.id}`)).body;
    await admin.pin("gemini", "script-new");
    await report({}, "evs_split");
    expectError(await approve(approval, reviewer, { live_state }), 409, /what would then serve/);
  });

  it("is not the answer to an override that is sent with its Idempotency-Key", async () => {
    const { admin, tested } = await stagedPin();
    const promote = (query) =>
      admin.post(`/v1/models/gpt/promote${query}`, { report_id: tested.id }, { "idempotency-key": "once" });
    expect((await promote("")).status).toBe(202);
    expectError(await promote("?override=Outage"), 409, /another request/);
  });

  it.each([
    [409, /Something else has been staged/, ({ stage }) => stage("gpt", "script-new", { api_key: "other" })],
    [409, /gpt has been re-pinned since/, ({ admin }) => admin.put("/v1/models/gpt?override=Outage", pinOf("echo"))],
    [412, /thresholds have changed/, ({ admin }) => admin.patch(SUITE, { promote_if: { exact_match: { min: 1 } } })],
    [
      412,
      /has not run version 2/,
      async ({ author, report, request, approve }) => {
        await author.create("/v1/templates/tpl_t/versions", GOOD);
        await approve(await request({ report_id: (await report()).id }));
      },
    ],
    [
      412,
      /thresholds have changed/,
      async ({ admin }) => {
        await admin.patch(PROJECT, { evals_required: false, dual_control: false });
        await admin.patch(SUITE, { promote_if: { exact_match: { min: 1 } } });
      },
    ],
  ])("for a pin is %i when things have moved on: %s", async (status, message, change) => {
    const setup = await stagedPin();
    const approval = await setup.asked();
    await change(setup);
    expectError(await setup.approve(approval), status, message);
    expect(await setup.live()).not.toBe("script-new");
  });
});

describe("a change between the check and the write", () => {
  it.each([
    ["another staged pin", ({ stage }) => stage("gpt", "echo")],
    ["a new run", ({ author }) => runSuite(author, "evs_s", { staged: true })],
    ["new terms to redact", ({ admin }) => admin.patch(PROJECT, { pii_terms: ["Answer"] })],
    ["dual control", ({ admin }) => admin.patch(PROJECT, { dual_control: true })],
    [
      "another published template",
      async ({ author, settings, report }) => {
        await author.create("/v1/templates", { id: "tpl_2", name: "Second", ...GOOD });
        await author.create("/v1/evals/suites", { ...settings, id: "evs_2", template_id: "tpl_2" });
        await author.post("/v1/templates/tpl_2/publish", { report_id: (await report({}, "evs_2")).id });
      },
    ],
  ])("stops a promotion: %s", async (_, change) => {
    const setup = await stagedPin({ ...ONE_MODEL, project: { dual_control: false } });
    beforeNextCommit(() => change(setup));
    expectError(await setup.promote("gpt", setup.tested), 409, /changed while it was being checked/);
    expect(await setup.live()).toBe("script");
  });

  it.each([
    ["a re-pin", (admin) => admin.put("/v1/models/gpt", pinOf("echo"))],
    ["a new policy", (admin) => admin.patch(PROJECT, { routing_policy_id: null })],
  ])("stops %s, if a template is published meanwhile", async (_, change) => {
    const { admin, report, publish } = await controlledProject({
      project: { dual_control: false },
      suite: { models: ["auto"] },
    });
    const report_id = (await report()).id;
    beforeNextCommit(() => publish({ report_id }));
    expectError(await change(admin), 412, /serves tpl_t/);
  });

  it("stops a re-pin, if evals_required comes back on meanwhile", async () => {
    const { admin } = await servedTemplate(ONE_MODEL);
    await admin.patch(PROJECT, { evals_required: false });
    beforeNextCommit(() => admin.patch(PROJECT, { evals_required: true }));
    expectError(await admin.put("/v1/models/gpt", pinOf("echo")), 412, /serves tpl_t/);
  });
});

it("sends a staged key only in staged runs until it is promoted, and no key to another address", async () => {
  const yes = events({ choices: [{ delta: { content: "yes" }, finish_reason: "stop" }] });
  const server = await upstream(yes);
  const { admin, stage, report, promote, ask } = await servedTemplate({
    ...ONE_MODEL,
    project: { dual_control: false },
    prepare: (api) => api.pin("gpt", "first", { base_url: server.base_url, api_key: "live-key" }),
  });
  const lastKey = async (at = server) => (await at.last()).headers.authorization;
  const elsewhere = await upstream(yes);
  await stage("gpt", "next", { base_url: elsewhere.base_url });
  await report({ staged: true });
  expect(await lastKey(elsewhere)).toBeUndefined();

  await stage("gpt", "next", { base_url: server.base_url });
  await report({ staged: true });
  expect(await lastKey()).toBe("Bearer live-key");
  await stage("gpt", "next", { base_url: server.base_url, api_key: "staged-key" });
  await stage("gpt", "next", { base_url: server.base_url, timeout_seconds: 9 });
  const tested = await report({ staged: true });
  expect(await lastKey()).toBe("Bearer staged-key");
  await ask("gpt");
  expect(await lastKey()).toBe("Bearer live-key");

  const shown = [await admin.get("/v1/models"), await promote("gpt", tested), await admin.get("/v1/audit?limit=1000")];
  expect(shown.map(({ text }) => text).join()).not.toMatch(/staged-key|staged_key/);
  await ask("gpt");
  expect(await lastKey()).toBe("Bearer staged-key");
});
