// Reads a bundle of any size. This only finds where each lineage entry starts and ends, and looks for repeated keys.
// Every character then goes through JSON.parse, so the values checked are those that other programs will read.
import { InputError } from "../../input.ts";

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

/** An object or an array that has been opened and not yet closed. */
interface Container {
  keys?: Set<string>;
  lastKey?: string;
}

class Splitter {
  readonly #reader: LineageReader;
  readonly #containers: Container[] = [];
  #lineage: { take: (entry: unknown) => void; hasEntries: boolean } | undefined;
  /** The text outside the lineage's brackets. */
  #outline = "";
  #entry = "";
  #lastString = "";
  /** A string that the last chunk ended inside. */
  #unfinished = "";

  constructor(reader: LineageReader) {
    this.#reader = reader;
  }

  write(chunk: string): void {
    const text = this.#unfinished + chunk;
    let [from, at] = [0, 0];
    for (; at < text.length; at++) {
      const character = text[at];
      if (character === '"') {
        const end = closingQuote(text, at);
        if (end < 0) break;
        this.#lastString = text.slice(at, end + 1);
        at = end;
      } else if (character === ":") {
        this.#noteKey();
      } else if (character === "{" || character === "[") {
        if (this.#containers.push({}) > MAX_DEPTH)
          throw new Error(`The bundle nests more than ${MAX_DEPTH} levels deep.`);
        if (character === "{" || !this.#isAtLineage()) continue;
        this.#outline += text.slice(from, at + 1);
        this.#lineage = { take: this.#reader(this.#parseOutline("]}}")), hasEntries: false };
        from = at + 1;
      } else if (character === "," || character === "]" || character === "}") {
        if (this.#lineage && this.#containers.length === LINEAGE_DEPTH) {
          this.#endEntry(this.#entry + text.slice(from, at), character !== ",");
          from = character === "," ? at + 1 : at;
        }
        if (character !== ",") this.#containers.pop();
      }
    }
    this.#keep(text.slice(from, at), text.slice(at));
  }

  end(): unknown {
    return this.#parseOutline(this.#unfinished);
  }

  /** An editor may have put a byte-order mark first. Anywhere else it is text. */
  #parseOutline(ending: string) {
    return parse(this.#outline.replace(/^\uFEFF/, "") + ending);
  }

  #isAtLineage(): boolean {
    const [document, samples] = this.#containers;
    return (
      this.#containers.length === LINEAGE_DEPTH && document?.lastKey === "samples" && samples?.lastKey === "lineage"
    );
  }

  /** Parsers differ on which of two equal keys counts, so a bundle that repeats one has no single meaning. */
  #noteKey(): void {
    const container = this.#containers.at(-1) ?? {};
    const key: string = this.#lastString.includes("\\") ? parse(this.#lastString) : this.#lastString.slice(1, -1);
    container.keys ??= new Set();
    if (container.keys.has(key)) throw new Error(`The key ${JSON.stringify(key)} appears twice in one object.`);
    container.keys.add(key);
    container.lastKey = key;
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

/** The position of the quote that ends the string opened at `start`, or -1. */
function closingQuote(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return -1;
}
