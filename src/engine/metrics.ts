import type { Metric } from "../core/run/frozen-run.ts";
import type { Sample } from "./sample.ts";

/** A case that a metric does not apply to is left out of its score, and counted. */
export function metricApplies(metric: Metric, { expected, rubric }: Pick<Sample, "expected" | "rubric">): boolean {
  if (metric.name === "exact_match") return expected !== undefined && expected !== null;
  const needsRubric = metric.judge_model !== null && metric.criterion === null;
  return !needsRubric || Boolean(rubric);
}
