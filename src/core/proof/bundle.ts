import { createHash } from "node:crypto";
import { z } from "zod";
import { canonicalJson, digestOf } from "../digest.ts";
import { Gate } from "../gate/schema.ts";
import { KB } from "../limits.ts";
import { Results } from "../results/schema.ts";
import { CriterionSnapshot } from "../run/criterion.ts";
import type { SampleContent } from "../run/lineage.ts";
import { RunRecord } from "../run/records.ts";
import { SpotSection } from "../spot/schema.ts";
import type { StoredRecord, StoredResults, StoredSample } from "../v1/lift.ts";
import type { StoredGate } from "../v1/rules.ts";
import { Attestation } from "./attestation.ts";

/** All that a finished run asserts. Its closing row in the audit log holds the digest. */
export interface Claim {
  run: StoredRecord;
  finished_at: string;
  results: StoredResults;
  gate: StoredGate | null;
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
  /** An update costs as much as hashing several lines, so they are gathered. */
  #unhashed = "";

  /** Gives the entry's RFC 8785 line, without a newline. */
  add(entry: StoredSample): string {
    const line = canonicalJson(entry);
    this.addLine(line);
    return line;
  }

  /** For an entry that is in that form already. */
  addLine(line: string): void {
    this.#unhashed += this.#separator + line;
    this.#separator = ",";
    if (this.#unhashed.length < 64 * KB) return;
    this.#hash.update(this.#unhashed);
    this.#unhashed = "";
  }

  digest(): string {
    return this.#hash.copy().update(`${this.#unhashed}]`).digest("hex");
  }
}

/** A change to what is hashed, or to how a figure is computed, needs a new version. A new field does not. */
export const BUNDLE_VERSION = 2;
export const RUN_EVIDENCE = "assay.eval.evidence";

export const Finished = z.object({ status: z.literal("DONE"), finished_at: z.string() });

/** The sections that every kind of evidence has. */
export const Bundle = z.object({
  object: z.string(),
  bundle_v: z.literal(BUNDLE_VERSION),
  generated_at: z.string(),
  run: RunRecord.extend(Finished.shape),
  results: Results,
  gate: Gate.nullable().describe("The decision under the run's own thresholds, when it ended."),
  spot_checks: SpotSection.optional().describe("The run's spot checks as they stand at the export, if it has any."),
  instrument: z.object({
    judge_model: z.string().nullable(),
    judge_prompt: z.string().nullable(),
    criterion_snapshot: CriterionSnapshot.nullable(),
    certificate: z.unknown(),
  }),
  content: z.object({
    included: z.boolean(),
    reason: z
      .enum(["not_requested", "logging_disabled", "not_stored", "erased", "included"])
      .describe("The first that applies. Logging must be on now and have been on at the start, and nothing erased."),
  }),
  samples: z.object({ count: z.int(), lineage: z.array(z.unknown()) }),
  attestation: Attestation,
});
export type Bundle = z.infer<typeof Bundle>;

/** The part of `instrument` that the run fixed. */
export function instrumentOf({ criterion, judge_model, rubric }: StoredRecord) {
  return {
    judge_model: criterion?.judge_model ?? judge_model,
    judge_prompt: criterion?.judge_prompt ?? rubric,
    criterion_snapshot: criterion,
  };
}
