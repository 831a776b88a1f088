import type { Interval } from "../../client/index.ts";
import { hundredths } from "./format.ts";

/** A rate, or a difference between two. */
export type Unit = "%" | " pts";

export interface Figured {
  value: number | null;
  ci: Interval | null;
  /** Why there is no value. */
  missing?: string;
}

/** The one way in which an estimate is written: with its interval, or else as the reason why there is none. */
export function Figure({
  value,
  ci,
  missing,
  unit = "%",
  thresholds,
}: Figured & { unit?: Unit; thresholds?: number[] }) {
  if (value === null) return <span className="dimmed">{missing ?? "Not measured"}</span>;
  const text = (rate: number) => (unit === " pts" && rate > 0 ? "+" : "") + hundredths(rate, thresholds);
  return (
    <span className="figure">
      <strong>{text(value) + unit}</strong> <span>({ci ? ci.map(text).join(" to ") : "exact share"})</span>
    </span>
  );
}
