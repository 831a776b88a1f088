import { DEFAULT_DISAGREEMENT } from "../core/limits.ts";
import type { CriterionSnapshot } from "../core/run/criterion.ts";
import type { RunSpec, Thresholds, Warning } from "../core/run/spec.ts";
import { samplesForEqualModels } from "../core/stats/noninferiority.ts";

type Tags = (string | null)[];

export function tagList(tags: Tags): string {
  return tags.map((tag) => (tag === null ? "no tag" : JSON.stringify(tag))).join(" and ");
}

/** The samples that the run's paired test needs between equally good models, if it has such a test. */
export function samplesRequired({ criterion, gate }: Pick<RunSpec, "criterion" | "gate">): number | null {
  const margin = gate?.noninferiority_margin;
  if (margin === undefined || !criterion?.calibration) return null;
  return samplesForEqualModels(criterion.calibration, margin, DEFAULT_DISAGREEMENT);
}

/** What a user should know before paying for the run. */
export function warningsFor(run: RunSpec): Warning[] {
  const criteria = [run.criterion, ...run.metrics.map(({ criterion }) => criterion)].flatMap((each) => each ?? []);
  const warnings = criteria.flatMap((criterion) => populationMismatch(criterion, run.sample_tags) ?? []);
  if (!run.content_kept) {
    const message =
      "Request logging is off, so this run's answers and reasons are deleted when it ends. Turn it on with PATCH /v1/workspace to keep those of later runs.";
    warnings.push({ code: "content_not_kept", message });
  }
  const needsTrust = run.gate?.min_pass_rate !== undefined || run.gate?.noninferiority_margin !== undefined;
  if (needsTrust && run.criterion?.trust !== "trusted") {
    const state = run.criterion ? `criterion ${run.criterion.id} is ${run.criterion.trust}` : "it has no criterion";
    warnings.push({
      code: "judge_not_trusted",
      message: `The run's gate needs a trusted criterion, and ${state}. The gate will refuse.`,
    });
  }
  warnings.push(...unsupportedThresholds(run));
  const required = samplesRequired(run);
  if (required !== null && run.sample_count < required) {
    const message = `Equally good models need about ${required} samples to pass at this margin, and the run has ${run.sample_count}. It may end underpowered.`;
    warnings.push({ code: "likely_underpowered", message });
  }
  return warnings;
}

function unsupportedThresholds({ gate, arms, criterion, rubric, assertions }: RunSpec): Warning[] {
  const noCandidate = arms.length === 1 && "candidate_models";
  const lacks: [keyof Thresholds, string | false][] = [
    ["min_observed_pass_rate", !criterion && "a criterion_id"],
    ["min_win_rate", noCandidate || (!criterion && !rubric && "a criterion_id or a rubric")],
    ["min_assertion_pass_rate", assertions.length === 0 && "assertions"],
    ["noninferiority_margin", noCandidate],
  ];
  return lacks.flatMap(([threshold, lack]) => {
    if (!lack || gate?.[threshold] === undefined) return [];
    const message = `The gate will refuse, because its ${threshold} needs ${lack}. Add that, or drop the threshold.`;
    return { code: "gate_unsupported", message };
  });
}

function populationMismatch({ id, calibration }: CriterionSnapshot, tags: Tags): Warning | undefined {
  if (!calibration || new Set(tags).symmetricDifference(new Set(calibration.tags)).size === 0) return undefined;
  const message = `The samples carry ${tagList(tags)}, but criterion ${id} was calibrated on ${tagList(calibration.tags)}. Its judge may err differently here.`;
  return { code: "population_mismatch", message };
}
