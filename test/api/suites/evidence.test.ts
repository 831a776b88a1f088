import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { APPROVAL_CHECKS } from "../../../src/core/proof/verify/approval-checks.ts";
import { inclusionProofs } from "../../../src/core/proof/verify/log-checks.ts";
import { readBundle } from "../../../src/core/proof/verify/read.ts";
import { expectError } from "../../support/api.ts";
import { alterations, sourceOf, verifyOffline, withKeysReversed } from "../../support/bundles.ts";
import { jcsDigest } from "../../support/rfc.ts";
import { controlledProject, GOOD, servedTemplate } from "../../support/suites.ts";

async function approved(options = {}) {
  const setup = await controlledProject({ logging: true, suite: { models: ["gpt"] }, ...options });
  await setup.author.create("/v1/templates/tpl_t/versions", { prompt: `Please. ${GOOD.prompt}` });
  const report = await setup.report();
  const approval = (
    await setup.approve(await setup.request({ report_id: report.id }), undefined, { comment: "Agreed." })
  ).body;
  const pack = async (query = "", as = setup.reviewer) =>
    (await as.get(`/v1/approvals/${approval.id}/evidence${query}`)).body;
  return { ...setup, report, approval, pack };
}

describe("an approval's evidence", () => {
  it("proves offline who approved what, on which report", async () => {
    const { admin, approval, report, pack } = await approved();
    const full = await pack("?with_content=true");
    expect(full).toMatchObject({ approval, run: { id: report.run_id }, report: { digest: report.digest } });
    expect(full.template).toMatchObject({ version: 2, actor: "author", digest: jcsDigest(full.template.messages) });
    const verdict = await verifyOffline(admin, withKeysReversed(full));
    expect(verdict.failures).toEqual([]);
    expect(verdict.proved.join("\n")).toMatch(
      /it passed, at attempt 1.*\nauthor \(key issued by .*\) asked, and reviewer /,
    );

    await admin.delete("/v1/evals/datasets/ds_d");
    const bare = await pack("", await admin.as("auditor", ["evals:read"]));
    expect(bare.template.messages).toBeNull();
    expect(JSON.stringify(bare)).not.toContain("Please.");
    expect((await verifyOffline(admin, bare)).failures).toEqual([]);
    bare.approval.approver.actor = "chair";
    expect((await verifyOffline(admin, bare)).failures[0]).toMatch(/"approval" was changed/);
  });

  it("says so when the approved report did not pass", async () => {
    const suite = { promote_if: { exact_match: { min: 1 } } };
    const { admin, pack } = await approved({ project: { evals_required: false }, suite });
    expect((await verifyOffline(admin, await pack())).proved.join()).toMatch(/did NOT pass.*did not require a pass/);
  });

  it("exists only for an approved request that cites a report", async () => {
    const { reviewer, report, request, approve } = await controlledProject({ project: { evals_required: false } });
    const evidence = ({ id }) => reviewer.get(`/v1/approvals/${id}/evidence`);
    const cited = await request({ report_id: (await report()).id });
    expectError(await evidence(cited), 412, /is pending/);
    await reviewer.post(`/v1/approvals/${cited.id}/reject`);
    expectError(await evidence(cited), 412, /is rejected/);
    expectError(await evidence((await approve(await request())).body), 412, /cited no report/);
  });

  it.each([
    "update approvals set decision = json_set(decision, '$.approver.actor', 'chair')",
    "update reports set report = json_set(report, '$.attempt', 0)",
    "update template_versions set messages = replace(messages, 'Please', 'Now')",
  ])("is served with ok: false after an edit of the database (%#)", async (edit) => {
    const { admin, pack } = await approved();
    await env.DB.prepare(`${edit} where workspace_id = ?`).bind(admin.id).run();
    const edited = await pack();
    expect(edited.attestation).toMatchObject({ ok: false, problems: [{ kind: "approval_edited" }] });
    expect((await verifyOffline(admin, edited)).verified).toBe(false);
  });
});

function approvalFailures(reading) {
  const rows = inclusionProofs(reading.bundle.attestation).map(({ row }) => row);
  try {
    return APPROVAL_CHECKS.flatMap((check) => check({ ...reading, rows }).failures);
  } catch (error) {
    return [error.message];
  }
}

describe("the verifier, when the signature is no obstacle", async () => {
  const genuine = await readBundle(sourceOf(await (await approved()).pack()));

  const failuresOf = (bundle) => approvalFailures({ ...genuine, bundle });

  /** Edits the pack and its audit rows alike, as a dishonest server could. */
  function failuresAfter(edit) {
    const bundle = structuredClone(genuine.bundle);
    const row = (type) => inclusionProofs(bundle.attestation).find((proof) => proof.row.type === type).row;
    edit(bundle, row);
    const { digest, ...report } = bundle.report;
    bundle.report.digest = jcsDigest(report);
    for (const holder of [bundle.approval, row("report.created").data, row("approval.requested").data]) {
      holder.report_digest = bundle.report.digest;
    }
    return failuresOf(bundle);
  }

  it("ties the approval, the template and the report to the log", () => {
    const accepted = ["approval", "template", "report"].flatMap((section) =>
      [...alterations(genuine.bundle[section], section)]
        .filter(([, altered]) => failuresOf({ ...genuine.bundle, [section]: altered }).length === 0)
        .map(([what]) => what),
    );
    expect(accepted).toEqual([
      "approval added to",
      "approval/created_at changed",
      "approval/requester added to",
      "template added to",
    ]);
  });

  it("refuses a self-approval, a flattered report and an approval before its report", () => {
    expect(failuresAfter(() => {})).toEqual([]);
    const selfApproved = failuresAfter(({ approval }, row) => {
      const decided = row("approval.approved");
      approval.approver.actor = decided.actor = decided.data.approver.actor = "AUTHOR";
    });
    expect(selfApproved).toEqual([
      expect.stringMatching(/made the request/),
      expect.stringMatching(/wrote the version/),
    ]);
    expect(failuresAfter(({ report }) => Object.assign(report.checks[0], { actual: 1 }))).toEqual([
      "report.checks[0].actual is 1, but the run gives 0.9.",
    ]);
    expect(failuresAfter(({ report }) => report.sample_failures.pop())[0]).toMatch(
      /^report.sample_failures\[0\] is nothing/,
    );
    expect(failuresAfter((_, row) => Object.assign(row("approval.approved"), { seq: 1 }))[0]).toMatch(/in that order/);
  });
});

describe("a promotion's evidence", () => {
  const PROMOTIONS = {
    async model({ stage, promote, report }) {
      await stage("gpt", "script-new");
      return promote("gpt", await report({ staged: true }));
    },
    async routing_policy({ admin, report }) {
      await admin.create("/v1/routing_policies", { id: "rtp_new", models: ["gemini"] });
      const { id } = await report({ routing_policy_id: "rtp_new" });
      return admin.post("/v1/routing_policies/rtp_new/promote", { report_id: id });
    },
  };

  it("is of a run in which a new model answered, and claims no more for a new price", async () => {
    const priced = (input) => ({ price: { input, output: 0 } });
    const { admin, author, reviewer, settings, stage, promote, report, approve, request } = await servedTemplate({
      suite: { models: ["auto"] },
      async prepare(api) {
        await Promise.all([api.pin("gpt", "script", priced(1)), api.pin("gemini", "script-other", priced(2))]);
        await api.create("/v1/routing_policies", { id: "rtp_cheap", models: ["gpt", "gemini"], strategy: "cheapest" });
        await api.patch("/v1/projects/prj_default", { routing_policy_id: "rtp_cheap" });
      },
    });
    async function proved(asked) {
      const { id } = (await approve(asked.body)).body;
      const verdict = await verifyOffline(admin, (await reviewer.get(`/v1/approvals/${id}/evidence`)).body);
      expect(verdict.failures).toEqual([]);
      return verdict.proved.join();
    }
    await author.create("/v1/evals/suites", { ...settings, id: "evs_fallback", models: ["gemini"] });
    await approve(await request({ report_id: (await report({}, "evs_fallback")).id }));

    await stage("gemini", "script-new", priced(2));
    const [ofAuto, own] = [await report({ staged: true }), await report({ staged: true }, "evs_fallback")];
    expectError(await promote("gemini", ofAuto), 412, /is of a run that did not test gemini/);
    expect(await proved(await promote("gemini", own))).toMatch(/the run tested that with/);

    await stage("gpt", "script", priced(3));
    expect(await proved(await promote("gpt", await report({ staged: true })))).toMatch(
      /only its place in auto's route/,
    );
  });

  it.each([
    [
      "model",
      /promoted model gpt, from openai_compatible script to openai_compatible script-new/,
      { upstream_model: "echo" },
    ],
    ["routing_policy", /promoted routing policy rtp_new \(gemini\), in place of rtp_p/, { models: ["gpt", "gemini"] }],
  ])("proves that the run tested the very %s that was approved", async (kind, proved, other) => {
    const setup = await servedTemplate({ suite: { models: ["auto"] } });
    const { id } = (await setup.approve((await PROMOTIONS[kind](setup)).body)).body;
    const pack = (await setup.reviewer.get(`/v1/approvals/${id}/evidence`)).body;
    const verdict = await verifyOffline(setup.admin, pack);
    expect(verdict.failures).toEqual([]);
    expect(verdict.proved.join()).toMatch(proved);

    const genuine = await readBundle(sourceOf(pack));
    const accepted = [...alterations(pack.approval.promotion, "promotion")].filter(([, promotion]) => {
      const bundle = { ...genuine.bundle, approval: { ...pack.approval, promotion } };
      return approvalFailures({ ...genuine, bundle }).length === 0;
    });
    expect(accepted.filter(([what]) => !what.endsWith("added to"))).toEqual([]);

    // A dishonest server could make the log agree with another change, but not the run.
    const rows = inclusionProofs(genuine.bundle.attestation).map(({ row }) => row.data);
    const copies = [
      genuine.bundle.approval.promotion.to,
      ...rows.flatMap(({ promotion, pin }) => promotion?.to ?? pin ?? []),
    ];
    for (const copy of copies) Object.assign(copy, other);
    expect(approvalFailures(genuine)).toEqual([expect.stringMatching(/^The run did not test the promoted/)]);
  });
});
