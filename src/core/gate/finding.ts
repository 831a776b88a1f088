import type { Estimate } from "../stats/intervals.ts";
import type { CheckDecision, GateCheck } from "./schema.ts";
import { ASSUMPTIONS } from "./wording.ts";

/** What one test found, before it is filed under a threshold and a model. */
export type Finding = Pick<
  GateCheck,
  "measure" | "actual" | "ci" | "worst_case" | "decision" | "reason" | "required_samples"
>;

/** A check that the run cannot support. It still shows the figure, where there is one. */
export function refusal(measure: Finding["measure"], reason: string, shown: Estimate | null = null): Finding {
  return {
    measure,
    actual: shown?.value ?? null,
    ci: shown?.ci ?? null,
    worst_case: null,
    decision: "refused",
    reason,
  };
}

export function checkOf(subject: Omit<GateCheck, keyof Finding>, finding: Finding): GateCheck {
  const assumption = finding.decision === "refused" ? "" : ` ${ASSUMPTIONS[finding.measure]}`;
  return { ...subject, ...finding, reason: finding.reason + assumption };
}

const GRAVEST_FIRST: CheckDecision[] = ["fail", "refused", "underpowered", "pass"];

/** The first of the checks with the gravest decision. Undefined when there is no check, which is never a pass. */
export function gravest(checks: GateCheck[]): GateCheck | undefined {
  return checks.toSorted((a, b) => GRAVEST_FIRST.indexOf(a.decision) - GRAVEST_FIRST.indexOf(b.decision))[0];
}
