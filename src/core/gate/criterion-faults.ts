import type { Calibration, CriterionSnapshot } from "../run/criterion.ts";
import type { CorrectionRefusal } from "../stats/calibration.ts";
import { judgeFault, MIN_LABELS_PER_CLASS, STALE_AFTER_DAYS } from "../stats/calibration.ts";
import { armName, quoted } from "./wording.ts";

export const NO_CRITERION = "The run has no criterion, so no answer has a verdict. Run again with a criterion_id.";

export function nothingScored(model: string): string {
  return `No sample of ${armName(model)} was scored. Mend the errors that the run's samples list, and run again.`;
}

type Standing = { calibration: Calibration; fault: null } | { calibration: null; fault: string };

/** The calibration that a pass may rest on, or why there is none. Trust is as the run froze it. */
export function trustedCalibration(criterion: CriterionSnapshot | null): Standing {
  if (!criterion) return { calibration: null, fault: NO_CRITERION };
  const { calibration, trust, name } = criterion;
  if (calibration && trust === "trusted" && !judgeFault(calibration)) return { calibration, fault: null };
  return { calibration: null, fault: `The criterion ${quoted(name)} ${distrust(criterion)}, then run again.` };
}

function distrust({ calibration, trust }: CriterionSnapshot): string {
  if (!calibration || trust === "unmeasured") {
    return "was uncalibrated when the run started, so its judge's error is unknown. Label answers and calibrate it";
  }
  const { tp, fn, tn, fp } = calibration;
  switch (judgeFault(calibration)) {
    case "insufficient_labels":
      return `was calibrated on ${tp + fn} pass and ${tn + fp} fail labels, and needs ${MIN_LABELS_PER_CLASS} of each. Add labels and calibrate it`;
    case "no_signal":
      return "has a judge that does no better than chance on its labels. Improve the judge or add labels, and calibrate it";
    case null:
      return `was stale when the run started: its calibration was over ${STALE_AFTER_DAYS} days old. Calibrate it`;
  }
}

/** Why a rate was refused although its criterion, if it has one, is trusted. */
export function rateFault(refused: CorrectionRefusal | null, model: string): string {
  if (refused !== "calibration_mismatch") return nothingScored(model);
  return (
    `No true pass rate explains the verdicts on ${armName(model)}: the judge does not err on its answers as it did on ` +
    "its labels. Label answers like these and calibrate the criterion, then run again."
  );
}
