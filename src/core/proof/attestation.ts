import { z } from "zod";
import { digestOf } from "../digest.ts";
import { HASH_PATTERN } from "./merkle.ts";
import { type NoteSigner, type Opened, openNote, type VerifierKey } from "./note.ts";

const Hash = z.string().regex(HASH_PATTERN, "Must be 64 lowercase hex digits");

export const AuditRow = z
  .object({
    seq: z.int().min(1),
    at: z.string(),
    actor: z.string(),
    type: z.string(),
    subject: z.string(),
    data: z.record(z.string(), z.unknown()),
    prev_hash: Hash,
    hash: Hash.describe("The SHA-256 of the row's RFC 8785 form without `hash`."),
  })
  .meta({ id: "AuditRow" });
export type AuditRow = z.infer<typeof AuditRow>;

const InclusionProof = z
  .object({
    row: AuditRow,
    hashes: z.array(Hash).describe("The RFC 9162 path from entry `row.seq - 1` to the checkpoint's root."),
  })
  .meta({ id: "InclusionProof" });
export type InclusionProof = z.infer<typeof InclusionProof>;

const ConsistencyProof = z.object({
  old_size: z.int().min(1),
  old_root: Hash,
  hashes: z.array(Hash).describe("The RFC 9162 proof from that tree to the checkpoint's."),
});
export type ConsistencyProof = z.infer<typeof ConsistencyProof>;

/** What each kind of problem means. `#` stands for its `seq`. */
const PROBLEMS = {
  row_edited: "Row # of the audit log does not match its hash.",
  row_missing: "Row # of the audit log is missing.",
  row_moved: "Row # of the audit log was written at another position.",
  link_broken: "Row # of the audit log does not link to the row before it.",
  tail_cut: "The audit log ends before row #, which its last checkpoint covers.",
  log_rewritten: "The audit log's first # rows are not the ones that its last checkpoint signed.",
  tree_damaged: "The audit log's stored Merkle tree does not give a valid proof for row #.",
  checkpoint_missing: "The checkpoint at row # is gone from the bucket.",
  checkpoint_invalid: "The last checkpoint in the bucket does not carry this log's signature.",
  log_unavailable: "The audit log or its last checkpoint could not be read or stored, so nothing was checked.",
  event_missing: "The audit log lacks a row that this evidence rests on.",
  claim_unreadable: "The run's stored claim is missing or could not be read.",
  claim_edited: "The run's stored claim does not match the digest in row #.",
  results_edited: "The run's stored results are not the ones that it finished with.",
  summary_edited: "The run's summary in the database, which the gate reads, was edited.",
  approval_edited: "The stored approval, report or template version is not the one that the audit log recorded.",
  spot_check_edited: "A stored spot check is missing, or is not the one that the audit log recorded.",
  lineage_unreadable: "Part of the run's stored lineage is missing or could not be read.",
  lineage_edited: "The run's stored lineage does not match the digest in its claim.",
  transcript_unreadable: "A stored transcript is missing or could not be read.",
  transcript_edited: "A stored transcript does not match the digest in its lineage entry.",
};

const Problem = z.object({
  seq: z.int().nullable().describe("The row concerned, if there is one."),
  kind: z.enum(Object.keys(PROBLEMS) as (keyof typeof PROBLEMS)[]),
  sample_index: z.int().optional().describe("The first sample concerned, where that is known."),
});
export type Problem = z.infer<typeof Problem>;

export const Attestation = z
  .object({
    ok: z.boolean(),
    reason: z.string().nullable().describe("The first problems in words. Null when `ok`."),
    checked_rows: z.int(),
    problems: z.array(Problem),
    chain_head: z.object({ seq: z.int(), last_hash: z.string() }).nullable(),
    checkpoint: z.string().nullable().describe("Signed over `chain_head`; if the log is at fault, the last good one."),
    inclusion_proof: InclusionProof.nullable().describe("Of the run's closing row."),
    related_proofs: z.array(InclusionProof).describe("Of the other rows that the evidence rests on."),
    consistency_proof: ConsistencyProof.nullable().describe("Given with `extends`."),
    signature: z.string().describe("A signed note that lists the digest of each section of the document."),
  })
  .meta({ id: "Attestation" });
export type Attestation = z.infer<typeof Attestation>;

const PROBLEMS_IN_REASON = 5;

export function outcomeOf(problems: Problem[]): Pick<Attestation, "ok" | "reason" | "problems"> {
  const sentences = problems.slice(0, PROBLEMS_IN_REASON).map(({ seq, kind, sample_index }) => {
    const where = sample_index === undefined ? "" : ` It starts at sample ${sample_index}.`;
    return PROBLEMS[kind].replace("#", String(seq)) + where;
  });
  const remedy = "If another try finds the same, restore the data from a backup.";
  const ok = problems.length === 0;
  return { ok, reason: ok ? null : [...sentences, remedy].join(" "), problems };
}

// A document's signature is a signed note that lists a digest for each of its sections, so a failure can name one.

/** No checkpoint starts with this line, because an origin has no spaces: neither can pass for the other. */
const TITLE = "Assay evidence v1";

type Sections = Record<string, unknown>;
type Unsigned = Omit<Attestation, "signature">;

function manifestOf(sections: Sections, attestation: Unsigned): Map<string, string> {
  const members = Object.entries({ ...sections, attestation }).sort(([a], [b]) => (a < b ? -1 : 1));
  return new Map(members.map(([name, value]) => [name, digestOf(value)]));
}

/** In `sections`, `samples.lineage` is the digest of the list, which may be too large to hold. */
export function signDocument(signer: NoteSigner, sections: Sections, attestation: Unsigned): Attestation {
  const lines = [...manifestOf(sections, attestation)].map(([name, digest]) => `${digest} ${name}`);
  return { ...attestation, signature: signer.sign([TITLE, ...lines]) };
}

interface Signed {
  signer: VerifierKey;
  /** A sentence for each section that is not as it was signed. */
  changes: string[];
}

export function openDocument(sections: Sections, attestation: Attestation, keys: VerifierKey[]): Opened<Signed> {
  const { signature, ...unsigned } = attestation;
  const note = openNote(signature, keys);
  if (note.fault !== undefined) return note;
  const [title, ...lines] = note.lines;
  // Nothing covers the signature itself, so one added beside it would otherwise go unseen.
  if (title !== TITLE || note.signatureCount !== 1) return { fault: "is not the single signature of a bundle" };
  const signed = new Map(lines.map((line) => [line.slice(65), line.slice(0, 64)]));
  const found = manifestOf(sections, unsigned);
  const changes = [...new Set([...signed.keys(), ...found.keys()])].flatMap((name) => {
    if (signed.get(name) === found.get(name)) return [];
    const change = !signed.has(name) ? "added" : found.has(name) ? "changed" : "removed";
    return `The section ${JSON.stringify(name)} was ${change} after the bundle was signed.`;
  });
  return { signer: note.signer, changes };
}
