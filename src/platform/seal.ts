import { createHmac, timingSafeEqual } from "node:crypto";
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
