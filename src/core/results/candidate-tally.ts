import type { Verdict } from "../run/criterion.ts";
import type { ArmLineage, ComparisonLineage } from "../run/lineage.ts";
import { type RunSpec, STORED } from "../run/spec.ts";
import { winRate } from "../stats/intervals.ts";
import { assertionVerdict } from "./answer.ts";
import { type Outcome, outcomeOfOrderings, outcomeOfVerdicts } from "./comparisons.ts";
import type { CandidateResults, PairCounts } from "./schema.ts";

/** One candidate against the baseline, in a run that has a rubric, a criterion or both. */
export class CandidateTally {
  readonly #run: RunSpec;
  readonly #label: string;
  readonly #preferences = noPairs();
  readonly #verdicts = noPairs();
  readonly #assertions = noPairs();

  constructor(run: RunSpec, label: string) {
    this.#run = run;
    this.#label = label;
  }

  add(given: ArmLineage, candidate: ArmLineage, comparisons: ComparisonLineage[]): void {
    const { rubric, criterion, assertions } = this.#run;
    const baseline = given.truncated && !limitsBaseline(this.#run) ? { ...given, truncated: false } : given;
    if (rubric !== null) {
      const outcome = outcomeOfOrderings(comparisons.find(({ model }) => model === this.#label)?.orderings ?? []);
      // Nobody knows what the judge would have preferred had both answers been whole.
      count(this.#preferences, outcome, baseline.truncated || candidate.truncated ? "loss" : outcome);
    }
    if (criterion) countVerdicts(this.#verdicts, baseline, candidate, (entry) => entry.verdict);
    if (assertions.length > 0) countVerdicts(this.#assertions, baseline, candidate, assertionVerdict);
  }

  results(): CandidateResults {
    const { rubric, criterion, assertions } = this.#run;
    const counts = structuredClone(rubric === null ? this.#verdicts : this.#preferences);
    const rate = winRate(scoredPairs(counts));
    return {
      model: this.#label,
      ...counts,
      win_rate: rate?.value ?? null,
      win_rate_ci: rate?.ci ?? null,
      verdict_pairs: criterion ? structuredClone(this.#verdicts) : null,
      assertion_pairs: assertions.length > 0 ? structuredClone(this.#assertions) : null,
      null_reasons: rate ? {} : { win_rate: "no_samples" },
    };
  }
}

/** Whether the run's token limit can cut the baseline off. A stored answer, whole or not, is what its user really got. */
export function limitsBaseline({ arms }: RunSpec): boolean {
  return arms[0]?.model !== STORED;
}

export function scoredPairs({ wins, losses, ties }: PairCounts) {
  return { wins, losses, n: wins + losses + ties };
}

export function worstCasePairs({ wins, losses, ties, unscored, worst_case }: PairCounts) {
  return { ...worst_case, n: wins + losses + ties + unscored };
}

function noPairs(): PairCounts {
  return { wins: 0, losses: 0, ties: 0, unscored: 0, worst_case: { wins: 0, losses: 0 } };
}

function countVerdicts(
  counts: PairCounts,
  baseline: ArmLineage,
  candidate: ArmLineage,
  verdictOf: (entry: ArmLineage) => Verdict | null,
): void {
  const before = verdictOf(baseline);
  const after = verdictOf(candidate);
  // A baseline that was cut off might have passed. Taking its failure at face value would hand the candidate a win.
  const worst = outcomeOfVerdicts(
    before && baseline.truncated ? "pass" : before,
    after && candidate.truncated ? "fail" : after,
  );
  count(counts, outcomeOfVerdicts(before, after), worst);
}

function count(counts: PairCounts, outcome: Outcome, worst: Outcome): void {
  if (outcome === "win") counts.wins++;
  else if (outcome === "loss") counts.losses++;
  else if (outcome === "tie") counts.ties++;
  else counts.unscored++;
  if (worst === "win") counts.worst_case.wins++;
  else if (worst !== "tie") counts.worst_case.losses++;
}
