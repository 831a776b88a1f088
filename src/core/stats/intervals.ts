// The server and the offline verifier must agree to the last bit, so this folder uses only operations that IEEE 754
// rounds exactly: no Math.hypot, Math.pow or `**`.

import type { Interval } from "../run/criterion.ts";

/** A figure with its interval. */
export interface Estimate {
  value: number;
  ci: Interval;
}

/** A two-sided confidence, with its normal quantile. */
export interface Level {
  confidence: number;
  z: number;
}

/** The quantiles of 1 − 0.025/k, for the best of k = 1 to 9 arms. */
const Z_OF_BEST = [
  1.959963984540054, 2.241402727604947, 2.39397979981851, 2.497705474412374, 2.5758293035489004, 2.638257273476751,
  2.690109527158866, 2.734368786533176, 2.772921294608663,
] as const;

export const Z = Z_OF_BEST[0];
export const NORMAL: Level = { confidence: 0.95, z: Z };
/** For a question that is asked more than once. */
export const STRICT: Level = { confidence: 0.998, z: 3.090232306167813 };

/** The level at which one of `k` arms may be picked. */
export function levelOfBest(k: number): Level {
  const z = Z_OF_BEST[k - 1];
  return z === undefined ? STRICT : { confidence: (20 * k - 1) / (20 * k), z };
}

/** What an interval depends on besides its counts. */
export interface Precision {
  z?: number;
  /** How many independent outcomes the n counted ones are worth. Default: n. */
  size?: number;
}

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
export function wilson(k: number, n: number, { z = Z, size = n }: Precision = {}): Estimate {
  const [z2, held] = [z * z, (k * size) / n];
  const centre = held + z2 / 2;
  const reach = z * Math.sqrt((held * (size - held)) / size + z2 / 4);
  const lower = k === 0 ? 0 : (centre - reach) / (size + z2);
  const upper = k === n ? 1 : (centre + reach) / (size + z2);
  return { value: k / n, ci: [lower, upper] };
}

/** k of n, with the Agresti–Coull interval, which is wider than Wilson's near 0 and 1. Needs n > 0. */
export function agrestiCoull(k: number, n: number, { z = Z, size = n }: Precision = {}): Estimate {
  const z2 = z * z;
  const centre = ((k * size) / n + z2 / 2) / (size + z2);
  const reach = z * Math.sqrt((centre * (1 - centre)) / (size + z2));
  return { value: k / n, ci: [clip(centre - reach), clip(centre + reach)] };
}

/** The observed rate, or null when nothing was observed. */
export function observedRate(k: number, n: number, precision?: Precision): Estimate | null {
  return n === 0 ? null : wilson(k, n, precision);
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
export function pairedDifference({ wins, losses, n }: Pairs, { z = Z, size = n }: Precision = {}): Estimate {
  const value = (wins - losses) / n;
  const limitTowards = (end: number) => {
    let inside = value;
    let outside = end;
    for (let step = 0; step < BISECTIONS; step++) {
      const x = (inside + outside) / 2;
      if (size * square(value - x) <= z * z * varianceAt(x, wins / n, losses / n)) inside = x;
      else outside = x;
    }
    return outside;
  };
  return { value, ci: [limitTowards(-1), limitTowards(1)] };
}

/** The share of prompts that the candidate wins, a tie counting as half. Null without a pair. */
export function winRate(pairs: Pairs, precision?: Precision): Estimate | null {
  const { wins, losses, n } = pairs;
  if (n === 0) return null;
  const [lower, upper] = pairedDifference(pairs, precision).ci;
  return { value: (n + wins - losses) / (2 * n), ci: [0.5 + lower / 2, 0.5 + upper / 2] };
}
