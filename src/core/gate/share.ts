import type { Finding } from "./finding.ts";
import { figure, type Gaps, notInWorstCase } from "./wording.ts";

interface Share extends Pick<Finding, "measure" | "ci" | "worst_case"> {
  actual: number;
  gaps: Gaps;
}

/**
 * Tests a figure itself, not its interval, inclusively. Every such figure is one division of integers, which rounds to
 * the same double as the decimal that it equals, so the comparison needs no tolerance.
 */
export function shareFinding(
  name: string,
  bound: "min" | "max",
  threshold: number,
  { gaps, ...share }: Share,
): Finding {
  const { actual, worst_case } = share;
  const meets = (value: number | null) => value !== null && (bound === "min" ? value >= threshold : value <= threshold);
  const limit = `the ${bound === "min" ? "minimum" : "maximum"} of ${threshold}`;
  const conclude = (decision: Finding["decision"], ending: string): Finding => {
    return { ...share, decision, reason: `${name} is ${figure(actual, threshold)}, ${ending}` };
  };
  if (!meets(actual)) return conclude("fail", `which misses ${limit}. Read its failing samples to see why.`);
  if (meets(worst_case)) return conclude("pass", `which meets ${limit}.`);
  return conclude("underpowered", `which meets ${limit}, ${notInWorstCase(gaps, worst_case, threshold)}`);
}
