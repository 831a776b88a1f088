import { createCipheriv, createDecipheriv, createHmac, hash, randomBytes, timingSafeEqual } from "node:crypto";
import type { Env } from "./env.ts";

/** A keyed digest of `text`. `context` says what and whose the text is, so that a seal fits nothing else. */
export function seal(env: Env, context: string, text: string): string {
  return createHmac("sha256", env.ASSAY_SEAL_KEY).update(`${context}\n`).update(text).digest("hex");
}

export function isSealed(env: Env, context: string, text: string, claimedSeal: string): boolean {
  const expected = Buffer.from(seal(env, context, text));
  const claimed = Buffer.from(claimedSeal);
  return expected.length === claimed.length && timingSafeEqual(expected, claimed);
}

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** The key of the secrets that the server keeps. */
export function cipherKey(env: Env): Buffer {
  return hash("sha256", env.ASSAY_ENCRYPTION_KEY, "buffer");
}

/** The result can be decrypted only with the same key and `owner`, so it cannot be moved to another row. */
export function encrypt(key: Buffer, owner: string, text: string): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce).setAAD(Buffer.from(owner));
  const bytes = Buffer.concat([cipher.update(text, "utf8"), cipher.final()]);
  return Buffer.concat([nonce, bytes, cipher.getAuthTag()]).toString("base64url");
}

export function decrypt(key: Buffer, owner: string, encrypted: string): string {
  const bytes = Buffer.from(encrypted, "base64url");
  const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES));
  decipher.setAAD(Buffer.from(owner)).setAuthTag(bytes.subarray(-TAG_BYTES));
  return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
}
