import { signDocument } from "../../src/core/proof/attestation.ts";
import { EMPTY_CHAIN, parseRow, rowAfter } from "../../src/core/proof/chain.ts";
import { parseVerifierKey, signCheckpoint } from "../../src/core/proof/note.ts";
import { verifyBundle } from "../../src/core/proof/verify/verify.ts";
import { jcsDigest, MTH, PATH } from "./rfc.ts";

/** A bundle, or its text, as a source that gives `size` bytes at a time. */
export function sourceOf(bundle, size = 4096) {
  const bytes = Buffer.from(typeof bundle === "string" ? bundle : JSON.stringify(bundle));
  return async function* () {
    for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
  };
}

export function verifyWith(key, bundle, previous?) {
  return verifyBundle(sourceOf(bundle), { keys: [parseVerifierKey(key)], previous });
}

/** Verifies a bundle, or its text, under the key that the workspace publishes. */
export async function verifyOffline(api, bundle, previous?) {
  return verifyWith((await api.get("/v1/audit/key")).body.verifier_key, bundle, previous);
}

/** As the holder of the signing key could issue it. */
export function resigned(signer, { attestation: { signature, ...attestation }, ...sections }) {
  const samples = { ...sections.samples, lineage: jcsDigest(sections.samples.lineage) };
  return { ...sections, attestation: signDocument(signer, { ...sections, samples }, attestation) };
}

/** With a log made up to fit it: the run's two rows, and then `later`. */
export function forged(signer, bundle, later = []) {
  const { status, finished_at, ...run } = bundle.run;
  const lineage_digest = jcsDigest(bundle.samples.lineage);
  const claim_digest = jcsDigest({ run, finished_at, results: bundle.results, gate: bundle.gate, lineage_digest });
  const ofRun = [
    { type: "run.started", data: { run_digest: jcsDigest(run) } },
    { type: "run.finished", data: { claim_digest } },
  ];
  const rows = [];
  for (const event of [...ofRun, ...later]) {
    rows.push(rowAfter(rows.at(-1) ?? EMPTY_CHAIN, { at: finished_at, actor: "author", subject: run.id, ...event }));
  }
  const hashes = rows.map(({ hash }) => hash);
  const [opening, closing, ...others] = rows.map((row, at) => ({ row: parseRow(row), hashes: PATH(at, hashes) }));
  const attestation = {
    ...bundle.attestation,
    chain_head: { seq: rows.length, last_hash: hashes.at(-1) },
    checkpoint: signCheckpoint(signer, { size: rows.length, root: MTH(hashes) }),
    inclusion_proof: closing,
    related_proofs: [opening, ...others],
  };
  return resigned(signer, { ...bundle, attestation });
}

function changed(value) {
  if (typeof value === "string") return /^[0-9a-f]{64}$/.test(value) ? [...value].reverse().join("") : `${value}\ufeff`;
  if (typeof value === "number") return value + (Number.isInteger(value) ? 1 : 1e-6);
  return typeof value === "boolean" ? !value : 0;
}

/** Every document that differs from `value` by one value changed, removed or added, each with what was done. */
export function* alterations(value, path = "") {
  if (typeof value !== "object" || value === null) return yield [`${path} changed`, changed(value)];
  const isList = Array.isArray(value);
  yield [`${path} added to`, isList ? [...value, value.at(-1) ?? 0] : { ...value, added: 0 }];
  for (const [key, member] of Object.entries(value)) {
    const { [key]: _, ...others } = value;
    yield [`${path}/${key} removed`, isList ? Object.values(others) : others];
    for (const [what, altered] of alterations(member, `${path}/${key}`)) {
      yield [what, isList ? value.with(key, altered) : { ...value, [key]: altered }];
    }
  }
}

export function withKeysReversed(value) {
  if (Array.isArray(value)) return value.map(withKeysReversed);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .reverse()
      .map(([key, member]) => [key, withKeysReversed(member)]),
  );
}
