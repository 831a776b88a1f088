// Turns thresholds, wherever they were written, into one list of checks.

import { GateParameters, named, type RunSpec, type Thresholds } from "../run/spec.ts";
import { criterionOf, findScorer, kindOf, type Scorer } from "../scorers/scorers.ts";
import type { GateCheck, Measure } from "./schema.ts";
import { distrustOf, quoted } from "./wording.ts";

/** One threshold on one score. The gate makes it for every arm that it decides. */
export interface Check extends Pick<GateCheck, "check" | "source" | "bound" | "required"> {
  test: "share" | "observed" | "corrected" | "difference" | "win";
  /** Undefined if the run has no score that the threshold could apply to. */
  scorer: Scorer | undefined;
  eachSlice: boolean;
}

const isExact = (scorer: Scorer) => !kindOf(scorer).judging;
const criteriaOf = (scorers: Scorer[]) => scorers.filter(criterionOf);

interface Parameter {
  test: Check["test"];
  /** The scores that it applies to, outside `scores`. */
  select(scorers: Scorer[]): Scorer[];
  /** Completes "The run has". */
  lack: string;
}

const NO_CRITERION = "no criterion, so no answer has a verdict. Run again with a criterion_id";

const PARAMETERS: Record<keyof GateParameters, Parameter> = {
  min_pass_rate: { test: "corrected", select: criteriaOf, lack: NO_CRITERION },
  min_observed_pass_rate: { test: "observed", select: criteriaOf, lack: NO_CRITERION },
  min_win_rate: {
    test: "win",
    select: (scorers) => [findScorer(scorers, "pairwise") ?? criteriaOf(scorers)].flat(),
    lack: "no judge, so there are no pairs. Run again with a criterion_id or a rubric",
  },
  min_assertion_pass_rate: {
    test: "share",
    select: (scorers) => scorers.filter(({ kind }) => kind === "assertions"),
    lack: "no assertions. Run again with some, or drop this threshold",
  },
  noninferiority_margin: {
    test: "difference",
    select: (scorers) => scorers.filter((scorer) => criterionOf(scorer) || isExact(scorer)),
    lack: "no criterion and no exact score. Run again with a criterion_id, assertions or metrics",
  },
};

export const PARAMETER_NAMES = GateParameters.keyof().options;

type Thresholded = Pick<RunSpec, "scorers" | "gate" | "promote_if">;

/** The run's own thresholds always apply. `requested` adds to them. */
export function checksOf({ scorers, gate, promote_if }: Thresholded, requested: GateParameters = {}): Check[] {
  const general = PARAMETER_NAMES.flatMap((name) => {
    const selected = PARAMETERS[name].select(scorers);
    // A request that repeats the run's own threshold adds nothing.
    return [...new Set([gate?.[name], requested[name]])].flatMap((required) => {
      if (required === undefined) return [];
      const source = required === gate?.[name] ? "run" : "request";
      return (selected.length > 0 ? selected : [undefined]).map((scorer) =>
        parameterCheck(name, scorer, source, required),
      );
    });
  });
  return [...scoreChecks(scorers, promote_if, "suite"), ...general, ...scoreChecks(scorers, gate?.scores, "run")];
}

function parameterCheck(
  check: keyof GateParameters,
  scorer: Scorer | undefined,
  source: Check["source"],
  required: number,
): Check {
  const { test } = PARAMETERS[check];
  const bound = test === "difference" ? "margin" : "min";
  // An exact score needs no correction.
  const isPlain = test === "corrected" && scorer && isExact(scorer);
  return { check, source, bound, required, test: isPlain ? "observed" : test, scorer, eachSlice: false };
}

function scoreChecks(scorers: Scorer[], byName: Thresholds["scores"] | null, source: Check["source"]): Check[] {
  // Sorted, because a run that was stored as canonical JSON has lost the order in which its keys were written.
  const entries = Object.entries(byName ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.flatMap(([name, { each_slice: eachSlice = false, min, max, ...parameters }]) => {
    const scorer = scorers.find((each) => each.name === name && each.kind !== "pairwise");
    const test = scorer && criterionOf(scorer) ? "corrected" : "share";
    const bounds = (["min", "max"] as const).flatMap((bound): Check[] => {
      const required = { min, max }[bound];
      return required === undefined ? [] : [{ check: name, source, bound, required, test, scorer, eachSlice }];
    });
    const others = PARAMETER_NAMES.flatMap((parameter) => {
      const required = (parameters as GateParameters)[parameter];
      return required === undefined ? [] : { ...parameterCheck(parameter, scorer, source, required), eachSlice };
    });
    return [...bounds, ...others];
  });
}

export const isPaired = ({ test }: Check) => test === "difference" || test === "win";

/** Why no result of this run could support the check, if that is plain from its spec. */
export function lackOf({ arms }: Pick<RunSpec, "arms">, check: Check): string | null {
  if (isPaired(check) && arms.length === 1) {
    return "The run has no candidate to compare with the baseline. Run again with candidate_models.";
  }
  if (check.scorer) return null;
  const parameter = named<Parameter>(PARAMETERS, check.check);
  return `The run has ${parameter?.lack ?? `no metric ${quoted(check.check)}. Add it, and run again`}.`;
}

export function basisOf({ test, scorer }: Check): GateCheck["basis"] {
  if (scorer ? isExact(scorer) : test === "share") return "exact";
  return test === "corrected" || test === "difference" ? "calibration" : "judge";
}

/** Why the judge cannot back the check. Trust is as it stood when the run started. */
export function calibrationFault(check: Check): string | null {
  if (!check.scorer || basisOf(check) !== "calibration") return null;
  const criterion = criterionOf(check.scorer);
  if (criterion) return distrustOf({ ...criterion, name: check.scorer.name });
  return `No criterion judges ${quoted(check.scorer.name)}, so its judge's error is unknown. Create and calibrate one, or test it with min or max.`;
}

export function measureOf(check: Check): Measure {
  const { test, scorer } = check;
  const [isParameter, isAssertions] = [check.check !== scorer?.name, scorer?.kind === "assertions"];
  switch (test) {
    case "win":
      return "win_rate";
    case "difference":
      if (basisOf(check) !== "exact") return "pass_rate_difference";
      return isAssertions ? "assertion_pass_rate_difference" : "score_difference";
    case "corrected":
      return isParameter ? "corrected_pass_rate" : "corrected_score";
    case "observed":
      return "observed_pass_rate";
    case "share":
      return check.check === "min_assertion_pass_rate" ? "assertion_pass_rate" : "score";
  }
}

const MIN_COVERED = 20;

/** A score that needs a field of the case speaks for a run only if enough cases have that field. */
export function coverageFault(score: string, field: string, covered: number, cases: number): string | null {
  if (covered >= Math.min(MIN_COVERED, cases / 2)) return null;
  return `${score} covers only ${covered} of the ${cases} cases, and a threshold on it needs ${MIN_COVERED} or half of them. Add ${field} to more cases.`;
}
