import type { UsageTotal } from "../../client/index.ts";
import { figure } from "../../core/gate/wording.ts";

const MINUS = "−";

export const count = (value: number) => value.toLocaleString("en");

/** A rate in hundredths, with as many decimals as keep it off the nearest of 0, 1 and the thresholds. */
export function hundredths(rate: number, thresholds: number[] = []): string {
  const decimals = [Math.round(rate), ...thresholds].map((mark) => figure(rate, mark).split(".")[1]?.length ?? 3);
  return (100 * rate).toFixed(Math.max(...decimals) - 2).replace("-", MINUS);
}

/** A threshold as it was written, where `0.07 * 100` would show its rounding error. */
export const exactHundredths = (rate: number) => String(Number((100 * rate).toPrecision(12))).replace("-", MINUS);

/** What was typed in a field of percent, as a rate. Undefined if it is empty. */
export const rateOf = (percent: number | string) => (percent === "" ? undefined : Number(`${percent}e-2`));

export const numberOf = (typed: number | string) => (typed === "" ? undefined : Number(typed));

export function dollars(amount: number): string {
  const digits = amount > 0 && amount < 1 ? { minimumSignificantDigits: 2, maximumSignificantDigits: 3 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** The cost of some calls, of which not all may have a price. */
export function usageCost({ cost_usd, priced_cost_usd }: UsageTotal): string {
  if (cost_usd !== null) return dollars(cost_usd);
  return priced_cost_usd > 0 ? `at least ${dollars(priced_cost_usd)}` : "unknown";
}

export const duration = (ms: number) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export const moment = (iso: string) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** A value of unknown shape as text: a string as it is, and the rest as JSON. */
export const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export const armName = (label: string) => (label === "__stored__" ? "Stored answers" : label);
