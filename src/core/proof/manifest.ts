// A document's signature is a signed note that lists a digest for each of its sections, so a failure can name one.
import { digestOf } from "../digest.ts";
import type { Attestation } from "./attestation.ts";
import { type NoteSigner, type Opened, openNote, type VerifierKey } from "./note.ts";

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
