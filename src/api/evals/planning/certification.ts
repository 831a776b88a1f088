import type { CriterionSnapshot } from "../../../core/run/criterion.ts";
import { STALE_AFTER_DAYS } from "../../../core/stats/calibration.ts";
import { MIN_LABELS_PER_CLASS } from "../../../core/stats/judge.ts";
import { ApiError } from "../../../platform/errors.ts";
import { tagList } from "./warnings.ts";

/** Why a switch test may not start, if it may not: it needs a trusted judge, measured on the very traffic at stake. */
export function switchRefusal(criterion: CriterionSnapshot | null, sampleTags: (string | null)[]): ApiError | null {
  if (criterion?.trust !== "trusted" || !criterion.calibration) {
    return new ApiError(
      "judge_not_trusted",
      `A switch test needs a trusted criterion. ${wayToTrust(criterion)}`,
      "criterion_id",
    );
  }
  const { tags } = criterion.calibration;
  if (new Set([...tags, ...sampleTags]).size === 1) return null;
  const remedy =
    tags.length === 1 && typeof tags[0] === "string"
      ? `Sample only ${tagList(tags)} with sample_filters, or calibrate a criterion on the samples' own tag.`
      : "Set the criterion's population to one tag, calibrate it again, and sample that tag with sample_filters.";
  const clash = `The samples carry ${tagList(sampleTags)}, and the labels ${tagList(tags)}.`;
  const message = `A switch test needs one and the same tag on every sample and calibration label. ${clash} ${remedy}`;
  return new ApiError("population_mismatch", message, "sample_filters");
}

function wayToTrust(criterion: CriterionSnapshot | null): string {
  if (!criterion) return "Add its criterion_id.";
  const { id, trust, calibration } = criterion;
  const calibrate = `POST /v1/criteria/${id}/calibrate.`;
  if (!calibration)
    return `${id} is unmeasured: label at least ${MIN_LABELS_PER_CLASS} passing and ${MIN_LABELS_PER_CLASS} failing answers, then ${calibrate}`;
  if (trust === "stale")
    return `${id} is stale: its calibration is over ${STALE_AFTER_DAYS} days old. Label recent answers, then ${calibrate}`;
  if (trust === "no_signal")
    return `${id} has no_signal: its judge is not shown to beat chance. Improve its prompt or model, or add labels, then ${calibrate}`;
  const have = { pass: calibration.tp + calibration.fn, fail: calibration.tn + calibration.fp };
  const missing = Object.entries(have).flatMap(([verdict, count]) =>
    count < MIN_LABELS_PER_CLASS ? `${MIN_LABELS_PER_CLASS - count} more ${verdict}` : [],
  );
  return `${id} is under_measured, with ${have.pass} pass and ${have.fail} fail labels: add ${missing.join(" and ")}, then ${calibrate}`;
}
