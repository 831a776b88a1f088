import type { Verdict } from "../run/criterion.ts";
import type { ArmLineage } from "../run/lineage.ts";

/** A judge's failure sets `error` too, but leaves the answer's latency and its assertions standing. */
export function callFailed({ error, latency_ms, verdict, assertions }: ArmLineage): boolean {
  return error !== null && latency_ms === null && verdict === null && !assertions.includes(true);
}

/** All of an answer's assertions as one verdict. Null where there is no answer. */
export function assertionVerdict(entry: ArmLineage): Verdict | null {
  if (callFailed(entry)) return null;
  return entry.assertions.includes(false) ? "fail" : "pass";
}
