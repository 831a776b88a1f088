// The placeholders that stand for personal data in one call, and how the data is put back.

import { readEscapes } from "./detect.ts";
import type { PiiKind } from "./scan.ts";

/** Puts values back into text that arrives in chunks. `flush` gives what was still held back at the end. */
export interface Restorer {
  push(chunk: string): string;
  flush(): string;
}

export const PLACEHOLDER = /\[[A-Z]{3,6}_\d{1,9}\]/g;
export const PLACEHOLDER_NAME = /[A-Z]{3,6}_\d{1,9}/g;
export const BRACKETED_NAME = /(?<=\[)[A-Z]{3,6}_\d{1,9}(?=\])/g;

/** One call's placeholders, and what each stands for. */
export class Placeholders {
  readonly #byText = new Map<string, string>();
  readonly #originals = new Map<string, { text: string; inJson: string }>();
  readonly #counts = new Map<PiiKind, number>();
  readonly #beginnings = new Set<string>();
  readonly #lookAlikes = new Set<string>();
  /** Searched for look-alikes only when a placeholder is needed, which for most calls is never. */
  #unsearchedInputs: [input: unknown, names: RegExp][] = [];

  get size(): number {
    return this.#originals.size;
  }

  /** No placeholder issued from now on will be one that `input` already holds. */
  avoid(input: unknown, names: RegExp): void {
    this.#unsearchedInputs.push([input, names]);
  }

  /** The placeholder of `text`. `meaning` differs from it where it was written with JSON escapes. */
  for(kind: PiiKind, text: string, meaning = text): string {
    let placeholder = this.#byText.get(text);
    if (placeholder) return placeholder;
    placeholder = this.#next(kind);
    this.#byText.set(text, placeholder);
    this.#originals.set(placeholder, { text, inJson: JSON.stringify(meaning).slice(1, -1) });
    for (let length = placeholder.length - 1; length > 0; length--) {
      const beginning = placeholder.slice(0, length);
      if (this.#beginnings.has(beginning)) break;
      this.#beginnings.add(beginning);
    }
    return placeholder;
  }

  #next(kind: PiiKind): string {
    for (const [input, names] of this.#unsearchedInputs.splice(0)) {
      const text = readEscapes(readEscapes(JSON.stringify(input)));
      for (const name of text.match(names) ?? []) this.#lookAlikes.add(name);
    }
    let count = (this.#counts.get(kind) ?? 0) + 1;
    while (this.#lookAlikes.has(`${kind}_${count}`)) count += 1;
    this.#counts.set(kind, count);
    return `[${kind}_${count}]`;
  }

  /** It holds back only the beginning of a placeholder that was issued. Inside a JSON string it escapes the value. */
  restorer(): Restorer {
    const json = new JsonStringTracker();
    let held = "";
    const restore = (text: string) => {
      let read = 0;
      const restored = text.replace(PLACEHOLDER, (placeholder, index) => {
        json.read(text.slice(read, index));
        read = index;
        const original = this.#originals.get(placeholder);
        return (json.inString ? original?.inJson : original?.text) ?? placeholder;
      });
      json.read(text.slice(read));
      return restored;
    };
    return {
      push: (chunk) => {
        if (this.size === 0) return chunk;
        const text = held + chunk;
        const tail = text.slice(Math.max(text.lastIndexOf("["), 0));
        held = this.#beginnings.has(tail) ? tail : "";
        return restore(text.slice(0, text.length - held.length));
      },
      flush: () => {
        const rest = held;
        held = "";
        return rest;
      },
    };
  }
}

/** Follows text as it arrives and tells whether it is inside a JSON string, also where the JSON stands in prose. */
class JsonStringTracker {
  inString = false;
  #afterBackslash = false;
  #depth = 0;
  /** The last character outside a string that was not white space. */
  #last = "";

  read(text: string): void {
    for (let index = 0; index < text.length; index++) {
      const char = text.charAt(index);
      if (this.inString) {
        this.inString = char !== "\n" && (char !== '"' || this.#afterBackslash);
        this.#afterBackslash = char === "\\" && !this.#afterBackslash;
      } else if (char > " ") {
        if (char === '"') this.inString = this.#last === "" || (this.#depth > 0 && "{[,:".includes(this.#last));
        else if (char === "{" || char === "[") this.#depth += 1;
        else if ((char === "}" || char === "]") && this.#depth > 0) this.#depth -= 1;
        this.#last = char;
      }
    }
  }
}
