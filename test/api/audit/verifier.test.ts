import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { signerOf } from "../../../src/audit/signing-keys.ts";
import { NoteSigner } from "../../../src/core/proof/note.ts";
import { tenantOf } from "../../../src/platform/tenant.ts";
import { newWorkspace } from "../../support/api.ts";
import { alterations, forged, resigned, verifyWith, withKeysReversed } from "../../support/bundles.ts";
import { calibratedCriterion, runEval } from "../../support/evals.ts";

const AWKWARD = '\ufeffé "😀" \\ \u2028 ,"lineage":[ ]}';

/** `full` has transcripts and a consistency proof; `bare` has neither. */
async function exportedRun() {
  const api = await newWorkspace({ logging: true });
  await api.pin("old", "writer-p50", { price: { input: 0.3, output: 1.1 } });
  await api.pin("new", "writer-p80");
  const criterion = await calibratedCriterion(api, undefined, { labels: 40 });
  const body = {
    name: AWKWARD,
    baseline_model: "old",
    candidate_models: [{ model: "new", label: "__proto__", system: "Be brief." }],
    criterion_id: criterion.id,
    assertions: [{ type: "min_length", value: 3 }],
    gate: { min_observed_pass_rate: 0.9 },
  };
  const expected = JSON.parse('{"__proto__":1,"10":2,"9":3,"small":1e-7}');
  const run = await runEval(api, body, [{ input: AWKWARD, expected }, { input: "Plain?" }]);
  const full = (await api.get(`/v1/evals/${run.id}/evidence?with_content=true&extends=3`)).body;
  const bare = (await api.get(`/v1/evals/${run.id}/evidence`)).body;
  return { full, bare, signer: signerOf(tenantOf(env, api.id)) };
}

const { full, bare, signer } = await exportedRun();
const failuresOf = async (bundle) => (await verifyWith(signer.verifierKey, bundle)).failures;

describe("a bundle that changed hands", () => {
  it("verifies whatever its layout, key order and escapes", async () => {
    const escaped = JSON.stringify(full).replace(
      /[^ -~]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );
    const crlf = `\ufeff${JSON.stringify(full, null, "\t").replaceAll("\n", "\r\n")}`;
    for (const text of [escaped.replace("1e-7", "1.0E-07"), crlf, JSON.stringify(withKeysReversed(full), null, 2)]) {
      expect(await failuresOf(text)).toEqual([]);
    }
  });

  it("is rejected if any one value is changed, removed or added", async () => {
    const accepted = [];
    let count = 0;
    for (const [what, altered] of alterations(full)) {
      if ((await failuresOf(altered)).length === 0) accepted.push(what);
      count++;
    }
    expect(accepted).toEqual([]);
    expect(count).toBeGreaterThan(900);
  });

  it.each([
    ['"results":{', '"results":{"sample_count":9,', /"sample_count" appears twice/],
    ['"index":1,', '"\\u0069ndex":7,"index":1,', /"index" appears twice/],
    ['"lineage":[{', '"lineage":[],"lineage":[{', /"lineage" appears twice/],
    ['"index":1,', '"__proto__":{},"index":1,', /"samples" was changed/],
    ['"index":1,', '"prompt":[],"index":1,', /"samples" was changed/],
    ['{"object"', '{"__proto__":{},"object"', /"__proto__" was added/],
    ['"results":{', '"results":{"x":1e999,', /Infinity/],
    ['"results":{', '"results":{"x":"\\ud800",', /surrogate/],
    ['"results":{', `"results":{"x":${"[".repeat(200)}${"]".repeat(200)},`, /more than 128 levels/],
    ['"bundle_v":2', '"bundle_v":3', /verify it with that release/],
  ])("is rejected with a smuggled value (%#)", async (from, to, message) => {
    expect((await failuresOf(JSON.stringify(bare).replace(from, to)))[0]).toMatch(message);
  });

  it("is told what differs", async () => {
    const edited = structuredClone(full);
    edited.results.per_model[1].truncated = 7;
    edited.samples.lineage[1].arms[0].answer = "Better.";
    expect(await failuresOf(edited)).toEqual([
      'The section "results" was changed after the bundle was signed.',
      expect.stringMatching(/not the ones that row \d+ recorded/),
      "results.per_model[1].truncated is 7, but the lineage gives 0.",
      "The transcript of sample 1 does not match its content_digest.",
    ]);
  });

  it("is rejected with its transcripts taken out, with a second signature, or under another key", async () => {
    expect(await failuresOf({ ...full, samples: bare.samples })).toEqual([
      "The bundle should hold 2 transcripts, and holds 0.",
    ]);
    const stranger = new NoteSigner(signer.name, Buffer.alloc(32, 7));
    const signature = full.attestation.signature + stranger.sign(["text"]).split("\n\n")[1];
    expect(await failuresOf({ ...full, attestation: { ...full.attestation, signature } })).toHaveLength(1);
    expect((await verifyWith(stranger.verifierKey, full)).failures[0]).toMatch(/not among the trusted keys/);
  });
});

describe("the holder of the signing key", () => {
  async function acceptedAlterations(section, sign) {
    const accepted = [];
    for (const [what, altered] of alterations(bare[section], section)) {
      if ((await failuresOf(sign(signer, { ...bare, [section]: altered }))).length === 0) accepted.push(what);
    }
    return accepted;
  }

  it("cannot change the run or a proved row without rewriting the log", async () => {
    expect(await failuresOf(resigned(signer, bare))).toEqual([]);
    expect(await acceptedAlterations("run", resigned)).toEqual([]);
    const accepted = await acceptedAlterations("attestation", resigned);
    expect(accepted.filter((what) => /\/(row|hashes|checkpoint|seq|ok)\b/.test(what))).toEqual([]);
  });

  it("cannot misstate a figure or a decision even then; only the gate's wording is free", async () => {
    expect(await failuresOf(forged(signer, bare))).toEqual([]);
    expect(await acceptedAlterations("results", forged)).toEqual([]);
    expect((await acceptedAlterations("gate", forged)).sort()).toEqual([
      "gate/checks/0/reason changed",
      "gate/reason changed",
    ]);
    const flattered = structuredClone(bare);
    flattered.run.criterion.calibration.kappa = flattered.instrument.criterion_snapshot.calibration.kappa = 1.5;
    expect(await failuresOf(forged(signer, flattered))).toEqual([
      expect.stringMatching(/^run.criterion.calibration.kappa is 1.5/),
    ]);
  });
});
