import { KB } from "../core/limits.ts";
import type { Problem } from "../core/proof/attestation.ts";
import { contentDigest, LineageHasher } from "../core/proof/bundle.ts";
import type { SampleContent } from "../core/run/lineage.ts";
import { withText } from "../core/run/lineage.ts";
import type { StoredSample } from "../core/v1/lift.ts";
import { LINEAGE_BLOCKS_AT_ONCE, readLines } from "../engine/read-samples.ts";
import type { RunFiles } from "../engine/run-files.ts";
import { logFault } from "../platform/errors.ts";
import { readInOrder } from "../platform/overlap.ts";

const PIECE_CHARACTERS = 64 * KB;

/** Writes a run's stored samples as the members of a JSON list, and checks them on the way. */
export class LineageExport {
  readonly #files: RunFiles;
  readonly #withContent: boolean;
  readonly #hasher = new LineageHasher();
  /** The first of each kind. */
  readonly #problems = new Map<Problem["kind"], Problem>();
  #count = 0;

  constructor(files: RunFiles, withContent: boolean) {
    this.#files = files;
    this.#withContent = withContent;
  }

  /** Holds one block of content at a time. What cannot be read is left out, so that the document stays valid JSON. */
  async *pieces(blockCount: number): AsyncGenerator<string> {
    let piece = "";
    const read = (block: number) =>
      Promise.all([
        this.#read(this.#files.lineage(block)),
        this.#withContent ? this.#read(this.#files.content(block)) : [],
      ]);
    const atOnce = this.#withContent ? 1 : LINEAGE_BLOCKS_AT_ONCE;
    for await (const [lines, contents] of readInOrder(Array(blockCount).keys(), atOnce, read)) {
      if (lines.length === 0) this.#report("lineage_unreadable");
      for (const [offset, line] of lines.entries()) {
        piece += this.#member(line, contents[offset]);
        if (piece.length < PIECE_CHARACTERS) continue;
        yield piece;
        piece = "";
      }
    }
    yield piece;
  }

  /** What was found, once every piece has been written. */
  outcome(claimedDigest: string | undefined): { digest: string; problems: Problem[] } {
    const digest = this.#hasher.digest();
    const isWhole = !this.#problems.has("lineage_unreadable");
    const isEdited = isWhole && claimedDigest !== undefined && digest !== claimedDigest;
    const edits: Problem[] = isEdited ? [{ seq: null, kind: "lineage_edited" }] : [];
    return { digest, problems: [...edits, ...this.#problems.values()] };
  }

  #read(path: string): Promise<string[]> {
    return readLines(this.#files, path).catch((error: unknown) => {
      logFault("evidence_unreadable", error, { path });
      return [];
    });
  }

  #member(line: string, contentLine: string | undefined): string {
    let entry: StoredSample;
    try {
      entry = JSON.parse(line);
    } catch {
      this.#report("lineage_unreadable");
      return "";
    }
    this.#hasher.addLine(line);
    const text = this.#withContent ? (this.#withTranscript(entry, contentLine) ?? line) : line;
    return `${this.#count++ > 0 ? "," : ""}\n${text}`;
  }

  #withTranscript(entry: StoredSample, contentLine: string | undefined): string | undefined {
    try {
      const content: SampleContent = JSON.parse(contentLine ?? "null");
      const sample = JSON.stringify({ ...withText(entry, content), salt: content.salt });
      if (contentDigest(content) !== entry.content_digest) this.#report("transcript_edited");
      return sample;
    } catch {
      this.#report("transcript_unreadable");
      return undefined;
    }
  }

  #report(kind: Problem["kind"]): void {
    if (!this.#problems.has(kind)) this.#problems.set(kind, { seq: null, kind, sample_index: this.#count });
  }
}
