import { sha256Hex } from "../digest.ts";
import { InputError } from "../input.ts";
import { quoted } from "./faults.ts";

/** The ids that a file gives. */
export class CaseIds {
  readonly #lineByKey = new Map<string, number>();
  readonly #takenPrefixes = new Set<string>();

  add(id: string, line: number): void {
    // Either key is short and a new string. The id itself may be a slice that keeps a whole chunk of the file alive.
    const key = id.length > 60 ? sha256Hex(id) : JSON.stringify(id);
    const earlier = this.#lineByKey.get(key);
    if (earlier) throw new InputError(`The id ${quoted(id)} is also on line ${earlier}. Ids must be unique.`);
    this.#lineByKey.set(key, line);
    const prefix = /^(case_+)[1-9]\d*$/.exec(id)?.[1];
    if (prefix) this.#takenPrefixes.add(prefix);
  }

  /** Followed by its position from 1, this names a case that has no id, and no other case. */
  freePrefix(): string {
    let prefix = "case_";
    while (this.#takenPrefixes.has(prefix)) prefix += "_";
    return prefix;
  }
}
