import { createPrivateKey, createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import { sha256Hex } from "../digest.ts";
import { InputError } from "../input.ts";
import type { TreeHead } from "./merkle.ts";

// Signed notes with Ed25519 keys, as in c2sp.org/signed-note.

const ED25519_TYPE = Buffer.of(1);
/** The DER that precedes an Ed25519 seed, and a public key (RFC 8410). */
const PKCS8_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");
const SPKI_PREFIX = Buffer.from("302a300506032b6570032100", "hex");
const MAX_SIGNATURES = 100;

export interface VerifierKey {
  name: string;
  /** Four bytes in hex. */
  id: string;
  publicKey: KeyObject;
}

function keyId(name: string, typedKey: Uint8Array): string {
  return sha256Hex(Buffer.concat([Buffer.from(`${name}\n`), typedKey])).slice(0, 8);
}

/** Node's decoder skips what it does not understand, which would let many texts stand for one signature. */
export function strictBase64(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, "base64");
  return bytes.toString("base64") === text ? bytes : undefined;
}

export class NoteSigner {
  readonly name: string;
  /** `NAME+ID+KEY`. */
  readonly verifierKey: string;
  readonly #id: string;
  readonly #privateKey: KeyObject;

  constructor(name: string, seed: Uint8Array) {
    this.#privateKey = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: "der", type: "pkcs8" });
    const spki = createPublicKey(this.#privateKey).export({ format: "der", type: "spki" });
    const typedKey = Buffer.concat([ED25519_TYPE, spki.subarray(SPKI_PREFIX.length)]);
    this.name = name;
    this.#id = keyId(name, typedKey);
    this.verifierKey = `${name}+${this.#id}+${typedKey.toString("base64")}`;
  }

  /** The signed note whose text is these lines. */
  sign(lines: string[]): string {
    const text = `${lines.join("\n")}\n`;
    const signature = Buffer.concat([Buffer.from(this.#id, "hex"), sign(null, Buffer.from(text), this.#privateKey)]);
    return `${text}\n— ${this.name} ${signature.toString("base64")}\n`;
  }
}

/** Its errors never quote the text, which may be a secret given by mistake. */
export function parseVerifierKey(text: string): VerifierKey {
  const [, name = "", id = "", encoded = ""] = /^([^\s+]+)\+([0-9a-f]{8})\+(\S+)$/.exec(text) ?? [];
  const typedKey = strictBase64(encoded);
  const remedy = "Copy verifier_key whole from GET /v1/audit/key.";
  if (typedKey?.length !== 33 || typedKey[0] !== ED25519_TYPE[0]) {
    throw new InputError(`A key is not an Ed25519 verifier key of the form NAME+ID+KEY. ${remedy}`);
  }
  if (keyId(name, typedKey) !== id) throw new InputError(`The key with the id ${id} is damaged. ${remedy}`);
  const spki = Buffer.concat([SPKI_PREFIX, typedKey.subarray(1)]);
  return { name, id, publicKey: createPublicKey({ key: spki, format: "der", type: "spki" }) };
}

/** `fault` completes a sentence that starts with the note's name. */
export type Opened<T> = (T & { fault?: undefined }) | { fault: string };

interface Note {
  lines: string[];
  signer: VerifierKey;
  signatureCount: number;
}

/** Gives the note's text only if one of `keys` signed it. Signatures by other keys are ignored. */
export function openNote(note: string, keys: VerifierKey[]): Opened<Note> {
  const end = note.lastIndexOf("\n\n") + 1;
  const signatures = note
    .slice(end + 1, -1)
    .split("\n", MAX_SIGNATURES + 1)
    .map(parseSignature);
  const isText = note.isWellFormed() && !/[^\n -\u{10ffff}]/u.test(note) && note.endsWith("\n");
  if (!isText || end === 0 || signatures.length > MAX_SIGNATURES || !signatures.every((each) => each !== undefined)) {
    return { fault: "is not a signed note" };
  }
  const text = note.slice(0, end);
  let signer: VerifierKey | undefined;
  for (const { name, id, bytes } of signatures) {
    const key = keys.find((each) => each.name === name && each.id === id);
    if (key && !verify(null, Buffer.from(text), key.publicKey, bytes)) {
      return { fault: "was changed after it was signed" };
    }
    signer ??= key;
  }
  if (signer) return { lines: text.slice(0, -1).split("\n"), signer, signatureCount: signatures.length };
  const signers = signatures.map(({ name, id }) => `${name}+${id}`);
  return { fault: `is signed by ${signers.join(" and ")}, which is not among the trusted keys` };
}

function parseSignature(line: string) {
  const [, name = "", encoded = ""] = /^— ([^\s+]+) (\S+)$/.exec(line) ?? [];
  const bytes = strictBase64(encoded);
  return bytes && bytes.length > 4 ? { name, id: bytes.toString("hex", 0, 4), bytes: bytes.subarray(4) } : undefined;
}

// Signed tree heads, as in c2sp.org/tlog-checkpoint.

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
