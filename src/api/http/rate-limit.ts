import { LRUCache } from "lru-cache";
import { RATE_BURST_SECONDS, REQUESTS_PER_SECOND } from "../../core/limits.ts";
import { ApiError } from "../../platform/errors.ts";

/** For each key and kind, the time at which its allowance is whole again (the generic cell rate algorithm). */
const restoredAt = new LRUCache<string, number>({ max: 20_000 });

export function spendRequest(keyId: string, kind: keyof typeof REQUESTS_PER_SECOND): void {
  const now = Date.now();
  const bucket = `${kind} ${keyId}`;
  const next = Math.max(restoredAt.get(bucket) ?? 0, now) + 1000 / REQUESTS_PER_SECOND[kind];
  if (next - now > RATE_BURST_SECONDS * 1000) {
    throw new ApiError("rate_limited", `This key is over ${REQUESTS_PER_SECOND[kind]} ${kind}s a second. Slow down.`);
  }
  restoredAt.set(bucket, next);
}
