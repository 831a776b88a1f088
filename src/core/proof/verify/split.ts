// Reads a bundle of any size. This only finds where each lineage entry starts and ends, and looks for repeated keys.
// Every character then goes through JSON.parse, so the values checked are those that other programs will read.
import { InputError } from "../../input.ts";
import { Nesting, scanJson } from "../../json-text.ts";

const MAX_DEPTH = 128;
/** Of one lineage entry, and of all the rest together. */
const MAX_PART_MB = 64;
/** The document, `samples` and `lineage`. */
const LINEAGE_DEPTH = 3;

/** Called where the lineage starts, with the sections before it. Gives what takes each entry. */
export type LineageReader = (sectionsSoFar: Record<string, unknown>) => (entry: unknown) => void;

/** Gives the document with its lineage left empty. Throws an `InputError` for what is not JSON. */
export async function splitBundle(chunks: AsyncIterable<Uint8Array>, reader: LineageReader): Promise<unknown> {
  const splitter = new Splitter(reader);
  const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  for await (const chunk of chunks) splitter.write(orNotJson(() => utf8.decode(chunk, { stream: true })));
  splitter.write(orNotJson(() => utf8.decode()));
  return splitter.end();
}

function orNotJson<T>(read: () => T): T {
  try {
    return read();
  } catch {
    throw new InputError("The bundle is not complete JSON in UTF-8. If its download was cut short, export it again.");
  }
}

const parse = (text: string) => orNotJson(() => JSON.parse(text));

class Splitter {
  readonly #reader: LineageReader;
  readonly #nesting = new Nesting();
  #lineage: { take: (entry: unknown) => void; hasEntries: boolean } | undefined;
  /** The text outside the lineage's brackets. */
  #outline = "";
  #entry = "";
  /** A string that the last chunk ended inside. */
  #unfinished = "";

  constructor(reader: LineageReader) {
    this.#reader = reader;
  }

  write(chunk: string): void {
    const text = this.#unfinished + chunk;
    const nesting = this.#nesting;
    let from = 0;
    const stop = scanJson(text, 0, (mark, at, end) => {
      const closes = mark === "]" || mark === "}";
      if (this.#lineage && nesting.open.length === LINEAGE_DEPTH && (closes || mark === ",")) {
        this.#endEntry(this.#entry + text.slice(from, at), closes);
        from = closes ? at : end;
      }
      nesting.follow(mark, text, at, end);
      if (nesting.open.length > MAX_DEPTH) throw new Error(`The bundle nests more than ${MAX_DEPTH} levels deep.`);
      if (nesting.repeatedKey !== undefined) {
        throw new Error(`The key ${JSON.stringify(nesting.repeatedKey)} appears twice in one object.`);
      }
      if (mark !== "[" || !this.#isAtLineage()) return;
      this.#outline += text.slice(from, end);
      this.#lineage = { take: this.#reader(this.#parseOutline("]}}")), hasEntries: false };
      from = end;
    });
    this.#keep(text.slice(from, stop), text.slice(stop));
  }

  end(): unknown {
    return this.#parseOutline(this.#unfinished);
  }

  /** An editor may have put a byte-order mark first. Anywhere else it is text. */
  #parseOutline(ending: string) {
    return parse(this.#outline.replace(/^\uFEFF/, "") + ending);
  }

  #isAtLineage(): boolean {
    const { open } = this.#nesting;
    return open.length === LINEAGE_DEPTH && open[0]?.lastKey === "samples" && open[1]?.lastKey === "lineage";
  }

  #endEntry(text: string, isLast: boolean): void {
    if (!this.#lineage) return;
    const isEmptyList = isLast && !this.#lineage.hasEntries && /^[ \t\n\r]*$/.test(text);
    if (!isEmptyList) this.#lineage.take(parse(text));
    this.#lineage.hasEntries = true;
    this.#entry = "";
    if (isLast) this.#lineage = undefined;
  }

  #keep(scanned: string, unfinished: string): void {
    if (this.#lineage) this.#entry += scanned;
    else this.#outline += scanned;
    this.#unfinished = unfinished;
    if (Math.max(this.#entry.length, this.#outline.length) + unfinished.length > MAX_PART_MB * 2 ** 20) {
      throw new InputError(`The file holds over ${MAX_PART_MB} MB in one piece, which no bundle does. Check its name.`);
    }
  }
}
