// The server and the offline verifier must agree to the last bit, so this folder uses only operations that IEEE 754
// rounds exactly: no Math.hypot, Math.pow or `**`.

import type { Interval } from "../run/criterion.ts";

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
