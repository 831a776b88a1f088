import { LRUCache } from "lru-cache";
import { type PiiMatch, piiAt } from "./scan.ts";

const SPACE = 0x20;
const IN_WORD = 0x10000;
const KNOWN = 0x20000;
/** Scripts that put no spaces between words, or none before a particle. A term matches anywhere in them. */
const UNSPACED =
  /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{Variation_Selector}]/u;

/** For each UTF-16 unit met so far: its caseless form in the low 16 bits, and the flags above. */
const traits = new Uint32Array(0x10000);

function traitsAt(text: string, index: number): number {
  const unit = text.charCodeAt(index);
  return traits[unit] || learnTraits(unit);
}

function learnTraits(unit: number): number {
  const char = String.fromCharCode(unit);
  // Through the capital, so that σ and ς, or i and ı, are one letter.
  const upper = char.toUpperCase();
  const caseless = (upper.length === 1 ? upper : char).toLowerCase().replace(/\s/, " ").replace("’", "'");
  const inWord = /[\p{L}\p{N}\p{M}]/u.test(char) && !UNSPACED.test(char);
  traits[unit] = KNOWN | (inWord ? IN_WORD : 0) | caseless.charCodeAt(0);
  return traits[unit];
}

/** A project's terms as a trie, so that a scan takes about as long for a thousand as for one. */
export class TermFinder {
  /** From a node and a caseless unit to the next node. The root is 0. */
  readonly #edges = new Map<number, number>();
  readonly #ends = new Set<number>();

  constructor(terms: readonly string[]) {
    for (const term of terms) {
      // Capitals can be longer (ß, SS), and an accent can be one character or two.
      const cases = [term, term.toUpperCase()].map((text) => text.trim().replace(/\s+/g, " "));
      for (const spelling of new Set(cases.flatMap((text) => [text.normalize("NFC"), text.normalize("NFD")]))) {
        this.#add(spelling);
      }
    }
  }

  get size(): number {
    return this.#edges.size;
  }

  #add(term: string): void {
    let node = 0;
    for (let index = 0; index < term.length; index++) {
      const edge = edgeOf(node, traitsAt(term, index));
      node = this.#edges.get(edge) ?? this.size + 1;
      this.#edges.set(edge, node);
    }
    this.#ends.add(node);
  }

  find(text: string): PiiMatch[] {
    const found: PiiMatch[] = [];
    if (this.size === 0) return found;
    for (let start = 0, before = 0; start < text.length; start++) {
      const here = traitsAt(text, start);
      const end = before & here & IN_WORD || (here & 0xffff) === SPACE ? start : this.#longestFrom(text, start);
      if (end > start) found.push(piiAt("TERM", start, text.slice(start, end)));
      before = here;
    }
    return found;
  }

  #longestFrom(text: string, start: number): number {
    let end = start;
    let node: number | undefined = 0;
    for (let index = start, before = 0; node !== undefined; index++) {
      const here = index < text.length ? traitsAt(text, index) : 0;
      if (!(before & here & IN_WORD) && this.#ends.has(node)) end = index;
      if (index === text.length) break;
      // A name may be wrapped over a line, so any run of white space is one space.
      if (here !== before || (here & 0xffff) !== SPACE) node = this.#edges.get(edgeOf(node, here));
      before = here;
    }
    return end;
  }
}

function edgeOf(node: number, unitTraits: number): number {
  return node * 0x10000 + (unitTraits & 0xffff);
}

const finders = new LRUCache<string, TermFinder>({ maxSize: 400_000, sizeCalculation: ({ size }) => size + 100 });

export function termFinder(terms: readonly string[]): TermFinder {
  const key = terms.join("\0");
  let finder = finders.get(key);
  if (!finder) {
    finder = new TermFinder(terms);
    finders.set(key, finder);
  }
  return finder;
}
