import { type Arm, FORMAT, type RunSpec, stoppedEarly } from "../run/spec.ts";
import { criterionOf, firstCriterion, kindOf, type Scorer } from "../scorers/scorers.ts";
import { correctedRate, EXACT_JUDGE, judgeFault, youden } from "../stats/calibration.ts";
import type { Count } from "../stats/groups.ts";
import { observedRate, winRate } from "../stats/intervals.ts";
import { noninferiority } from "../stats/noninferiority.ts";
import type {
  CandidateResults,
  MetricResults,
  ModelResults,
  NullReason,
  PairCounts,
  PairedScore,
  Results,
  SamplesResults,
  ScoreResults,
} from "./schema.ts";
import type { ArmTally, SamplesTally, ScoreTally, Tally } from "./tally.ts";
import { reusedIn } from "./tally.ts";

/** A run's results as the API and its evidence show them. */
export function resultsOf(spec: RunSpec, tally: Tally): Results {
  const first = firstCriterion(spec.scorers);
  const calibration = first && criterionOf(first)?.calibration;
  const judge_youden = calibration?.youden ?? null;
  const whyNoYouden = !first ? "no_criterion" : calibration ? "insufficient_labels" : "uncalibrated";
  const all = samplesResults(spec, tally);
  const reused = reusedIn(tally);
  // `Object.fromEntries` defines own keys, so a label such as `__proto__` is only a label.
  const byModelAndMetric = <T>(pick: (metric: MetricResults) => T) =>
    Object.fromEntries(
      all.per_model.map(({ model, metrics }) => [model, Object.fromEntries(metrics.map((m) => [m.metric, pick(m)]))]),
    );
  return {
    format: FORMAT,
    whole_dataset: spec.whole_dataset && !stoppedEarly(spec, tally),
    stopped_early: stoppedEarly(spec, tally),
    ...(spec.reused_runs && { reused: reused.answers + reused.verdicts }),
    ...all,
    slices: tally.slices.map((slice) => ({ key: slice.key, value: slice.value, ...samplesResults(spec, slice) })),
    judge_youden,
    confusion: tally.confusion,
    scores: byModelAndMetric(({ score }) => score),
    intervals: byModelAndMetric(({ ci }) => ci),
    counts: byModelAndMetric(({ scored, unscored, left_out }) => ({ scored, unscored, left_out })),
    null_reasons: judge_youden === null ? { judge_youden: whyNoYouden } : {},
  };
}

interface Score extends ScoreTally {
  scorer: Scorer;
}

function samplesResults(spec: RunSpec, { sample_count, per_model }: SamplesTally): SamplesResults {
  const arms = per_model.map((tally, position) => ({
    arm: spec.arms[position] as Arm,
    tally,
    scores: tally.scores.map((score, at): Score => ({ ...score, scorer: spec.scorers[at] as Scorer })),
  }));
  const first = firstCriterion(spec.scorers);
  return {
    sample_count,
    per_model: arms.map(({ arm, tally, scores }) => modelResults(arm, tally, scores, first, sample_count)),
    per_candidate: arms.slice(1).map(({ arm, scores }) => candidateResults(arm, scores, first)),
  };
}

function scoreResults({ scorer, scored, least, left_out, judged_by }: Score): ScoreResults {
  const { wins, n, size } = scored;
  const observed = observedRate(wins, n, scored);
  const calibration = criterionOf(scorer)?.calibration ?? null;
  const corrected = kindOf(scorer).judging && correctedRate(wins, n, calibration, scored);
  return {
    ...{ passed: wins, failed: n - wins, unscored: least.n - n, left_out },
    rate: observed?.value ?? null,
    ci: observed?.ci ?? null,
    effective_samples: size,
    corrected_rate: corrected?.estimate?.value ?? null,
    corrected_ci: corrected?.estimate?.ci ?? null,
    correction_refused: corrected?.refused ?? null,
    judged_by,
  };
}

function modelResults(
  arm: Arm,
  tally: ArmTally,
  all: Score[],
  first: Scorer | undefined,
  samples: number,
): ModelResults {
  const { failed, incomplete, truncated, redacted, served_by, reported_models, latency_ms } = tally;
  const scores = all.filter(({ scorer }) => scorer.kind !== "pairwise");
  const criterion = scores.find(({ scorer }) => scorer === first);
  const judged = criterion && scoreResults(criterion);
  const asserted = scores.find(({ scorer }) => scorer.kind === "assertions");
  const assertions = asserted?.scorer.kind === "assertions" ? asserted.scorer.assertions : [];

  const isStored = arm.source.kind === "stored";
  const null_reasons: Record<string, NullReason> = {};
  if (!criterion?.scored.n) null_reasons.observed_pass_rate = criterion ? "no_samples" : "no_criterion";
  if (!asserted?.least.n) null_reasons.assertion_pass_rate = asserted ? "no_samples" : "no_assertions";
  if (tally.cost_usd === null) null_reasons.cost_usd = isStored ? "stored_answers" : "no_price";
  else if (failed === samples) null_reasons.cost_usd = "no_samples";
  if (latency_ms.p50 === null) null_reasons.latency_ms = isStored ? "stored_answers" : "no_samples";

  return {
    model: arm.label,
    scores: Object.fromEntries(scores.map((score) => [score.scorer.name, scoreResults(score)])),
    ...{ incomplete, truncated, redacted, served_by, reported_models, latency_ms, null_reasons },
    ...(tally.left_out_params && { left_out_params: tally.left_out_params }),
    ...(tally.reused && { reused: tally.reused.answers, reused_verdicts: tally.reused.verdicts }),
    cost_usd: null_reasons.cost_usd ? null : tally.cost_usd,
    judged_pass: judged?.passed ?? 0,
    judged_fail: judged?.failed ?? 0,
    unscored: judged?.unscored ?? failed,
    observed_pass_rate: judged?.rate ?? null,
    observed_ci: judged?.ci ?? null,
    corrected_pass_rate: judged?.corrected_rate ?? null,
    corrected_ci: judged?.corrected_ci ?? null,
    correction_refused: judged ? judged.correction_refused : "uncalibrated",
    assertions: assertions.map(({ type }, position) => {
      const passed = tally.assertions[position] ?? 0;
      return { type, passed, failed: samples - passed };
    }),
    assertion_pass_rate: asserted?.least.n ? asserted.scored.wins / asserted.least.n : null,
    worst_case: { judged_pass: criterion?.least.wins ?? 0, assertion_pass: asserted?.least.wins ?? 0 },
    metrics: scores.filter(({ scorer }) => scorer.metric).map(metricResults),
  };
}

/** A metric's score is the corrected rate where a criterion judges it, and otherwise the observed one. */
function metricResults(score: Score): MetricResults {
  const { scorer, scored, least, most } = score;
  const { rate, ci, corrected_rate, corrected_ci, correction_refused, unscored, left_out } = scoreResults(score);
  return {
    ...{ metric: scorer.name, scored: scored.n, unscored, left_out },
    ...{ held: scored.wins, fewest_held: least.wins, most_held: most.wins },
    ...(criterionOf(scorer)
      ? { score: corrected_rate, ci: corrected_ci, score_refused: correction_refused }
      : { score: rate, ci, score_refused: rate === null ? "no_samples" : null }),
  };
}

const NO_PAIRS: Count = { n: 0, wins: 0, losses: 0, size: 0 };

function pairCounts(pairs: ScoreTally["pairs"] | undefined): PairCounts {
  const { scored, worst } = pairs ?? { scored: NO_PAIRS, worst: NO_PAIRS };
  const { wins, losses, n } = scored;
  const worst_case = { wins: worst.wins, losses: worst.losses };
  return { wins, losses, ties: n - wins - losses, unscored: worst.n - n, worst_case };
}

function pairedScore({ scorer, pairs }: Score): PairedScore {
  const { worst_case: _, ...outcomes } = pairCounts(pairs);
  const scored = pairs?.scored ?? NO_PAIRS;
  const calibration = criterionOf(scorer)?.calibration;
  const j = calibration && !judgeFault(calibration) ? youden(calibration) : EXACT_JUDGE;
  const difference = scored.n > 0 ? noninferiority(scored, j, 0, scored).difference : null;
  return {
    ...outcomes,
    difference: difference?.value ?? null,
    ci: difference?.ci ?? null,
    effective_samples: scored.size,
  };
}

function candidateResults({ label }: Arm, all: Score[], first: Scorer | undefined): CandidateResults {
  const scores = all.filter(({ pairs }) => pairs);
  const verdicts = scores.find(({ scorer }) => scorer === first)?.pairs;
  const assertions = scores.find(({ scorer }) => scorer.kind === "assertions")?.pairs;
  const deciding = scores.find(({ scorer }) => scorer.kind === "pairwise")?.pairs ?? verdicts;
  const rate = deciding && winRate(deciding.scored, deciding.scored);
  return {
    model: label,
    scores: Object.fromEntries(scores.map((score) => [score.scorer.name, pairedScore(score)])),
    ...pairCounts(deciding),
    win_rate: rate?.value ?? null,
    win_rate_ci: rate?.ci ?? null,
    verdict_pairs: verdicts ? pairCounts(verdicts) : null,
    assertion_pairs: assertions ? pairCounts(assertions) : null,
    null_reasons: rate ? {} : { win_rate: deciding ? "no_samples" : "no_criterion" },
  };
}
