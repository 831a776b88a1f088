// Reading and writing the user's files, so that a mistake names the file and, where there is one, the line.
import { createReadStream, createWriteStream, mkdirSync, openAsBlob, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { decodeText, FileError } from "../core/cases/rows.ts";
import { asTextFile } from "../core/cases/workbook.ts";
import { InputError } from "../core/input.ts";

/** Of an eval file or a prompt. The API takes less than this in one request. */
const MAX_TEXT_LENGTH = 1024 * 1024;

/** A mistake whose message already starts with its place. */
export class PlacedError extends Error {
  constructor(file: string, line: number, message: string) {
    super(`${file}:${line}: ${message}`);
  }
}

/** Runs `read`, and restates what goes wrong in it as a mistake in the file. */
export async function reading<T>(path: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    const [first, ...others] = error instanceof FileError ? error.details : [];
    if (first) {
      const more = others.length > 0 ? ` Other faulty lines: ${others.map(({ line }) => line).join(", ")}.` : "";
      throw new PlacedError(path, first.line, first.message + more);
    }
    if (error instanceof InputError) throw new InputError(`${path}: ${error.message}`);
    throw fileFault(error, `${path} cannot be read`);
  }
}

/** UTF-8 text whose lines end in line feeds, so that a prompt is the same in every checkout. */
export function readText(path: string): Promise<string> {
  return reading(path, async () => {
    let text = "";
    for await (const piece of decodeText(createReadStream(path))) {
      text += piece;
      if (text.length > MAX_TEXT_LENGTH) throw new InputError("It is over 1 MB. Check that it is the right file.");
    }
    return text;
  });
}

/** A file of cases as the API takes it. */
export async function openCases(path: string, sheet?: string) {
  // `openAsBlob` would not say why a file cannot be read.
  await createReadStream(path, { end: 0 }).toArray();
  return asTextFile(await openAsBlob(path), basename(path), sheet);
}

export function writeFile(path: string, content: string | Uint8Array): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  } catch (error) {
    throw fileFault(error, `${path} cannot be written`);
  }
}

export async function saveBody({ body }: Response, path: string): Promise<void> {
  writeFile(path, "");
  await pipeline(body ?? [], createWriteStream(path)).catch((error: Error) => {
    throw new Error(`${path} is incomplete (${error.message}). Try again.`);
  });
}

function fileFault(error: unknown, what: string): unknown {
  const { code, syscall } = error as NodeJS.ErrnoException;
  return syscall ? new InputError(`${what} (${code}). Check the path.`) : error;
}
