import { type Estimate, root, square, Z2 } from "./estimate.ts";

/** Of n prompts, those on which the candidate did better and worse than the baseline. */
export interface Pairs {
  wins: number;
  losses: number;
  n: number;
}

/** Halves a bracket of width 2 to well under the spacing of doubles near 1. */
const BISECTIONS = 60;

/** One pair's variance if the true difference were x, at the restricted maximum-likelihood estimate (Tango 1998). */
export function varianceAt(x: number, winShare: number, lossShare: number): number {
  const b = -winShare - lossShare + (2 - winShare + lossShare) * x;
  return Math.max((root(b * b + 8 * lossShare * x * (1 - x)) - b) / 2 + x * (1 - x), 0);
}

/** (wins − losses) / n, with Tango's score interval. Needs n > 0. */
export function pairedDifference({ wins, losses, n }: Pairs): Estimate {
  const value = (wins - losses) / n;
  const limitTowards = (end: number) => {
    let inside = value;
    let outside = end;
    for (let step = 0; step < BISECTIONS; step++) {
      const x = (inside + outside) / 2;
      if (n * square(value - x) <= Z2 * varianceAt(x, wins / n, losses / n)) inside = x;
      else outside = x;
    }
    return outside;
  };
  return { value, ci: [limitTowards(-1), limitTowards(1)] };
}

/** The share of prompts that the candidate wins, a tie counting as half. Null without a pair. */
export function winRate(pairs: Pairs): Estimate | null {
  const { wins, losses, n } = pairs;
  if (n === 0) return null;
  const [lower, upper] = pairedDifference(pairs).ci;
  return { value: (n + wins - losses) / (2 * n), ci: [0.5 + lower / 2, 0.5 + upper / 2] };
}
