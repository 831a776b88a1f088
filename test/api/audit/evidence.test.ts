import { env } from "cloudflare:workers";
import { afterEach, describe, expect, it, vi } from "vitest";
import { authenticate } from "../../../src/access/caller.ts";
import { commit } from "../../../src/audit/commit.ts";
import { loadRun } from "../../../src/engine/run-row.ts";
import { evidenceResponse } from "../../../src/runs/evidence.ts";
import { expectError, newWorkspace } from "../../support/api.ts";
import { allRows, editLogBy, forgetCheckpoints, rewriteLog } from "../../support/audit.ts";
import { sourceOf, verifyOffline } from "../../support/bundles.ts";
import { calibratedCriterion, questions, runEval, samplesOf, settled } from "../../support/evals.ts";
import { jcsDigest, MTH, noteLines, PATH } from "../../support/rfc.ts";

afterEach(() => vi.restoreAllMocks());

const CHECKED = { baseline_model: "writer", assertions: [{ type: "contains", value: "[[good" }] };

async function finished({ logging = true, count = 6, ...fields } = {}) {
  const api = await newWorkspace({ logging });
  await api.pin("writer", "writer-p50");
  const run = await runEval(api, { ...CHECKED, gate: { min_assertion_pass_rate: 0.99 }, ...fields }, questions(count));
  const evidence = (query = "", client = api) => client.get(`/v1/evals/${run.id}/evidence?${query}`);
  return { api, run, evidence };
}

describe("a bundle", () => {
  it("holds the run, its decision, its instrument and its lineage, and verifies", async () => {
    const api = await newWorkspace();
    await api.pin("writer", "writer-p80");
    const criterion = await calibratedCriterion(api, undefined, { labels: 60 });
    const body = { baseline_model: "writer", criterion_id: criterion.id, gate: { min_pass_rate: 0.3 } };
    const run = await runEval(api, body, questions(520));
    await api.patch(`/v1/criteria/${criterion.id}`, { judge_prompt: "Is it short?" });
    const { body: bundle, text } = await (await api.as("ci", ["evals:read"])).get(`/v1/evals/${run.id}/evidence`);
    expect(bundle).toMatchObject({
      object: "assay.eval.evidence",
      bundle_v: 2,
      run: { id: run.id, status: "DONE", finished_at: run.finished_at },
      results: run.results,
      gate: (await api.get(`/v1/evals/${run.id}/gate`)).body,
      instrument: {
        judge_model: "judge",
        judge_prompt: "Is the answer right?",
        criterion_snapshot: { trust: "trusted" },
        certificate: { criterion_id: criterion.id, trust: "unmeasured" },
      },
      samples: { count: 520, lineage: await samplesOf(api, run) },
      content: { included: false, reason: "not_requested" },
      attestation: { ok: true, problems: [], consistency_proof: null },
    });
    expect(Object.keys(bundle).at(-1)).toBe("attestation");
    expect((await verifyOffline(api, text)).proved).toContain(
      "Under the run's own thresholds, the gate's decision is: pass.",
    );
    const calibration = await api.get(`/v1/evals/${criterion.calibration_run_id}/evidence`);
    expect((await verifyOffline(api, calibration.text)).failures).toEqual([]);
  });

  it("can be checked by a second verifier that follows docs/reference/evidence.md", async () => {
    const { api, evidence } = await finished();
    const bundle = (await evidence("with_content=true")).body;
    const { verifier_key } = (await api.get("/v1/audit/key")).body;

    const lineage = bundle.samples.lineage.map(({ salt, prompt, tools, rubric, reference, ...entry }) => {
      const [{ prompt: own, answer, reason, metric_reasons, error_detail, ...arm }] = entry.arms;
      const arms = [{ prompt: own, answer, reason, metric_reasons, error_detail }];
      expect(jcsDigest({ salt, prompt, tools, rubric, reference, arms, comparisons: [] })).toBe(entry.content_digest);
      return { ...entry, arms: [arm] };
    });
    const { signature, ...attestation } = bundle.attestation;
    const signed = { ...bundle, attestation, samples: { ...bundle.samples, lineage: jcsDigest(lineage) } };
    const manifest = Object.keys(signed)
      .sort()
      .map((name) => `${jcsDigest(signed[name])} ${name}`);
    expect(await noteLines(signature, verifier_key)).toEqual(["Assay evidence v1", ...manifest]);

    const hashes = (await allRows(api)).map(({ hash }) => hash);
    const [, size, root] = await noteLines(attestation.checkpoint, verifier_key);
    expect([Number(size), Buffer.from(root, "base64").toString("hex")]).toEqual([hashes.length, MTH(hashes)]);
    const [closing, opening] = [attestation.inclusion_proof, ...attestation.related_proofs].map((proof) => {
      const { hash, ...row } = proof.row;
      expect([jcsDigest(row), proof.hashes]).toEqual([hashes[row.seq - 1], PATH(row.seq - 1, hashes)]);
      return row;
    });
    const { status, finished_at, ...run } = bundle.run;
    const claim = { run, finished_at, results: bundle.results, gate: bundle.gate, lineage_digest: jcsDigest(lineage) };
    expect(closing).toMatchObject({ type: "run.finished", subject: run.id, data: { claim_digest: jcsDigest(claim) } });
    expect(opening).toMatchObject({ type: "run.started", data: { gate: run.gate, run_digest: jcsDigest(run) } });
  });

  it("is the same bytes at each export, but for the time and the attestation", async () => {
    const { api, evidence } = await finished();
    const stable = async () =>
      (await evidence("with_content=true")).text.replace(/"generated_at":"[^"]*"|"attestation":.*/g, "");
    const first = await stable();
    await api.pin("writer", "writer-p99");
    expect(await stable()).toBe(first);
  });

  it("is refused unless the run is done", async () => {
    const api = await newWorkspace();
    await api.pin("writer", "writer-p50-ms3000");
    await api.pin("broke", "writer-p50-broke");
    const sample_filters = { dataset_id: (await api.upload(questions(1))).id };
    const { id } = await api.create("/v1/evals", { ...CHECKED, sample_filters });
    expectError(await api.get(`/v1/evals/${id}/evidence`), 412, /is RUNNING/);
    await api.post(`/v1/evals/${id}/cancel`);
    expectError(await api.get(`/v1/evals/${id}/evidence`), 412, /is CANCELLED/);
    const failed = await api.create("/v1/evals", { ...CHECKED, baseline_model: "broke", sample_filters });
    await settled(api, failed.id);
    expectError(await api.get(`/v1/evals/${failed.id}/evidence`), 412, /is ERROR.*Resume/);
    expectError(await (await newWorkspace()).get(`/v1/evals/${id}/evidence`), 404, /no run/);
  });

  it("takes more signed sections and more proved rows", async () => {
    const { api, run } = await finished();
    const caller = await authenticate(env, `Bearer ${api.key}`, false);
    await commit(caller, { event: { id: "evt_note", type: "test.event", subject: run.id } });
    const annex = { object: "assay.eval.evidence", sections: { note: { by: "reviewer" } }, eventIds: ["evt_note"] };
    const response = await evidenceResponse(caller, await loadRun(caller, run.id), { with_content: false }, annex);
    const bundle = await response.json();
    expect(bundle.attestation.related_proofs.map(({ row }) => row.type)).toEqual(["run.started", "test.event"]);
    expect((await verifyOffline(api, bundle)).verified).toBe(true);
    expect((await verifyOffline(api, { ...bundle, note: {} })).failures).toEqual([
      'The section "note" was changed after the bundle was signed.',
    ]);
  });
});

describe("transcripts", () => {
  async function expectWithheld({ api, evidence }, reason) {
    const { body, text } = await evidence("with_content=true");
    expect(body.content).toEqual({ included: false, reason });
    expect(text).not.toMatch(/Question|The answer is|salt/);
    expect((await verifyOffline(api, text)).failures).toEqual([]);
  }

  it("need the scope, and logging both then and now", async () => {
    const kept = await finished();
    expectError(await kept.evidence("with_content=true", await kept.api.as("ci", ["evals:read"])), 403, /content:read/);
    expect((await kept.evidence()).text).not.toContain("Question");
    const { body } = await kept.evidence("with_content=true");
    expect(body.content).toEqual({ included: true, reason: "included" });
    expect(body.samples.lineage).toMatchObject(await samplesOf(kept.api, kept.run, "&with_content=true"));
    await kept.api.patch("/v1/workspace", { request_logging: false });
    await expectWithheld(kept, "logging_disabled");

    const unkept = await finished({ logging: false });
    await unkept.api.patch("/v1/workspace", { request_logging: true });
    await expectWithheld(unkept, "not_stored");
  });

  it("can be erased, and the proofs still hold", async () => {
    const kept = await finished();
    await kept.api.delete(`/v1/evals/${kept.run.id}/content`);
    await expectWithheld(kept, "erased");
  });

  it("are all withheld once one source is erased", async () => {
    const api = await newWorkspace({ logging: true });
    const rows = questions(2).map(({ id, input }) => ({
      request_id: id,
      messages: [{ role: "user", content: input }],
      response: "No",
    }));
    await api.create("/v1/logs/import", { rows });
    const run = await runEval(api, { ...CHECKED, baseline_model: "__stored__" });
    await api.delete("/v1/logs/q0");
    await expectWithheld({ api, evidence: (query) => api.get(`/v1/evals/${run.id}/evidence?${query}`) }, "erased");
  });
});

describe("an export", () => {
  const keyOf = ({ api, run }, path) => `${api.id}/runs/${run.id}/${path}`;
  const edit = (path, from, to) => async (subject) => {
    const text = await (await env.CONTENT_GLOBAL.get(keyOf(subject, path))).text();
    expect(text.replace(from, to)).not.toBe(text);
    await env.CONTENT_GLOBAL.put(keyOf(subject, path), text.replace(from, to));
  };
  const remove = (path) => (subject) => env.CONTENT_GLOBAL.delete(keyOf(subject, path));
  const inLog = (statements) => (subject) => editLogBy(subject.api, statements);
  const [LINEAGE, CONTENT] = ["lineage/0.jsonl", "content/0.jsonl"];

  it.each([
    ["an edited result", edit("claim.json", /"failed":\d+/, '"failed":0'), { kind: "results_edited" }],
    ["an edited decision", edit("claim.json", '"pass":false', '"pass":true'), { kind: "claim_edited" }],
    ["a claim that is not one", edit("claim.json", /.*/, "[]"), { kind: "claim_unreadable" }],
    ["a deleted claim", remove("claim.json"), { kind: "claim_unreadable" }],
    ["an edited lineage entry", edit(LINEAGE, "[false]", "[true]"), { kind: "lineage_edited" }],
    ["a dropped lineage entry", edit(LINEAGE, /\n.*$/, ""), { kind: "lineage_edited" }],
    ["a lineage entry that is not JSON", edit(LINEAGE, /}$/, ""), { kind: "lineage_unreadable", sample_index: 5 }],
    ["deleted lineage", remove(LINEAGE), { kind: "lineage_unreadable", sample_index: 0 }],
    ["an edited transcript", edit(CONTENT, "Question 3", "Question 9"), { kind: "transcript_edited", sample_index: 3 }],
    ["a blanked transcript", edit(CONTENT, /.*$/, "null"), { kind: "transcript_unreadable", sample_index: 5 }],
    ["deleted transcripts", remove(CONTENT), { kind: "transcript_unreadable", sample_index: 0 }],
    ["an edited audit row", inLog("update rows set body = body || ' ' where seq = 2"), { kind: "row_edited", seq: 2 }],
    ["a cut closing row", inLog("delete from rows where event_id like '%.finished'"), { kind: "tail_cut" }],
    [
      "a hidden closing row",
      inLog("update rows set event_id = 'x' where event_id like '%.finished'"),
      { kind: "event_missing" },
    ],
  ])("names %s, is still served, and does not verify", async (_, tamper, problem) => {
    vi.spyOn(console, "error").mockImplementation(() => {});
    const subject = await finished();
    expect((await subject.evidence()).body.attestation.ok).toBe(true);
    await tamper(subject);
    const { status, body, text } = await subject.evidence("with_content=true");
    expect(status).toBe(200);
    expect(body.attestation).toMatchObject({ ok: false, problems: [problem] });
    expect((await verifyOffline(subject.api, text)).failures).toEqual([
      `The server's own check failed. ${body.attestation.reason}`,
    ]);
  });

  it.each([
    [
      "results",
      "results = json_set(results, '$.per_model[0].assertion_pass_rate', 1, '$.per_model[0].worst_case.assertion_pass', 6)",
    ],
    ["threshold", "frozen = json_set(frozen, '$.gate.min_assertion_pass_rate', 0)"],
  ])("names an edit to the summary's %s, which does not open the gate", async (_, change) => {
    const { api, run, evidence } = await finished();
    await env.DB.prepare(`update runs set ${change} where id = ?`).bind(run.id).run();
    expect(await api.get(`/v1/evals/${run.id}/gate`)).toMatchObject({ status: 412, body: { decision: "refused" } });
    expect((await evidence()).body).toMatchObject({
      results: run.results,
      attestation: { ok: false, problems: [{ seq: null, kind: "summary_edited" }] },
    });
  });
});

describe("a later export", () => {
  async function exportedTwice(between) {
    const { api, evidence } = await finished();
    const earlier = (await evidence()).body;
    await between(api);
    await api.create("/v1/projects", { name: "Later" });
    const later = (await evidence(`extends=${earlier.attestation.chain_head.seq}`)).body;
    return { api, evidence, earlier, later };
  }

  it("proves that it extends an earlier bundle or checkpoint", async () => {
    const { api, evidence, earlier, later } = await exportedTwice(() => {});
    const failures = async (bundle, previous) => (await verifyOffline(api, bundle, previous)).failures;
    expect((await verifyOffline(api, later, sourceOf(earlier))).proved.at(-1)).toMatch(/extends the earlier one/);
    expect(await failures(later, earlier.attestation.checkpoint)).toEqual([]);
    expect(await failures(earlier, sourceOf(earlier))).toEqual([]);
    expect(await failures((await evidence()).body, sourceOf(earlier))).toEqual([expect.stringMatching(/\?extends=\d/)]);
    expect(await failures(earlier, sourceOf(later))).toEqual([expect.stringMatching(/swapped/)]);
    expect(await failures(later, sourceOf({ ...earlier, gate: null }))).toEqual([
      expect.stringMatching(/^In the earlier file.*"gate"/),
    ]);
    expectError(await evidence("extends=999"), 400, /cannot extend one of 999/);
  });

  it("gives away a second closing row for the same run", async () => {
    const { api, earlier, later } = await exportedTwice(async (api) => {
      const { subject, data } = (await allRows(api)).at(-1);
      await editLogBy(api, "update rows set event_id = 'x' where event_id like '%.finished'");
      const event = { id: `${subject}.finished`, type: "run.finished", subject, data };
      await commit(await authenticate(env, `Bearer ${api.key}`, false), { event });
    });
    expect((await verifyOffline(api, later, sourceOf(earlier))).failures).toEqual([
      expect.stringMatching(/same run finished in row/),
    ]);
  });

  it("gives away an operator who rewrote the log and signed it afresh, but only beside the earlier one", async () => {
    const { api, earlier, later } = await exportedTwice(async (api) => {
      await rewriteLog(api, (row) => ({ ...row, actor: "reviewer" }));
      await forgetCheckpoints(api);
    });
    expect((await verifyOffline(api, later)).verified).toBe(true);
    expect((await verifyOffline(api, later, sourceOf(earlier))).failures).toEqual([
      expect.stringMatching(/does not extend the earlier one/),
    ]);
  });
});
