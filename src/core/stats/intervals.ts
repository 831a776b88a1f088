import type { Interval } from "../run/criterion.ts";

// The server and the offline verifier must agree to the last bit, so this folder uses only operations that IEEE 754
// rounds exactly: no Math.hypot, Math.pow or `**`.

/** A figure with its 95% interval. */
export interface Estimate {
  value: number;
  ci: Interval;
}

/** The normal quantile of a two-sided 95% interval. */
export const Z = 1.959963984540054;
export const Z2 = Z * Z;

export const square = (x: number) => x * x;

export const hyp = (a: number, b: number) => Math.sqrt(a * a + b * b);

/** The square root of a term that rounding may have pushed just below zero. */
export const root = (x: number) => Math.sqrt(Math.max(x, 0));

/** Adding 0 turns -0, which JSON cannot carry, into 0. */
export const clip = (x: number, floor = 0) => Math.min(Math.max(x, floor), 1) + 0;

/** How far the interval reaches below and above the figure. */
export const below = ({ value, ci }: Estimate) => value - ci[0];
export const above = ({ value, ci }: Estimate) => ci[1] - value;

/** k of n, with Wilson's score interval. Needs n > 0. */
export function wilson(k: number, n: number): Estimate {
  const centre = k + Z2 / 2;
  const reach = Z * Math.sqrt((k * (n - k)) / n + Z2 / 4);
  const lower = k === 0 ? 0 : (centre - reach) / (n + Z2);
  const upper = k === n ? 1 : (centre + reach) / (n + Z2);
  return { value: k / n, ci: [lower, upper] };
}

/** k of n, with the Agresti–Coull interval, which is wider than Wilson's near 0 and 1. Needs n > 0. */
export function agrestiCoull(k: number, n: number): Estimate {
  const centre = (k + Z2 / 2) / (n + Z2);
  const reach = Z * Math.sqrt((centre * (1 - centre)) / (n + Z2));
  return { value: k / n, ci: [clip(centre - reach), clip(centre + reach)] };
}

/** The observed rate, or null when nothing was observed. */
export function observedRate(k: number, n: number): Estimate | null {
  return n === 0 ? null : wilson(k, n);
}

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
