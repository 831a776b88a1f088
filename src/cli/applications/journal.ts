import { randomBytes } from "node:crypto";
import {
  appendFileSync,
  createReadStream,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { StructuredOutput } from "../../client/index.ts";
import { ApplicationDown } from "../../client/outputs.ts";
import { digestOf } from "../../core/digest.ts";
import { InputError } from "../../core/input.ts";
import { STOP_SIGNALS } from "../program.ts";
import { note } from "../terminal.ts";
import { stopPrograms } from "./processes.ts";

export const JOURNAL_PREFIX = "out_";

/**
 * Keeps applications' outputs on disk until a run has scored them. They are used again only when the user asks,
 * because nothing shows whether the application has changed since.
 */
export class Journal {
  readonly isResumed: boolean;
  readonly #id: string;
  readonly #root: string;
  /** Holds a file for each attempt at this eval file. */
  readonly #folder: string;
  readonly #evalPath: string;
  readonly #saved = new Map<string, StructuredOutput>();
  #descriptor: number | undefined;

  constructor(dataDir: string, evalPath: string, id?: string) {
    this.isResumed = id !== undefined;
    this.#id = id ?? JOURNAL_PREFIX + randomBytes(6).toString("hex");
    this.#root = join(dataDir, "outputs");
    this.#folder = join(this.#root, digestOf(resolve(evalPath)).slice(0, 16));
    this.#evalPath = evalPath;
  }

  /** Reads what is to be resumed, or else tells of what could be. */
  async open(): Promise<void> {
    const ids = existsSync(this.#folder) ? readdirSync(this.#folder) : [];
    if (!this.isResumed) {
      for (const id of ids) note(`An earlier attempt left outputs, which this one does not use. ${this.#advice(id)}`);
      return;
    }
    if (!ids.includes(this.#id)) {
      throw new InputError(`${this.#root} holds no outputs ${this.#id} of ${this.#evalPath}. Run it without --resume.`);
    }
    for await (const line of createInterface(createReadStream(join(this.#folder, this.#id)))) {
      try {
        this.#saved.set(...(JSON.parse(line) as [string, StructuredOutput]));
      } catch {
        // A crash can cut a line short.
      }
    }
  }

  get(key: string): StructuredOutput | undefined {
    return this.#saved.get(key);
  }

  add(key: string, output: StructuredOutput): StructuredOutput {
    if (output.error !== undefined) return output;
    try {
      this.#descriptor ??= this.#create();
      // The line feed comes first, to end a line that was cut short.
      appendFileSync(this.#descriptor, `\n${JSON.stringify([key, output])}`);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new ApplicationDown(
        `Outputs cannot be saved in ${this.#root} (${code}). Choose another folder with --data.`,
      );
    }
    return output;
  }

  /** Says how to go on, if there is anything to go on from. */
  advise(): void {
    if (existsSync(join(this.#folder, this.#id))) note(`The outputs so far are saved. ${this.#advice(this.#id)}`);
  }

  /** Lets Ctrl-C end `work` with that advice, and with no application left running. */
  async during<T>(work: Promise<T>): Promise<T> {
    const stopListening = () => {
      for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
    };
    const onSignal = (signal: NodeJS.Signals) => {
      stopPrograms();
      this.advise();
      stopListening();
      process.kill(process.pid, signal);
    };
    for (const signal of STOP_SIGNALS) process.on(signal, onSignal);
    return work.finally(stopListening);
  }

  /** Removes the outputs of every attempt at this eval file. */
  erase(): void {
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #advice(id: string): string {
    return `If the application is unchanged, go on with: assay run ${this.#evalPath} --resume ${id}`;
  }

  #create(): number {
    // The data folder may come to hold secrets too.
    const ignored = existsSync(dirname(this.#root)) ? this.#root : dirname(this.#root);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    writeFileSync(join(ignored, ".gitignore"), "*\n");
    return openSync(join(this.#folder, this.#id), "a", 0o600);
  }
}
