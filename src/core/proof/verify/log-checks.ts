import { digestOf } from "../../digest.ts";
import type { Attestation, InclusionProof } from "../attestation.ts";
import { openDocument } from "../attestation.ts";
import { provesConsistency, provesInclusion } from "../merkle.ts";
import type { VerifierKey } from "../note.ts";
import { type Checkpoint, openCheckpoint } from "../note.ts";
import { type CheckResult, unless } from "./check.ts";
import type { Reading } from "./read.ts";

export function signature({ bundle, lineageDigest }: Reading, keys: VerifierKey[]): CheckResult {
  const { attestation, ...sections } = bundle;
  const samples = { ...sections.samples, lineage: lineageDigest };
  const opened = openDocument({ ...sections, samples }, attestation, keys);
  if (opened.fault !== undefined) throw new Error(`The bundle's signature ${opened.fault}.`);
  const { name, id } = opened.signer;
  return {
    proves: `The key ${name}+${id} signed the bundle, and no value has changed since.`,
    failures: opened.changes,
  };
}

export function serverReport({ ok, reason, problems, checked_rows }: Attestation): CheckResult {
  return {
    proves: `The server attests that it rehashed ${checked_rows} rows of its audit log and found no fault.`,
    failures: unless(ok && problems.length === 0, `The server's own check failed. ${reason}`),
  };
}

export function requireCheckpoint(text: string | null, keys: VerifierKey[]): Checkpoint {
  const opened = openCheckpoint(text ?? "", keys);
  if (opened.fault !== undefined) throw new Error(`The checkpoint ${opened.fault}.`);
  return opened;
}

export function inclusionProofs({ inclusion_proof, related_proofs }: Attestation): InclusionProof[] {
  return inclusion_proof ? [inclusion_proof, ...related_proofs] : related_proofs;
}

export function proofs(attestation: Attestation, keys: VerifierKey[]): CheckResult {
  const head = requireCheckpoint(attestation.checkpoint, keys);
  const { chain_head, checked_rows, consistency_proof: link } = attestation;
  const inclusions = inclusionProofs(attestation);
  const rowFailures = inclusions.flatMap(({ row: { hash, ...row }, hashes }) => [
    ...unless(digestOf(row) === hash, `Audit row ${row.seq} does not match its hash.`),
    ...unless(
      provesInclusion(hashes, hash, row.seq - 1, head),
      `Audit row ${row.seq} is not in the checkpoint's tree.`,
    ),
  ]);
  const isWhole = chain_head?.seq === head.size && checked_rows >= head.size;
  const isLinked = !link || provesConsistency(link.hashes, { size: link.old_size, root: link.old_root }, head);
  const seqs = inclusions.map(({ row }) => row.seq).sort((a, b) => a - b);
  return {
    proves: `Rows ${new Intl.ListFormat("en").format(seqs.map(String))} are in the log ${head.origin}, as signed at row ${head.size}.`,
    failures: [
      ...rowFailures,
      ...unless(isWhole, `The checkpoint covers ${head.size} rows, which is not what the server says it checked.`),
      ...unless(isLinked, "The consistency proof does not lead to the checkpoint."),
    ],
  };
}

export function extension(attestation: Attestation, earlier: Checkpoint, keys: VerifierKey[]): CheckResult {
  const head = requireCheckpoint(attestation.checkpoint, keys);
  const link = attestation.consistency_proof;
  if (earlier.origin !== head.origin) throw new Error(`The earlier checkpoint is of another log, ${earlier.origin}.`);
  if (earlier.size > head.size) {
    throw new Error(`The log has ${head.size} rows and had ${earlier.size}: it was cut, or the two files are swapped.`);
  }
  const path = earlier.size === head.size ? [] : link?.old_size === earlier.size && link.hashes;
  if (!path)
    throw new Error(`The bundle has no proof from row ${earlier.size}. Export it with ?extends=${earlier.size}.`);
  return {
    proves: `The log extends the earlier one: its first ${earlier.size} rows are unchanged.`,
    failures: unless(
      provesConsistency(path, earlier, head),
      `The log does not extend the earlier one: its first ${earlier.size} rows were rewritten.`,
    ),
  };
}
