import { clip, type Estimate, Z, Z2 } from "./estimate.ts";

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
