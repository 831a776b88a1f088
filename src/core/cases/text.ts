import type { Faults } from "./faults.ts";
import { countLines } from "./rows.ts";

const NOT_UTF8 =
  'The file is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8"). Workbooks and archives are not read.';
const ZERO_BYTE = "The line holds a zero byte. Remove it or, if the file is UTF-16, save it as UTF-8.";

/** Decodes UTF-8 strictly, without its byte-order mark, and makes every line end in a line feed. */
export async function* decodeText(chunks: AsyncIterable<Uint8Array>, faults: Faults): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false });
  let line = 1;
  let endedInReturn = false;

  function unifyLineEnds(text: string): string {
    return (endedInReturn && text.startsWith("\n") ? text.slice(1) : text).replace(/\r\n?/g, "\n");
  }

  function decode(chunk?: Uint8Array): string {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      // Only to locate the fault. Marks at the start may stand for the end of a character that the chunks split.
      const marked = unifyLineEnds(new TextDecoder().decode(chunk));
      const fault = marked.indexOf("\uFFFD", marked.search(/[^\uFFFD]/));
      throw faults.fatal(line + countLines(marked, 0, Math.max(fault, 0)), NOT_UTF8);
    }
  }

  for await (const chunk of chunks) {
    const decoded = decode(chunk);
    if (decoded === "") continue;
    const text = unifyLineEnds(decoded);
    endedInReturn = decoded.endsWith("\r");
    // UTF-16 without its mark is valid UTF-8 in which every other byte is zero.
    const zero = text.indexOf("\0");
    if (zero >= 0) throw faults.fatal(line + countLines(text, 0, zero), ZERO_BYTE);
    line += countLines(text);
    yield text;
  }
  decode();
}
