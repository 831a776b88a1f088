import { createHash } from "node:crypto";
import { canonicalJson, digestOf } from "../digest.ts";
import type { Gate } from "../gate/schema.ts";
import type { Results } from "../results/schema.ts";
import type { FrozenRun } from "../run/frozen-run.ts";
import type { SampleContent, SampleLineage } from "../run/lineage.ts";

/** All that a finished run asserts. Its closing row in the audit log holds the digest. */
export interface Claim {
  run: FrozenRun;
  finished_at: string;
  results: Results;
  gate: Gate | null;
  lineage_digest: string;
}

export function claimDigest(claim: Claim): string {
  return digestOf(claim);
}

/** The content holds its own random salt, so the digest of withheld text gives no way to guess it. */
export function contentDigest(content: SampleContent): string {
  return digestOf(content);
}

export function openingEventId(runId: string): string {
  return `${runId}.started`;
}

export function closingEventId(runId: string): string {
  return `${runId}.finished`;
}

/** Computes `digestOf(lineage)` one entry at a time, so that the lineage is never whole in memory. */
export class LineageHasher {
  readonly #hash = createHash("sha256").update("[");
  #separator = "";

  /** Gives the entry's RFC 8785 line, without a newline. */
  add(entry: SampleLineage): string {
    const line = canonicalJson(entry);
    this.addLine(line);
    return line;
  }

  /** For an entry that is in that form already. */
  addLine(line: string): void {
    this.#hash.update(this.#separator + line);
    this.#separator = ",";
  }

  digest(): string {
    return this.#hash.copy().update("]").digest("hex");
  }
}
