import type { Pairs } from "./intervals.ts";

/** n outcomes of 1, 0 or −1. For a rate, `wins` are its passes and there are no `losses`. */
export interface Count extends Pairs {
  /** How many independent outcomes they are worth. */
  size: number;
}

/**
 * Counts outcomes that come in groups, such as the answers to one prompt, and finds what they are worth. Add the
 * members of a group one after another.
 */
export class GroupCounter {
  #n = 0;
  #wins = 0;
  #losses = 0;
  /** The group in hand: its id, its number of outcomes and their total. */
  #group = -1;
  #members = 0;
  #total = 0;
  /** Over the groups before it, the sums of members², members × total and total². */
  #mm = 0;
  #mt = 0;
  #tt = 0;

  add(group: number, outcome: number): void {
    if (group !== this.#group) this.#close(group);
    this.#n++;
    this.#members++;
    this.#total += outcome;
    if (outcome > 0) this.#wins++;
    else if (outcome < 0) this.#losses++;
  }

  count(): Count {
    this.#close(-1);
    return { n: this.#n, wins: this.#wins, losses: this.#losses, size: this.#size() };
  }

  #close(next: number): void {
    this.#mm += this.#members * this.#members;
    this.#mt += this.#members * this.#total;
    this.#tt += this.#total * this.#total;
    this.#members = 0;
    this.#total = 0;
    this.#group = next;
  }

  /** The variance of one outcome over that of the mean, each raised a little, and at least Kish's number of groups. */
  #size(): number {
    const n = this.#n;
    if (this.#mm === n) return n;
    const kish = (n * n) / this.#mm;
    if (kish === 1) return 1;
    const mean = (this.#wins - this.#losses) / n;
    const alone = (this.#wins + this.#losses) / n - mean * mean;
    const spread = Math.max(this.#tt - 2 * mean * this.#mt + mean * mean * this.#mm, 0);
    const grouped = ((kish / (kish - 1)) * spread) / (n * n);
    return Math.min(Math.max((alone + 1 / kish) / (grouped + 1 / (kish * kish)), kish), n);
  }
}
