import { env } from "cloudflare:workers";
import { expect, it } from "vitest";
import { signerOf } from "../../../src/audit/signing-keys.ts";
import { tenantOf } from "../../../src/platform/tenant.ts";
import { alterations, forged, resigned, verifyWith, withKeysReversed } from "../../support/bundles.ts";
import { jcsDigest } from "../../support/rfc.ts";
import { draw, judged, labelAll, said } from "../../support/spot-checks.ts";

/** One round is done, and the next is open. */
const { api, run: start } = await judged({ calibrated: false });
const outputs = (n) => ({ old: said(true), new: said(n % 2 === 0, n % 4 < 3) });
const run = await start(24, outputs, { gate: { noninferiority_margin: 0.1 } });
await labelAll(api, await draw(api, run, { size: 20 }));
await draw(api, run);
const bundle = (await api.get(`/v1/evals/${run.id}/evidence`)).body;
const signer = signerOf(tenantOf(env, api.id));
const failuresOf = async (each) => (await verifyWith(signer.verifierKey, each)).failures;

async function accepted(section, sign) {
  const found = [];
  for (const [what, altered] of alterations(section))
    if ((await failuresOf(sign(altered))).length === 0) found.push(what);
  return found;
}

it("a bundle keeps its frozen gate, and hides which arm gave an open item", async () => {
  expect([bundle.bundle_v, bundle.gate.decision, bundle.spot_checks.gate.decision]).toEqual([2, "refused", "fail"]);
  expect(bundle.spot_checks.records.map(({ done }) => done?.samples.length)).toEqual([20, undefined]);
  expect(await failuresOf(withKeysReversed(bundle))).toEqual([]);
});

it("each altered value of a spot check is rejected, even signed afresh, but for the gate's wording", async () => {
  const { spot_checks, ...without } = bundle;
  expect([...alterations(spot_checks)].length).toBeGreaterThan(700);
  const wording = await accepted(spot_checks, (spot_checks) => resigned(signer, { ...bundle, spot_checks }));
  expect(wording.sort()).toEqual(["/gate/checks/0/reason changed", "/gate/reason changed"]);
  for (const [what, altered] of alterations(spot_checks)) {
    if (wording.includes(what)) expect(await failuresOf({ ...bundle, spot_checks: altered })).not.toEqual([]);
  }
  expect(await failuresOf(resigned(signer, without))).toEqual([expect.stringContaining("leaves out a spot check")]);
}, 180_000);

/** With digests and a log made up to fit. */
function relogged(change) {
  const copy = structuredClone(bundle);
  const [first] = copy.spot_checks.records;
  change(first);
  first.draw.samples_digest = jcsDigest(first.done.samples);
  first.done.outcome.labels_digest = jcsDigest(first.done.labels);
  const events = copy.spot_checks.records.flatMap(({ id: subject, draw, done }) => [
    { type: "spot_check.drawn", subject, data: draw },
    ...(done ? [{ type: "spot_check.done", subject, data: done.outcome }] : []),
  ]);
  return forged(signer, copy, events);
}

it("not even a rewritten log hides a chosen sample, or a figure that does not follow", async () => {
  expect(await failuresOf(relogged(() => {}))).toEqual([]);
  const { samples, outcome } = bundle.spot_checks.records[0].done;
  const undrawn = bundle.samples.lineage.find(({ index }) => !samples.some((each) => each.index === index)).index;
  const chosen = relogged(({ done }) => Object.assign(done.samples[0], { index: undrawn }));
  expect(await failuresOf(chosen)).toEqual([expect.stringContaining("not the ones that its seed draws")]);
  const flattered = relogged(({ done }) =>
    Object.assign(
      done.labels.find(({ verdict }) => verdict === "fail"),
      { verdict: "pass" },
    ),
  );
  expect((await failuresOf(flattered))[0]).toMatch(/results.per_model\[1\].*but the run gives/);
  expect(
    await accepted(outcome.results, (results) => relogged(({ done }) => Object.assign(done.outcome, { results }))),
  ).toEqual([]);
});
