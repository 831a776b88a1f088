// Reads what 0.1.0 stored as today's model. Each function takes a record of either format, so that no code outside
// this folder tells them apart. The records themselves are never rewritten: digests and seals cover them.

import { z } from "zod";
import { resultsOf } from "../results/results.ts";
import type { PairCounts } from "../results/schema.ts";
import { CandidateResults, ModelResults, Results } from "../results/schema.ts";
import type { ArmTally, ScoreTally, Tally } from "../results/tally.ts";
import type { Answer } from "../run/lineage.ts";
import { STORED } from "../run/model-pin.ts";
import { AnswerRecord, RunRecord, runRecord, SampleRecord } from "../run/records.ts";
import { Arm, FORMAT, type RunSpec } from "../run/spec.ts";
import { findScorer, firstCriterion, type Scorer } from "../scorers/scorers.ts";
import type { Count } from "../stats/groups.ts";

const V1Arm = z.object({
  ...{ label: z.string(), model: z.string(), route: z.array(z.string()), system: z.string().nullable() },
  ...Arm.pick({ template_id: true, template_version: true }).shape,
});

export const V1Run = RunRecord.omit({
  ...{ format: true, revision: true, scorers: true, plan_digest: true, subjects: true, retry: true },
  ...{ whole_dataset: true, repeats: true, slice_by: true, pii_terms_revision: true, looks: true },
}).extend({ arms: z.array(V1Arm), attempt: z.int().nullable() });
export type V1Run = z.infer<typeof V1Run>;

const V1Model = ModelResults.omit({
  scores: true,
  incomplete: true,
  redacted: true,
  served_by: true,
  reported_models: true,
});

export const V1Results = Results.omit({ format: true, whole_dataset: true, stopped_early: true, slices: true }).extend({
  per_model: z.array(V1Model),
  per_candidate: z.array(CandidateResults.omit({ scores: true })),
});
export type V1Results = z.infer<typeof V1Results>;

const V1Answer = AnswerRecord.omit({ status: true, scores: true });
type V1Answer = z.infer<typeof V1Answer>;

export const V1Sample = SampleRecord.extend({ arms: z.array(V1Answer) });
export type V1Sample = z.infer<typeof V1Sample>;

export type StoredSpec = RunSpec | V1Run;
export type StoredTally = Tally | V1Results;
export type StoredRecord = RunRecord | V1Run;
export type StoredResults = Results | V1Results;
export type StoredSample = SampleRecord | V1Sample;

/** 0.1.0 did not record whether an eval took every case of its dataset, so the caller says. */
export function liftSpec(run: StoredSpec, wholeDataset = false): RunSpec {
  if ("format" in run) return run;
  const {
    baseline_model,
    candidate_models,
    criterion_id,
    criterion,
    rubric,
    judge_model,
    assertions,
    metrics,
    ...kept
  } = run;
  return {
    ...kept,
    ...{
      format: FORMAT,
      revision: null,
      plan_digest: null,
      retry: null,
      repeats: 1,
      slice_by: [],
      pii_terms_revision: 0,
    },
    attempt: run.attempt ?? 1,
    whole_dataset: wholeDataset || run.suite !== null,
    arms: run.arms.map(({ model, route, system, ...arm }) => ({
      ...arm,
      source:
        model === STORED
          ? { kind: "stored", output: null }
          : { kind: "model", model, route, system_digest: system === null ? null : "", system_mode: "replace" },
    })),
    scorers: scorersOf(run),
  };
}

/** In this order, a run in progress has the same task numbers as it had. */
function scorersOf({ criterion, assertions, metrics, rubric, judge_model }: V1Run): Scorer[] {
  const scorers = metrics.map(({ name, judge_model: model, criterion }): Scorer => {
    if (model !== null) return { name, metric: true, kind: "judge", model, criterion };
    if (name === "assertions") return { name, metric: true, kind: "assertions", assertions };
    return { name, metric: true, kind: name === "pii_leak" ? "pii_leak" : "exact_match" };
  });
  if (assertions.length > 0 && !findScorer(scorers, "assertions")) {
    scorers.unshift({ name: "assertions", metric: false, kind: "assertions", assertions });
  }
  if (rubric !== null && judge_model !== null)
    scorers.push({ name: "rubric", metric: false, kind: "pairwise", model: judge_model, rubric });
  if (!criterion) return scorers;
  const name = scorers.some((other) => other.name === criterion.name) ? criterion.id : criterion.name;
  return [{ name, metric: false, kind: "judge", model: criterion.judge_model, criterion }, ...scorers];
}

/** The form of a run that its opening audit row has the digest of. */
export function recordOf(run: StoredSpec): StoredRecord {
  return "format" in run ? runRecord(run) : run;
}

/** The arms' system prompts, if the run holds them itself and not in its bucket. */
export function inlineSystems(run: StoredSpec): (string | null)[] | undefined {
  return "format" in run ? undefined : run.arms.map(({ system }) => system);
}

export function liftTally(spec: RunSpec, results: StoredTally): Tally {
  if ("format" in results) return results;
  const { sample_count, confusion } = results;
  // No sample says which prompts repeat, but a warning says how many. Each distinct prompt is taken as one sample.
  const repeated = Number.parseInt(spec.warnings.find(({ code }) => code === "repeated_inputs")?.message ?? "0", 10);
  const count = (wins: number, n: number, losses = 0): Count => ({
    n,
    wins,
    losses,
    size: Math.min(n, sample_count - repeated),
  });
  const [baseline] = results.per_model;
  const cutOffBaselines = spec.arms[0]?.source.kind === "stored" ? (baseline?.truncated ?? 0) : 0;
  const paired = (pairs: PairCounts | null | undefined): ScoreTally["pairs"] => {
    if (!pairs) return null;
    const { wins, losses, ties, unscored, worst_case } = pairs;
    const worst = count(
      Math.max(worst_case.wins - cutOffBaselines, 0),
      wins + losses + ties + unscored,
      worst_case.losses,
    );
    return { scored: count(wins, wins + losses + ties, losses), worst };
  };

  const per_model = results.per_model.map((arm, position): ArmTally => {
    const candidate = results.per_candidate[position - 1];
    const rates = (passed: number, scored: number, fewest: number, most: number, all = sample_count) => {
      return {
        left_out: sample_count - all,
        scored: count(passed, scored),
        least: count(fewest, all),
        most: count(most, all),
        judged_by: [],
      };
    };
    const bounded = (passed: number, scored: number, fewest: number) =>
      rates(passed, scored, fewest, Math.min(sample_count, fewest + sample_count - scored + arm.truncated));
    const scores = spec.scorers.map((scorer): ScoreTally => {
      const metric = scorer.metric && arm.metrics.find((each) => each.metric === scorer.name);
      if (metric) {
        const { held, scored, fewest_held, most_held, unscored } = metric;
        return { ...rates(held, scored, fewest_held, most_held, scored + unscored), pairs: null };
      }
      if (scorer.kind === "pairwise") return { ...rates(0, 0, 0, 0, 0), pairs: paired(candidate) };
      if (scorer.kind === "judge") {
        const { judged_pass, judged_fail, worst_case } = arm;
        return {
          ...bounded(judged_pass, judged_pass + judged_fail, worst_case.judged_pass),
          pairs: paired(candidate?.verdict_pairs),
        };
      }
      // Beside a criterion, `unscored` also counts the judge's failures, so failed calls stay among the failures.
      const scored = sample_count - (firstCriterion(spec.scorers) ? 0 : arm.unscored);
      const passed = Math.round((arm.assertion_pass_rate ?? 0) * sample_count);
      return { ...bounded(passed, scored, arm.worst_case.assertion_pass), pairs: paired(candidate?.assertion_pairs) };
    });
    const { truncated, cost_usd, latency_ms } = arm;
    return {
      ...{ scores, truncated, cost_usd, latency_ms, redacted: 0, served_by: {}, reported_models: {} },
      failed: firstCriterion(spec.scorers) ? 0 : arm.unscored,
      incomplete: truncated > 0 ? { truncated } : {},
      assertions: arm.assertions.map(({ passed }) => passed),
    };
  });
  const labels = confusion && {
    pass: count(0, confusion.tp + confusion.fn),
    fail: count(0, confusion.tn + confusion.fp),
  };
  const isGrouped = labels && (labels.pass.size < labels.pass.n || labels.fail.size < labels.fail.n);
  const effective = isGrouped && { effective_labels: { pass: labels.pass.size, fail: labels.fail.size } };
  return {
    format: FORMAT,
    sample_count,
    per_model,
    slices: [],
    confusion: confusion && { ...confusion, ...effective },
  };
}

/** The results that the run's claim states. */
export function claimedResults(spec: RunSpec, stored: StoredTally): StoredResults {
  return "format" in stored ? resultsOf(spec, stored) : stored;
}

/** Results never change, so whatever 0.1.0 stated stands, beside the fields that have been added since. */
export function shownResults(spec: RunSpec, stored: StoredTally): Results {
  const today = resultsOf(spec, liftTally(spec, stored));
  if ("format" in stored) return today;
  return {
    ...{ ...today, ...stored },
    per_model: today.per_model.map((arm, position) => ({ ...arm, ...stored.per_model[position] })),
    per_candidate: today.per_candidate
      .slice(0, stored.per_candidate.length)
      .map((arm, position) => ({ ...arm, ...stored.per_candidate[position] })),
  };
}

export type V1Outcome = Pick<
  V1Answer,
  "served_by" | "truncated" | "assertions" | "metrics" | "cost_usd" | "latency_ms"
>;

/** An answer as it was first recorded, before any verdict. */
export function liftAnswer<Rest>(
  spec: RunSpec,
  answer: Rest & (Omit<Answer, "model"> | V1Outcome),
  error: string | null,
): Rest & Omit<Answer, "model"> {
  if ("status" in answer) return answer;
  const { metrics, truncated, assertions } = answer;
  const first = firstCriterion(spec.scorers);
  const scores = {
    ...(first && { [first.name]: null }),
    ...(assertions.length > 0 && { assertions: error === null ? assertions.every(Boolean) : null }),
    ...metrics,
  };
  const status = error !== null ? "failed" : truncated ? "incomplete" : "ok";
  return { ...answer, status, ...(truncated && { incomplete: "truncated" }), error, scores };
}

export function liftSample(spec: RunSpec, sample: StoredSample): SampleRecord {
  const first = firstCriterion(spec.scorers);
  const arms = sample.arms.map((arm): SampleRecord["arms"][number] => {
    if ("status" in arm) return arm;
    const { error, latency_ms, verdict, assertions } = arm;
    // 0.1.0 had one `error` for a failed call and a failed judge. Only the call leaves no trace of an answer.
    const callFailed = latency_ms === null && verdict === null && !assertions.includes(true);
    const answer = liftAnswer<V1Answer>(spec, arm, callFailed ? error : null);
    return {
      ...answer,
      error,
      scores: { ...answer.scores, ...(first && verdict && { [first.name]: verdict === "pass" }) },
    };
  });
  return { ...sample, arms };
}
