// What a gate's checks add to a plot: lines for their thresholds, and colour for their decisions.
import type { GateCheck } from "../../client/index.ts";
import type { Threshold } from "../charts/interval-plot.tsx";
import type { Tone } from "../ui/status.tsx";
import { DECISIONS, requirement } from "./wording.ts";

export function thresholdsOf(checks: GateCheck[]): Threshold[] {
  const lines = checks.map((check): [string, Threshold] => {
    const { source, measure, bound, required } = check;
    const rate = measure === "observed_pass_rate" ? "observed " : "";
    const label = `${source === "request" ? "Trial" : "Required"}: ${rate}${requirement(check)}`;
    return [
      label,
      { label, value: bound === "margin" ? -required : required, failing: bound === "max" ? "above" : "below" },
    ];
  });
  return [...new Map(lines).values()];
}

/** The tone of an arm's gravest check. A trial colours nothing, as it decides nothing. */
export function toneOf(checks: GateCheck[], model: string): Tone | undefined {
  const own = checks.filter((check) => check.model === model && check.source !== "request");
  const gravest = (["fail", "refused", "underpowered", "pass"] as const).find((grade) =>
    own.some(({ decision }) => decision === grade),
  );
  return gravest && DECISIONS[gravest].tone;
}
