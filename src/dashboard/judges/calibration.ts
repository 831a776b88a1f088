import type { Criterion } from "../../client/index.ts";
import type { Confusion } from "../../core/run/criterion.ts";
import { correctedRate } from "../../core/stats/calibration.ts";
import { samplesForEqualModels } from "../../core/stats/noninferiority.ts";
import type { StatusLabel } from "../ui/status.tsx";

export const TRUST: Record<Criterion["trust"], StatusLabel> = {
  trusted: { tone: "good", label: "Trusted" },
  unmeasured: { tone: "neutral", label: "Unmeasured" },
  under_measured: { tone: "unsure", label: "Too few labels" },
  no_signal: { tone: "bad", label: "No signal" },
  stale: { tone: "warning", label: "Stale" },
};

/** The run for which the worth of labels is worked out. The margin and the disagreement are the API's defaults. */
export const EXAMPLE = { trueRate: 0.8, samples: 1000, margin: 0.05, disagreement: 0.2 };

const MULTIPLES = [1, 2, 4, 8];

interface Projection {
  labels: number;
  /** Half the width of the corrected rate's interval. Null where correction would be refused. */
  reach: number | null;
  switchSamples: number | null;
}

/** Today's calibration and larger ones, if the judge went on erring in the same shares. It needs both kinds of label. */
export function projectLabels({ tp, fn, tn, fp }: Confusion): Projection[] {
  if (tp + fn === 0 || tn + fp === 0) return [];
  const { trueRate, samples, margin, disagreement } = EXAMPLE;
  const judgedPass = Math.round(samples * ((trueRate * tp) / (tp + fn) + ((1 - trueRate) * fp) / (tn + fp)));
  return MULTIPLES.map((times) => {
    const confusion = { tp: tp * times, fn: fn * times, tn: tn * times, fp: fp * times, unscored: 0 };
    const ci = correctedRate(judgedPass, samples, confusion).estimate?.ci;
    return {
      labels: (tp + fn + tn + fp) * times,
      reach: ci ? (ci[1] - ci[0]) / 2 : null,
      switchSamples: samplesForEqualModels(confusion, margin, disagreement),
    };
  });
}
