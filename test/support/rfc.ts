// A second, naive implementation of the published formats, written from their definitions and sharing no code with src/.
import { createHash, webcrypto } from "node:crypto";

export const sha256 = (...parts) =>
  createHash("sha256")
    .update(Buffer.concat(parts.map((part) => Buffer.from(part))))
    .digest();

/** RFC 8785. */
export function jcs(value) {
  if (Array.isArray(value)) return `[${value.map(jcs)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.keys(value)
    .sort()
    .map((key) => `${JSON.stringify(key)}:${jcs(value[key])}`)}}`;
}

export const jcsDigest = (value) => sha256(jcs(value)).toString("hex");

const split = (n) => 2 ** ((n - 1).toString(2).length - 1);

/** RFC 9162, 2.1.1. Entries and results are hex. */
export function MTH(D) {
  if (D.length === 0) return sha256().toString("hex");
  const k = split(D.length);
  const parts = D.length === 1 ? ["00", D[0]] : ["01", MTH(D.slice(0, k)), MTH(D.slice(k))];
  return sha256(Buffer.from(parts.join(""), "hex")).toString("hex");
}

/** RFC 9162, 2.1.3.1. */
export function PATH(m, D) {
  if (D.length === 1) return [];
  const k = split(D.length);
  return m < k ? [...PATH(m, D.slice(0, k)), MTH(D.slice(k))] : [...PATH(m - k, D.slice(k)), MTH(D.slice(0, k))];
}

/** RFC 9162, 2.1.4.1. */
export function PROOF(m, D, b = true) {
  if (m === D.length) return b ? [] : [MTH(D)];
  const k = split(D.length);
  if (m <= k) return [...PROOF(m, D.slice(0, k), b), MTH(D.slice(k))];
  return [...PROOF(m - k, D.slice(k), false), MTH(D.slice(0, k))];
}

/** The lines of a C2SP signed note with one signature. Throws unless the key made it. */
export async function noteLines(note, verifierKey) {
  const [, name, id, encodedKey] = /^(.*?)\+(.*?)\+(.*)$/.exec(verifierKey);
  const [, text, signerName, encodedSignature] = /^(.*\n)\n\u2014 (\S+) (\S+)\n$/s.exec(note);
  const [typedKey, signature] = [encodedKey, encodedSignature].map((each) => Buffer.from(each, "base64"));
  const key = await webcrypto.subtle.importKey("raw", typedKey.subarray(1), "Ed25519", false, ["verify"]);
  const isSigned =
    signerName === name &&
    typedKey[0] === 1 &&
    sha256(name, "\n", typedKey).toString("hex", 0, 4) === id &&
    signature.toString("hex", 0, 4) === id &&
    (await webcrypto.subtle.verify("Ed25519", key, signature.subarray(4), Buffer.from(text)));
  if (!isSigned) throw new Error("The key did not sign this note.");
  return text.split("\n").slice(0, -1);
}
