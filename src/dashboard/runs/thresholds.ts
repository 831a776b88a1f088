import type { Thresholds } from "../../client/index.ts";

interface Design {
  hasCriterion: boolean;
  /** Something judges each candidate against the baseline. */
  hasPairs: boolean;
  hasAssertions: boolean;
}

export function testableThresholds({ hasCriterion, hasPairs, hasAssertions }: Design): (keyof Thresholds)[] {
  const applies: [keyof Thresholds, boolean][] = [
    ["min_pass_rate", hasCriterion],
    ["noninferiority_margin", hasCriterion && hasPairs],
    ["min_win_rate", hasPairs],
    ["min_assertion_pass_rate", hasAssertions],
    ["min_observed_pass_rate", hasCriterion],
  ];
  return applies.flatMap(([name, isTestable]) => (isTestable ? name : []));
}
