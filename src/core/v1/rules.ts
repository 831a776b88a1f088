// Says what a bundle of either format should hold. The rules under which 0.1.0 decided are kept here to verify its
// evidence, and for nothing else: a live gate applies today's.

import { z } from "zod";
import { PARAMETER_NAMES } from "../gate/checks.ts";
import type { BoundCheck } from "../gate/decide.ts";
import { decidedArms, ownGate, promotionChecks } from "../gate/decide.ts";
import type { Measure } from "../gate/schema.ts";
import { Gate, GateCheck } from "../gate/schema.ts";
import { gravest } from "../gate/wording.ts";
import { BUNDLE_VERSION, Bundle, Finished } from "../proof/bundle.ts";
import type { Ruling } from "../report/report.ts";
import { type Report, rulingOn } from "../report/report.ts";
import { resultsOf } from "../results/results.ts";
import type { CandidateResults, ModelResults, PairCounts, Results } from "../results/schema.ts";
import type { Tally } from "../results/tally.ts";
import type { Calibration, CriterionSnapshot } from "../run/criterion.ts";
import { SampleRecord } from "../run/records.ts";
import type { GateParameters, RunSpec } from "../run/spec.ts";
import { findScorer, firstCriterion } from "../scorers/scorers.ts";
import type { SpotSummary } from "../spot/sample.ts";
import { correctedRate, EXACT_JUDGE, judgeFault, youden } from "../stats/calibration.ts";
import type { Estimate } from "../stats/intervals.ts";
import { observedRate, winRate } from "../stats/intervals.ts";
import { noninferiority, requiredSamples } from "../stats/noninferiority.ts";
import type { StoredResults, StoredSample } from "./lift.ts";
import { liftSpec, liftTally, V1Results, V1Run, V1Sample } from "./lift.ts";

export const BUNDLE_VERSIONS = [1, BUNDLE_VERSION];

const V1Gate = Gate.extend({
  checks: z.array(GateCheck.omit({ score: true, slice: true, basis: true, confidence: true })),
});
export type StoredGate = z.infer<typeof V1Gate>;

const V1RunSection = V1Run.extend(Finished.shape);
/** A run that 0.1.0 started and a later release finished. */
const Continued = Bundle.extend({ run: V1RunSection });
const V1Bundle = Continued.extend({
  bundle_v: z.literal(BUNDLE_VERSIONS),
  results: V1Results,
  gate: V1Gate.nullable(),
});
export type StoredBundle = Bundle | z.infer<typeof Continued> | z.infer<typeof V1Bundle>;

const isCurrent = (record: unknown) => "format" in Object(record);

export function shapesOf({ run, results }: { run?: unknown; results?: unknown }): {
  run: z.ZodType<StoredBundle["run"]>;
  sample: z.ZodType<StoredSample>;
  bundle: z.ZodType<StoredBundle>;
} {
  if (run === undefined || isCurrent(run)) return { run: Bundle.shape.run, sample: SampleRecord, bundle: Bundle };
  return { run: V1RunSection, sample: V1Sample, bundle: isCurrent(results) ? Continued : V1Bundle };
}

export function bundledSpec({ run, results }: StoredBundle): RunSpec {
  return liftSpec(run, "format" in results && results.whole_dataset);
}

export function expectedResults({ results }: StoredBundle, spec: RunSpec, tally: Tally): StoredResults {
  const today = resultsOf(spec, tally);
  if (isCurrent(results)) return today;
  const { format, whole_dataset, stopped_early, slices, per_model, per_candidate, ...kept } = today;
  // 0.1.0 paired the arms only if a judge compared them.
  const isPaired = findScorer(spec.scorers, "pairwise") || firstCriterion(spec.scorers);
  return {
    ...kept,
    per_model: per_model.map(({ scores, incomplete, redacted, served_by, reported_models, ...arm }) => arm),
    per_candidate: isPaired ? per_candidate.map(({ scores, ...candidate }) => candidate) : [],
  };
}

export function expectedGate({ run, results }: StoredBundle, spec: RunSpec, tally: Tally): StoredGate | null {
  if ("format" in run || isCurrent(results)) return ownGate(spec, tally);
  const checks = v1Checks(run, resultsOf(spec, tally));
  const decision = gravest(checks)?.decision;
  return decision ? { pass: decision === "pass", decision, status: "DONE", reason: "", checks } : null;
}

/** What the live gate reads: of a run that 0.1.0 finished, the results that it stored, and what its dataset showed. */
export function liveState({ results, spot_checks }: StoredBundle, spec: RunSpec, tally: Tally) {
  if ("format" in results) return { spec, tally };
  const whole_dataset = spec.whole_dataset || (spot_checks?.whole_dataset ?? false);
  return { spec: { ...spec, whole_dataset }, tally: liftTally(spec, results) };
}

/** A report is made under the rules of its own day, from the results that the run stored. */
export function expectedRuling(
  { run, results }: StoredBundle,
  spec: RunSpec,
  tally: Tally,
  report: Report,
  spotChecks: SpotSummary[] = [],
): Ruling {
  if ("format" in results) return rulingOn(spec, tally, spotChecks);
  if ("format" in run || isCurrent(report)) return rulingOn(spec, liftTally(spec, results), spotChecks);
  return {
    ...promotionChecks(spec, v1Checks(run, resultsOf(spec, tally))),
    failsWhen: (_, { name }) => name === "pii_leak",
  };
}

type Figures = Pick<BoundCheck, "measure" | "actual" | "ci" | "worst_case" | "decision" | "required_samples">;

/** The checks of the run's own gate, without their reasons. */
function v1Checks(run: V1Run, results: Results): BoundCheck[] {
  return decidedArms(liftSpec(run)).flatMap((position) => {
    const arm = results.per_model[position] as ModelResults;
    const filed = (
      check: string,
      source: BoundCheck["source"],
      bound: BoundCheck["bound"],
      required: number,
      found: Figures[],
    ) => found.map((figures) => ({ check, model: arm.model, source, bound, required, ...figures, reason: "" }));
    const ofSuite = Object.entries(run.promote_if ?? {})
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([name, bounds]) =>
        (["min", "max"] as const).flatMap((bound) => {
          const required = bounds[bound];
          return required === undefined
            ? []
            : filed(name, "suite", bound, required, [metric(run, arm, name, bound, required)]);
        }),
      );
    const ofRun = PARAMETER_NAMES.flatMap((name) => {
      const required = run.gate?.[name];
      if (required === undefined) return [];
      const found = parameter(run, arm, results.per_candidate[position - 1], name, required);
      return filed(name, "run", name === "noninferiority_margin" ? "margin" : "min", required, found);
    });
    return [...ofSuite, ...ofRun];
  });
}

function refused(measure: Measure, shown: Estimate | null = null): Figures {
  return { measure, actual: shown?.value ?? null, ci: shown?.ci ?? null, worst_case: null, decision: "refused" };
}

function trusted(criterion: CriterionSnapshot | null): Calibration | null {
  return criterion?.calibration && criterion.trust === "trusted" && !judgeFault(criterion.calibration)
    ? criterion.calibration
    : null;
}

/** The figure itself was tested, inclusively, whether or not it was a sample or had been corrected. */
function share(figures: Omit<Figures, "decision">, bound: "min" | "max", required: number): Figures {
  const meets = (value: number | null) => value !== null && (bound === "min" ? value >= required : value <= required);
  return {
    ...figures,
    decision: !meets(figures.actual) ? "fail" : meets(figures.worst_case) ? "pass" : "underpowered",
  };
}

function interval(measure: Measure, scored: Estimate | null, worst: Estimate | null, min: number): Figures {
  if (!scored) return refused(measure);
  const { value: actual, ci } = scored;
  const worst_case = worst?.ci[0] ?? null;
  const passes = ci[0] >= min && worst_case !== null && worst_case >= min;
  return { measure, actual, ci, worst_case, decision: ci[1] < min ? "fail" : passes ? "pass" : "underpowered" };
}

function metric(run: V1Run, arm: ModelResults, name: string, bound: "min" | "max", required: number): Figures {
  const counts = arm.metrics.find((each) => each.metric === name);
  const criterion = run.metrics.find((each) => each.name === name)?.criterion ?? null;
  const measure = criterion ? "corrected_score" : "score";
  const scoreOf = (k: number, n: number) =>
    criterion ? correctedRate(k, n, criterion.calibration).estimate : observedRate(k, n);
  const score = counts ? scoreOf(counts.held, counts.scored) : null;
  if (!counts || !score || (criterion && !trusted(criterion))) return refused(measure, score);
  const worst = scoreOf(bound === "min" ? counts.fewest_held : counts.most_held, counts.scored + counts.unscored);
  return share({ measure, actual: score.value, ci: score.ci, worst_case: worst?.value ?? null }, bound, required);
}

const scoredPairs = ({ wins, losses, ties }: PairCounts) => ({ wins, losses, n: wins + losses + ties });
const worstPairs = (pairs: PairCounts) => ({ ...pairs.worst_case, n: scoredPairs(pairs).n + pairs.unscored });

function parameter(
  run: V1Run,
  arm: ModelResults,
  pairs: CandidateResults | undefined,
  name: keyof GateParameters,
  required: number,
): Figures[] {
  const [k, n, fewest, all] = [
    arm.judged_pass,
    arm.judged_pass + arm.judged_fail,
    arm.worst_case.judged_pass,
    run.sample_count,
  ];
  const calibration = trusted(run.criterion);
  switch (name) {
    case "min_pass_rate": {
      const scored = correctedRate(k, n, run.criterion?.calibration ?? null).estimate;
      if (!calibration) return [refused("corrected_pass_rate", scored)];
      return [interval("corrected_pass_rate", scored, correctedRate(fewest, all, calibration).estimate, required)];
    }
    case "min_observed_pass_rate":
      return [interval("observed_pass_rate", observedRate(k, n), observedRate(fewest, all), required)];
    case "min_win_rate":
      return [
        pairs
          ? interval("win_rate", winRate(scoredPairs(pairs)), winRate(worstPairs(pairs)), required)
          : refused("win_rate"),
      ];
    case "min_assertion_pass_rate": {
      const [measure, actual] = ["assertion_pass_rate", arm.assertion_pass_rate] as const;
      const worst_case = arm.worst_case.assertion_pass / all;
      return [actual === null ? refused(measure) : share({ measure, actual, ci: null, worst_case }, "min", required)];
    }
    case "noninferiority_margin": {
      if (!calibration || !pairs?.verdict_pairs) return [refused("pass_rate_difference")];
      const ofVerdicts = difference("pass_rate_difference", pairs.verdict_pairs, youden(calibration), required);
      if (!pairs.assertion_pairs) return [ofVerdicts];
      return [ofVerdicts, difference("assertion_pass_rate_difference", pairs.assertion_pairs, EXACT_JUDGE, required)];
    }
  }
}

function difference(measure: Measure, pairs: PairCounts, j: Estimate, margin: number): Figures {
  const [scored, worst] = [scoredPairs(pairs), worstPairs(pairs)];
  if (scored.n === 0) return refused(measure);
  const [found, inWorstCase] = [noninferiority(scored, j, margin), noninferiority(worst, j, margin)];
  const figures = {
    measure,
    actual: found.difference.value,
    ci: found.difference.ci,
    worst_case: inWorstCase.difference.ci[0],
  };
  if (found.outcome === "fail") return { ...figures, decision: "fail" };
  if (found.outcome === "pass" && inWorstCase.outcome === "pass") return { ...figures, decision: "pass" };
  const { wins, losses, n } = found.outcome === "pass" ? worst : scored;
  const samples = requiredSamples(wins / n, losses / n, j, margin);
  return { ...figures, decision: "underpowered", required_samples: samples && Math.max(samples, worst.n + 1) };
}
