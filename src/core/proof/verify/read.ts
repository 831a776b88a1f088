import { z } from "zod";
import { digestOf } from "../../digest.ts";
import { FailurePicker } from "../../report/failures.ts";
import type { Results } from "../../results/schema.ts";
import { Tally } from "../../results/tally.ts";
import { SampleLineage, splitText } from "../../run/lineage.ts";
import type { RunSpec } from "../../run/spec.ts";
import { BUNDLE_VERSION, Bundle, contentDigest, LineageHasher } from "../bundle.ts";
import { splitBundle } from "./split.ts";

/** Gives a bundle's bytes. It is called a second time only if the keys were reordered to put `run` after `samples`. */
export type BundleSource = () => AsyncIterable<Uint8Array>;

export interface Reading {
  /** With every member that the file has, but for the lineage's entries. */
  bundle: Bundle;
  lineageDigest: string;
  /** Computed from the lineage. */
  results: Results;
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
  readonly tally: Tally;
  readonly picker: FailurePicker;
  #index = 0;

  constructor(run: RunSpec) {
    this.tally = new Tally(run);
    this.picker = new FailurePicker(run);
  }

  add(value: unknown): void {
    const index = this.#index++;
    const sample = requireShape(SampleLineage, value, ["samples", "lineage", index]);
    if (sample.index !== index) throw new Error(`Sample ${sample.index} stands where sample ${index} should.`);
    const { entry, content } = "salt" in sample ? splitText(sample) : { entry: sample, content: null };
    this.hasher.add(entry);
    this.tally.add(entry);
    this.picker.add(entry);
    if (!content) return;
    this.transcripts.count++;
    if (contentDigest(content) !== entry.content_digest) this.transcripts.mismatched.push(index);
  }
}

export async function readBundle(source: BundleSource, knownRun?: Bundle["run"]): Promise<Reading> {
  let pass: LineagePass | undefined;
  const document = await splitBundle(source(), ({ run = knownRun, bundle_v = BUNDLE_VERSION }) => {
    requireKnownVersion(bundle_v);
    pass = run === undefined ? undefined : new LineagePass(requireShape(Bundle.shape.run, run, ["run"]));
    return (entry) => pass?.add(entry);
  });
  const bundle = requireShape(Bundle, document);
  if (knownRun && digestOf(knownRun) !== digestOf(bundle.run))
    throw new Error("The file changed while it was being read.");
  if (!pass) return readBundle(source, bundle.run);
  const { hasher, tally, picker, transcripts } = pass;
  return { bundle, lineageDigest: hasher.digest(), results: tally.results(), picker, transcripts };
}

function requireKnownVersion(version: unknown): void {
  if (version === BUNDLE_VERSION) return;
  throw new Error(`bundle_v is not ${BUNDLE_VERSION}. If a newer Assay wrote it, verify it with that release.`);
}
