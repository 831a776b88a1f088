// What every reader of a file shares: its text, the loop that feeds it rows, and the list of faulty lines.
import { ReadableStream, TextDecoderStream } from "node:stream/web";
import { InputError } from "../input.ts";
import { MAX_CASE_BYTES, MAX_FAULTS } from "../limits.ts";
import { HEAD_LENGTH, type HeaderHints } from "./table-layout.ts";

/** A record of a file, before it is understood as a case. */
export interface Row {
  line: number;
  names: string[];
  values: unknown[];
  /** Whether the values are a table's cells: all text, with an empty one for a missing value. */
  isCells: boolean;
}

/** What a reader needs from the code that wants its rows. */
export interface Reading extends HeaderHints {
  faults: Faults;
  /** Whether a table may have cells in a column without a name, which are then not read. */
  skipsUnnamed?: boolean;
  /** This and `onRow` may throw an `InputError`, which becomes a fault of the line. */
  checkNames?(names: string[]): void;
  onRow(row: Row): void;
  onNote?(code: "lines_skipped" | "long_integers" | "row_numbers", line: number): void;
}

export interface RowReader {
  /** The line on which the unread text starts. */
  readonly line: number;
  /** Reads the whole rows at the start of `text`, and gives back the rest. The last text ends with a line feed. */
  read(text: string, isLast: boolean): string;
}

/** The most characters in a row, and what to say of a longer one. */
export const CASE_LIMIT = {
  length: MAX_CASE_BYTES,
  message: "The case is over 1 MB. Shorten it, or look for a quote or bracket that is never closed.",
};

/** Feeds a file to the reader that `open` chooses from its head. It yields after each batch of rows. */
export async function* feedRows(
  chunks: AsyncIterable<Uint8Array>,
  faults: Faults,
  open: (head: string) => RowReader,
  limit = CASE_LIMIT,
): AsyncGenerator<void> {
  let reader: RowReader | undefined;
  let [unread, wanted] = ["", HEAD_LENGTH];
  const read = (isLast: boolean) => {
    reader ??= open(unread.slice(0, HEAD_LENGTH));
    unread = reader.read(unread, isLast);
    if (unread.length > limit.length) throw faults.tooLarge(reader.line, limit.message);
  };
  for await (const text of decodeText(chunks)) {
    unread += text;
    if (unread.length < wanted) continue;
    yield read(false);
    // An unfinished row is read again from its start, so wait until there is twice as much of it.
    wanted = 2 * unread.length;
  }
  if (!unread.endsWith("\n")) unread += "\n";
  read(true);
  faults.throwIfAny();
  yield;
}

const NOT_UTF8 = 'The file is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8").';

/** Decodes UTF-8 strictly, without its byte-order mark, and makes every line end in a line feed. */
export async function* decodeText(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  let endedInReturn = false;
  try {
    for await (const text of ReadableStream.from(chunks).pipeThrough(new TextDecoderStream("utf-8", { fatal: true }))) {
      if (text.includes("\0")) throw new InputError(`${NOT_UTF8} It holds a zero byte.`, "file");
      yield (endedInReturn && text.startsWith("\n") ? text.slice(1) : text).replace(/\r\n?/g, "\n");
      endedInReturn = text.endsWith("\r");
    }
  } catch (error) {
    throw error instanceof TypeError ? new InputError(NOT_UTF8, "file") : error;
  }
}

export function countLines(text: string, start = 0, end = text.length): number {
  // Searching a slice keeps a file without line feeds from being searched to its end for every row.
  const span = text.slice(start, end);
  let count = 0;
  for (let at = span.indexOf("\n"); at >= 0; at = span.indexOf("\n", at + 1)) count += 1;
  return count;
}

export interface LineFault {
  line: number;
  message: string;
}

/** The refusal of a whole file. */
export class FileError extends InputError {
  readonly details: LineFault[];
  readonly isTooLarge: boolean;
  /** Whether the lines after the last fault were left unread. */
  readonly isCutShort: boolean;

  constructor(details: LineFault[], isTooLarge = false, isFatal = isTooLarge) {
    const lines = details.map(({ line, message }) => `line ${line}: ${message}`);
    const rest = details.length >= MAX_FAULTS ? ["The rest of the file was not checked."] : [];
    super(["The file was not stored.", ...lines, ...rest].join("\n"), "file");
    this.details = details;
    this.isTooLarge = isTooLarge;
    this.isCutShort = isFatal || details.length >= MAX_FAULTS;
  }
}

/** Gathers the faults of a file, so that one refusal lists many. */
export class Faults {
  readonly #found: LineFault[] = [];

  /** Runs the checks of one line, and notes the `InputError` that they throw. */
  check(line: number, checks: () => void): void {
    try {
      checks();
    } catch (error) {
      if (!(error instanceof InputError) || error instanceof FileError) throw error;
      this.add(line, error.message);
    }
  }

  add(line: number, message: string): void {
    if (this.#found.push({ line, message }) >= MAX_FAULTS) this.throwIfAny();
  }

  /** For a fault after which the rest cannot be read. */
  fatal(line: number, message: string): FileError {
    return new FileError([...this.#found, { line, message }], false, true);
  }

  tooLarge(line: number, message: string): FileError {
    return new FileError([...this.#found, { line, message }], true);
  }

  throwIfAny(): void {
    if (this.#found.length > 0) throw new FileError(this.#found);
  }
}
