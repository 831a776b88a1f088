import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { scripted } from "../../support/evals.ts";
import { BAD, controlledProject, GOOD } from "../../support/suites.ts";

describe("the way through", () => {
  it("takes a version from a passing report, through a second actor, to the gateway", async () => {
    const { admin, author, reviewer, report, request, approve } = await controlledProject();
    const variables = { good: scripted("from version 1"), bad: scripted("from version 2") };
    const ask = () => author.post("/v1/chat/completions", { model: "gpt", template_id: "tpl_t", variables });
    const { id: report_id, run_id, digest } = await report();
    const approval = await request({ report_id });
    const issuer = (await admin.get("/v1/workspace")).body.caller.actor;
    expect(approval).toMatchObject({
      ...{ status: "pending", template_version: 1, author: "author", published_version_at_request: null },
      ...{ report_id, run_id, report_digest: digest, report_passed: true, approver: null },
      requester: { actor: "author", key_issued_by: issuer },
    });
    expectError(await ask(), 400, /no published version/);
    expect((await reviewer.get("/v1/approvals?status=pending")).body.data).toEqual([approval]);

    await author.create("/v1/templates/tpl_t/versions", BAD);
    const approved = await approve(approval, reviewer, { comment: "Minuted." });
    expect(approved.body, approved.text).toMatchObject({
      ...{ status: "approved", comment: "Minuted.", checked_run_ids: [run_id] },
      approver: { actor: "reviewer", key_issued_by: issuer },
    });
    expect((await reviewer.get(`/v1/approvals/${approval.id}`)).body).toEqual(approved.body);
    expect((await reviewer.get("/v1/approvals?status=pending")).body.data).toEqual([]);
    const template = (await author.get("/v1/templates/tpl_t")).body;
    expect(template).toMatchObject({ version: 2, status: "draft", published_version: 1 });
    expect((await ask()).body.choices[0].message.content).toBe("from version 1");
  });

  it("publishes at once without dual control, and still needs the evals", async () => {
    const { report, publish } = await controlledProject({ project: { dual_control: false } });
    expectError(await publish(), 412, /evs_s has no run of version 1.*report_id is required/);
    const published = await publish({ report_id: (await report()).id });
    expect([published.status, published.body.status, published.body.published_version]).toEqual([200, "published", 1]);
  });

  it("needs no report without evals_required, but cites none about another version", async () => {
    const { author, report, publish, request } = await controlledProject({ project: { evals_required: false } });
    const first = await report();
    await author.create("/v1/templates/tpl_t/versions", BAD);
    expectError(await publish({ report_id: first.id }), 412, /is about version 1 of tpl_t/);
    expect(await request({ report_id: (await report()).id })).toMatchObject({ report_passed: false });
    expect(await request()).toMatchObject({ template_version: 2, report_id: null });
    expectError(await publish({ report_id: "rpt_none" }), 404, /no report/);
    expectError(await publish({ version: 3 }), 404, /no version 3/);
  });

  it("shows what is missing before anyone asks", async () => {
    const { author, report } = await controlledProject();
    const readiness = async () => (await author.get("/v1/templates/tpl_t/readiness?version=1")).body;
    expect(await readiness()).toMatchObject({ ready: false, blockers: [expect.stringMatching(/no run of version 1/)] });
    const { run_id } = await report();
    expect(await readiness()).toMatchObject({ ready: true, suites: [{ suite_id: "evs_s", run_id, blocker: null }] });
  });
});

describe("dual control", () => {
  const uncontrolled = () => controlledProject({ project: { evals_required: false } });

  it("refuses the requester and the author, whatever key or spelling they use", async () => {
    const { admin, author, request, approve, published } = await uncontrolled();
    const approval = await request({}, await admin.as("Straße Équipe", ["evals:write"]));
    for (const alias of ["Straße Équipe", "STRASSE E\u0301QUIPE", "straße\u00a0 équipe\u200b", "Ｓtraẞe équipe"]) {
      expectError(await approve(approval, await admin.as(alias, ["admin"])), 403, /made this request/);
    }
    const secondKey = await admin.as("Author", ["approve"]);
    expectError(await approve(approval, secondKey), 403, /wrote version 1 of tpl_t/);
    expectError(await secondKey.post(`/v1/approvals/${approval.id}/reject`), 403, /wrote version 1/);
    expectError(await approve(approval, author), 403, /lacks the scope approve/);
    expect(await published()).toBeNull();
  });

  it("settles once, however many decide at once", async () => {
    const { admin, reviewer, request, approve, published } = await uncontrolled();
    const approval = await request();
    const reject = () => reviewer.post(`/v1/approvals/${approval.id}/reject`);
    const replies = await Promise.all([approve(approval), approve(approval, admin), reject(), approve(approval)]);
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
    const { status } = replies.find((reply) => reply.status === 200).body;
    expect(await published()).toBe(status === "approved" ? 1 : null);
    expectError(await approve(approval), 409, new RegExp(`already ${status}`));
  });

  it("publishes nothing that was rejected", async () => {
    const { reviewer, request, approve, published } = await uncontrolled();
    const approval = await request();
    expect((await reviewer.post(`/v1/approvals/${approval.id}/reject`)).body.status).toBe("rejected");
    expectError(await approve(approval), 409, /already rejected/);
    expect(await published()).toBeNull();
  });

  it("rolls back only by a request that saw the newer version", async () => {
    const { author, request, approve, published } = await uncontrolled();
    const requests = [await request()];
    for (const _ of [2, 3]) {
      await author.create("/v1/templates/tpl_t/versions", GOOD);
      requests.push(await request());
    }
    for (const forward of requests.slice(1)) expect((await approve(forward)).status).toBe(200);
    expectError(await approve(requests[0]), 409, /Version 3 .* would roll back to version 1/);
    expect(await published()).toBe(3);
    const rollback = (await approve(await request({ version: 1 }))).body;
    expect(rollback).toMatchObject({ published_version_at_request: 3, published_version_at_decision: 3 });
    expect(await published()).toBe(1);
  });

  it("keeps a pending request under the controls that were turned off since", async () => {
    const { admin, report, request, approve } = await controlledProject();
    const approval = await request({ report_id: (await report()).id });
    await admin.patch("/v1/projects/prj_default", { dual_control: false, evals_required: false });
    expectError(await approve(approval, await admin.as("author", ["approve"])), 403, /made this request/);
    await admin.pin("gpt", "script-newer");
    expectError(await approve(approval), 412, /gpt has been re-pinned/);
  });

  it("puts a pending request under evals_required when that is turned on", async () => {
    const { admin, request, approve } = await uncontrolled();
    const approval = await request();
    await admin.patch("/v1/projects/prj_default", { evals_required: true });
    expectError(await approve(approval), 412, /no run of version 1.*report_id is required/);
  });
});

it("refuses an approval whose reviewer compared with a version that is no longer published", async () => {
  const { author, reviewer, request, approve, published } = await controlledProject({
    project: { evals_required: false },
  });
  await author.create("/v1/templates/tpl_t/versions", { prompt: "Two" });
  const [first, second] = [await request({ version: 1 }), await request({ version: 2 })];
  expect((await approve(first, reviewer, { published_version: null })).status).toBe(200);
  expectError(await approve(second, reviewer, { published_version: null }), 409, /is now 1/);
  expect(await published()).toBe(1);
  expect((await approve(second, reviewer, { published_version: 1 })).status).toBe(200);
});

it("keeps a waiting request through a passing rerun, but not through a failing one or a changed suite", async () => {
  const { admin, report, request, approve } = await controlledProject();
  const cited = await report();
  const [first, second] = [await request({ report_id: cited.id }), await request({ report_id: cited.id })];
  await admin.pin("gpt", "echo");
  await report();
  await admin.pin("gpt", "script");
  expectError(await approve(first), 412, /latest run of suite evs_s/);
  const latest = await report();
  expect((await approve(first)).body.checked_run_ids).toEqual([latest.run_id, cited.run_id]);

  await admin.patch("/v1/evals/suites/evs_s", { promote_if: { exact_match: { min: 0.85 } } });
  expect((await report()).passed).toBe(true);
  expectError(await approve(second), 412, /not the latest run/);
});
