// What a user should know before paying for a run.

import { basisOf, calibrationFault, checksOf, lackOf } from "../core/gate/checks.ts";
import { retryRule } from "../core/gate/wording.ts";
import { DEFAULT_DISAGREEMENT } from "../core/limits.ts";
import type { CriterionSnapshot } from "../core/run/criterion.ts";
import type { RunSpec, Warning } from "../core/run/spec.ts";
import type { NewRun } from "../core/schemas/runs.ts";
import { criterionOf } from "../core/scorers/scorers.ts";
import { samplesForEqualModels } from "../core/stats/noninferiority.ts";
import type { Source } from "./sources.ts";

type Tags = (string | null)[];

export function tagList(tags: Tags): string {
  return tags.map((tag) => (tag === null ? "no tag" : JSON.stringify(tag))).join(" and ");
}

/** The samples that the run's paired tests of calibrated criteria need between equally good models, if it has any. */
export function samplesRequired(spec: Pick<RunSpec, "scorers" | "gate" | "promote_if">): number | null {
  const sizes = checksOf(spec).flatMap(({ test, scorer, required }) => {
    const calibration = test === "difference" && scorer && criterionOf(scorer)?.calibration;
    return (calibration && samplesForEqualModels(calibration, required, DEFAULT_DISAGREEMENT)) || [];
  });
  return sizes.length > 0 ? Math.max(...sizes) : null;
}

export function requestWarnings(body: NewRun, source: Source, usedRubric: string | undefined): Warning[] {
  return listed({
    fewer_samples:
      source.count < (body.sample_count ?? 0) &&
      `sample_count is ${body.sample_count}, but there are only ${source.count} to sample. The run uses them all.`,
    rubric_unused:
      usedRubric !== body.rubric &&
      "The criterion grades a switch test. To compare the answers by the rubric as well, set judge_model.",
  });
}

export function warningsFor(spec: RunSpec): Warning[] {
  const required = samplesRequired(spec);
  const isSpotChecked = spec.gate?.spot_check !== undefined;
  const ofChecks = checksOf(spec).flatMap((check) => {
    const lack = lackOf(spec, check);
    const needsCriterion = !check.scorer && basisOf(check) === "calibration";
    const fault = needsCriterion ? lack : calibrationFault(check);
    const outlook = needsCriterion
      ? "The gate needs a trusted criterion, and will refuse."
      : isSpotChecked
        ? "The gate will rest on the spot check alone."
        : "The gate needs a trusted criterion, and will refuse unless the run is spot checked.";
    return listed({
      judge_not_trusted: fault && `${outlook} ${fault}`,
      gate_unsupported: !needsCriterion && lack && `The gate will refuse its ${check.check}. ${lack}`,
    });
  });
  return [
    ...spec.scorers.flatMap((scorer) => populationMismatch(criterionOf(scorer), spec.sample_tags)),
    ...listed({
      content_not_kept:
        !spec.content_kept &&
        "Request logging is off, so this run's answers and reasons are deleted when it ends. Turn it on with PATCH /v1/workspace to keep those of later runs.",
      nothing_to_reuse:
        !spec.content_kept && spec.reused_runs !== undefined && "reuse takes nothing while request logging is off.",
    }),
    ...new Map(ofChecks.map((warning) => [warning.message, warning])).values(),
    ...listed({
      likely_underpowered:
        required !== null &&
        spec.sample_count < required &&
        `Equally good models need about ${required} samples to pass at this margin, and the run has ${spec.sample_count}. It may end underpowered.`,
      spot_check_required:
        isSpotChecked &&
        spec.retry?.spot_check === true &&
        "An earlier try has a spot check that has not passed, so this run cannot pass without one of its own.",
      retry: spec.retry && `This is a retry: ${retryRule(spec)}`,
    }),
  ];
}

function populationMismatch(criterion: CriterionSnapshot | null, tags: Tags): Warning[] {
  const known = criterion?.calibration?.tags;
  if (!known || new Set(tags).symmetricDifference(new Set(known)).size === 0) return [];
  const message = `The samples carry ${tagList(tags)}, but criterion ${criterion.id} was calibrated on ${tagList(known)}. Its judge may err differently here.`;
  return [{ code: "population_mismatch", message }];
}

/** A warning for each code that has a message. */
export function listed(messages: Record<string, string | false | null>): Warning[] {
  return Object.entries(messages).flatMap(([code, message]) => (message ? { code, message } : []));
}
