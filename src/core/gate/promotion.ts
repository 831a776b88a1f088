import type { ModelResults, Results } from "../results/schema.ts";
import type { RunSpec } from "../run/spec.ts";
import { scoreOf } from "../stats/calibration.ts";
import { rateFault, trustedCalibration } from "./criterion-faults.ts";
import { checkOf, type Finding, gravest, refusal } from "./finding.ts";
import type { GateCheck, PromotionCheck } from "./schema.ts";
import { shareFinding } from "./share.ts";
import { armName, MEASURE_NAMES, quoted } from "./wording.ts";

const BOUNDS = ["min", "max"] as const;

/** A report's checks. `passed` needs every model to meet every threshold, and is false with no thresholds. */
export function promotionChecks(run: RunSpec, results: Results): { passed: boolean; checks: PromotionCheck[] } {
  const checks = results.per_model.flatMap((arm) =>
    [...Map.groupBy(suiteChecks(run, arm), ({ check }) => check)].flatMap(([metric, bounds]) => {
      const decisive = gravest(bounds);
      if (!decisive) return [];
      const { model, actual, ci, decision, reason } = decisive;
      const [min = null, max = null] = BOUNDS.map((kind) => bounds.find(({ bound }) => bound === kind)?.required);
      const calibrated = run.metrics.find(({ name }) => name === metric)?.criterion?.trust === "trusted";
      return { model, metric, min, max, actual, ci, calibrated, pass: decision === "pass", decision, reason };
    }),
  );
  const complete = results.sample_count === run.sample_count;
  return { passed: complete && checks.length > 0 && checks.every(({ pass }) => pass), checks };
}

/** A check for each bound in the suite's `promote_if`. */
export function suiteChecks(run: RunSpec, arm: ModelResults): GateCheck[] {
  const promoteIf = run.promote_if ?? {};
  // Sorted, because a run that was stored as canonical JSON has lost the order in which its keys were written.
  return Object.keys(promoteIf)
    .sort()
    .flatMap((check) =>
      BOUNDS.flatMap((bound) => {
        const required = promoteIf[check]?.[bound];
        if (required === undefined) return [];
        const finding = metricFinding(run, arm, check, bound, required);
        return checkOf({ check, model: arm.model, source: "suite", bound, required }, finding);
      }),
    );
}

function metricFinding(run: RunSpec, arm: ModelResults, name: string, bound: "min" | "max", required: number): Finding {
  const counts = arm.metrics.find(({ metric }) => metric === name);
  if (!counts) return refusal("score", `The run has no metric ${quoted(name)}. Add it to the suite, and run again.`);
  const criterion = run.metrics.find((metric) => metric.name === name)?.criterion ?? null;
  const measure = criterion ? "corrected_score" : "score";
  const { estimate, refused } = scoreOf(counts.held, counts.scored, criterion);
  const distrust = criterion && trustedCalibration(criterion).fault;
  if (distrust) return refusal(measure, distrust, estimate);
  if (!estimate) return refusal(measure, rateFault(refused, arm.model));

  const worstHeld = bound === "min" ? counts.fewest_held : counts.most_held;
  const worst = scoreOf(worstHeld, counts.scored + counts.unscored, criterion).estimate;
  return shareFinding(`The ${MEASURE_NAMES[measure]} of ${armName(arm.model)} on ${name}`, bound, required, {
    measure,
    actual: estimate.value,
    ci: estimate.ci,
    worst_case: worst?.value ?? null,
    gaps: { unscored: counts.unscored, truncated: counts.most_held - counts.fewest_held - counts.unscored },
  });
}
