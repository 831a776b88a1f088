// Signed tree heads, as in c2sp.org/tlog-checkpoint.
import type { TreeHead } from "./merkle.ts";
import { type NoteSigner, type Opened, openNote, strictBase64, type VerifierKey } from "./note.ts";

export interface Checkpoint extends TreeHead {
  origin: string;
}

/** The log's origin is its key's name. */
export function signCheckpoint(signer: NoteSigner, { size, root }: TreeHead): string {
  return signer.sign([signer.name, String(size), Buffer.from(root, "hex").toString("base64")]);
}

export function openCheckpoint(text: string, keys: VerifierKey[]): Opened<Checkpoint> {
  const note = openNote(text, keys);
  if (note.fault !== undefined) return note;
  const [origin = "", size = "", encodedRoot = ""] = note.lines;
  const root = strictBase64(encodedRoot);
  if (!/^(0|[1-9]\d{0,14})$/.test(size) || root?.length !== 32) return { fault: "is not a checkpoint" };
  // A server's workspaces share one key pair, and a signature does not cover the key's name.
  if (origin !== note.signer.name) return { fault: `belongs to the log ${origin}, not to ${note.signer.name}` };
  return { origin, size: Number(size), root: root.toString("hex") };
}
