import { InputError } from "../input.ts";
import { MAX_FAULTS } from "./limits.ts";

export interface LineFault {
  line: number;
  message: string;
}

/** The refusal of a whole file. */
export class FileError extends InputError {
  readonly details: LineFault[];
  readonly isTooLarge: boolean;

  constructor(details: LineFault[], isTooLarge = false) {
    const lines = details.map(({ line, message }) => `line ${line}: ${message}`);
    const rest = details.length >= MAX_FAULTS ? ["The rest of the file was not checked."] : [];
    super(["The file was not stored.", ...lines, ...rest].join("\n"), "file");
    this.details = details;
    this.isTooLarge = isTooLarge;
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
    return new FileError([...this.#found, { line, message }]);
  }

  tooLarge(line: number, message: string): FileError {
    return new FileError([...this.#found, { line, message }], true);
  }

  throwIfAny(): void {
    if (this.#found.length > 0) throw new FileError(this.#found);
  }
}

/** The start of a user's text, for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60).toWellFormed()}…` : text);
}
