import { z } from "zod";
import { digestOf } from "../../digest.ts";
import { stopsAt } from "../../gate/decide.ts";
import { FailurePicker } from "../../report/failures.ts";
import { Tallier, type Tally } from "../../results/tally.ts";
import { splitText } from "../../run/lineage.ts";
import { type SampleRecord, sampleRecord } from "../../run/records.ts";
import type { RunSpec } from "../../run/spec.ts";
import type { StoredRecord, StoredSample } from "../../v1/lift.ts";
import { liftSample, liftSpec } from "../../v1/lift.ts";
import type { StoredBundle } from "../../v1/rules.ts";
import { BUNDLE_VERSIONS, bundledSpec, shapesOf } from "../../v1/rules.ts";
import { BUNDLE_VERSION, contentDigest, LineageHasher } from "../bundle.ts";
import { splitBundle } from "./split.ts";

/** Gives a bundle's bytes. It is called a second time only if the keys were reordered to put `run` after `samples`. */
export type BundleSource = () => AsyncIterable<Uint8Array>;

export interface Reading {
  /** With every member that the file has, but for the lineage's entries. */
  bundle: StoredBundle;
  lineageDigest: string;
  spec: RunSpec;
  /** Computed from the lineage. */
  tally: Tally;
  tallier: Tallier;
  picker: FailurePicker;
  transcripts: { count: number; mismatched: number[] };
}

/** Throws if `value` does not fit. It gives the value itself, because a parsed copy would hide an added member. */
export function requireShape<S extends z.ZodType>(schema: S, value: unknown, path: PropertyKey[] = []): z.infer<S> {
  const issue = schema.safeParse(value).error?.issues[0];
  if (!issue) return value as z.infer<S>;
  const where = z.core.toDotPath([...path, ...issue.path]) || "The document";
  throw new Error(`${where} is not what a bundle holds there. ${issue.message}.`);
}

/** Passes over the entries once, keeping only digests and counts. */
class LineagePass {
  readonly hasher = new LineageHasher();
  readonly transcripts: Reading["transcripts"] = { count: 0, mismatched: [] };
  readonly tallier: Tallier;
  readonly #spec: RunSpec;
  readonly #shape: z.ZodType<StoredSample>;
  readonly picker: FailurePicker;
  #index = 0;

  constructor(run: StoredRecord) {
    this.#spec = liftSpec(run);
    this.#shape = shapesOf({ run }).sample;
    this.tallier = new Tallier(this.#spec);
    this.picker = new FailurePicker(this.#spec);
  }

  add(value: unknown): void {
    const index = this.#index++;
    const sample = requireShape(this.#shape, value, ["samples", "lineage", index]);
    if (sample.index !== index) throw new Error(`Sample ${sample.index} stands where sample ${index} should.`);
    if (this.#spec.looks?.includes(index) && stopsAt(this.#spec, this.tallier.tally()))
      throw new Error(`The run went on after ${index} samples, where its gate was decided.`);
    const { entry, content } = "salt" in sample ? splitText(sample) : { entry: sample, content: null };
    this.hasher.add(entry);
    const lifted = liftSample(this.#spec, entry);
    this.tallier.add(lifted);
    this.picker.add(lifted);
    if (shorthandOf(lifted) !== shorthandOf(sampleRecord(this.#spec, lifted))) {
      throw new Error(`The verdicts, metrics or outcomes of sample ${index} do not follow from its scores.`);
    }
    if (!content) return;
    this.transcripts.count++;
    if (contentDigest(content) !== entry.content_digest) this.transcripts.mismatched.push(index);
  }
}

export async function readBundle(source: BundleSource, knownRun?: StoredBundle["run"]): Promise<Reading> {
  let pass: LineagePass | undefined;
  const document = await splitBundle(source(), ({ run = knownRun, bundle_v = BUNDLE_VERSION }) => {
    requireKnownVersion(bundle_v);
    pass = run === undefined ? undefined : new LineagePass(requireShape(shapesOf({ run }).run, run, ["run"]));
    return (entry) => pass?.add(entry);
  });
  const bundle = requireShape(shapesOf(Object(document)).bundle, document);
  if (knownRun && digestOf(knownRun) !== digestOf(bundle.run))
    throw new Error("The file changed while it was being read.");
  if (!pass) return readBundle(source, bundle.run);
  const { hasher, tallier, picker, transcripts } = pass;
  return {
    bundle,
    spec: bundledSpec(bundle),
    lineageDigest: hasher.digest(),
    tally: tallier.tally(),
    tallier,
    picker,
    transcripts,
  };
}

function shorthandOf({ arms, comparisons }: SampleRecord): string {
  const ofArms = arms.map(({ verdict, metrics }) => [verdict, Object.entries(metrics).sort()]);
  return JSON.stringify([ofArms, comparisons.map(({ outcome }) => outcome)]);
}

function requireKnownVersion(version: unknown): void {
  if (BUNDLE_VERSIONS.includes(version as number)) return;
  throw new Error(
    `bundle_v is not ${BUNDLE_VERSIONS.join(" or ")}. If a newer Assay wrote it, verify it with that release.`,
  );
}
