import type { Criterion } from "../../client/index.ts";
import { MIN_LABELS_PER_CLASS, STALE_AFTER_DAYS } from "../../core/stats/calibration.ts";
import type { Standing } from "../ui/status.tsx";

export const TRUST: Record<Criterion["trust"], Standing & { meaning: string }> = {
  trusted: {
    tone: "good",
    label: "Trusted",
    meaning: "Its mistakes are measured well enough to correct pass rates and to certify a switch.",
  },
  unmeasured: {
    tone: "neutral",
    label: "Unmeasured",
    meaning: "Nobody knows how often it is wrong. Label some answers, then calibrate it.",
  },
  under_measured: {
    tone: "unsure",
    label: "Too few labels",
    meaning: `It needs at least ${MIN_LABELS_PER_CLASS} answers labelled pass and ${MIN_LABELS_PER_CLASS} labelled fail. Label more, then calibrate it again.`,
  },
  no_signal: {
    tone: "bad",
    label: "No signal",
    meaning: "Its verdicts cannot be told from guessing. Improve its prompt or its model, or label more answers.",
  },
  stale: {
    tone: "warning",
    label: "Stale",
    meaning: `Its calibration is over ${STALE_AFTER_DAYS} days old. Calibrate it again.`,
  },
};
