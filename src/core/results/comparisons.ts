import type { Verdict } from "../run/criterion.ts";
import type { ComparisonLineage } from "../run/lineage.ts";

export type Outcome = ComparisonLineage["outcome"];

/** A win or a loss needs both orders to agree, so a judge that favours a position yields only ties. */
export function outcomeOfOrderings(orderings: ComparisonLineage["orderings"]): Outcome {
  const baselineFirst = orderings.find(({ order }) => order === "ab")?.verdict;
  const candidateFirst = orderings.find(({ order }) => order === "ba")?.verdict;
  if (!baselineFirst || !candidateFirst) return "unscored";
  if (baselineFirst === "B" && candidateFirst === "A") return "win";
  if (baselineFirst === "A" && candidateFirst === "B") return "loss";
  return "tie";
}

/** A win is a prompt that the candidate passes and the baseline does not. */
export function outcomeOfVerdicts(baseline: Verdict | null, candidate: Verdict | null): Outcome {
  if (!baseline || !candidate) return "unscored";
  if (baseline === candidate) return "tie";
  return candidate === "pass" ? "win" : "loss";
}
