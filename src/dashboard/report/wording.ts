import type { Gate, GateCheck, Run } from "../../client/index.ts";
import { counted, MEASURE_NAMES, THRESHOLD_NAMES } from "../../core/gate/wording.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { armName, count, exactHundredths } from "../ui/format.ts";
import type { StatusLabel } from "../ui/status.tsx";

export const DECISIONS: Record<Gate["decision"], StatusLabel & { meaning: string }> = {
  pass: { tone: "good", label: "Pass", meaning: "every threshold is met" },
  fail: { tone: "bad", label: "Fail", meaning: "do not ship" },
  underpowered: { tone: "unsure", label: "Underpowered", meaning: "too little evidence to ship" },
  refused: { tone: "refused", label: "Refused", meaning: "this run cannot decide" },
  pending: { tone: "waiting", label: "Running", meaning: "no decision yet" },
};

export function runStatus({ status, gate_result }: Run): StatusLabel {
  if (status === "RUNNING") return DECISIONS.pending;
  if (status === "ERROR") return { tone: "bad", label: "Error" };
  if (status === "CANCELLED") return { tone: "neutral", label: "Cancelled" };
  return gate_result ? DECISIONS[gate_result.decision] : { tone: "neutral", label: "No thresholds" };
}

export const capitalized = (words: string) => words.charAt(0).toUpperCase() + words.slice(1);

export const thresholdName = (parameter: keyof GateParameters) => capitalized(THRESHOLD_NAMES[parameter]);

export const measureName = ({ measure, bound }: Pick<GateCheck, "measure" | "bound">) =>
  capitalized(MEASURE_NAMES[measure]) + (bound === "margin" ? " against the baseline" : "");

export function requirement({ bound, required }: Pick<GateCheck, "bound" | "required">): string {
  if (bound === "margin") return `at most ${exactHundredths(required)} pts worse`;
  return `${bound === "min" ? "at least" : "at most"} ${exactHundredths(required)}%`;
}

const NULL_REASONS: Record<string, string> = {
  uncalibrated: "Judge not calibrated",
  insufficient_labels: "Too few labels",
  no_signal: "Judge shows no signal",
  calibration_mismatch: "Contradicts the calibration",
  no_samples: "Nothing was scored",
  stored_answers: "No calls made",
  no_price: "No price",
};

/** Why an answer proves no pass. */
export const INCOMPLETE: Record<string, string> = {
  truncated: "cut off",
  empty: "empty",
  filtered: "filtered",
  fell_back: "from a fallback",
};

/** The API's reason for a null, in words. */
export const whyNull = (reason: string | null | undefined) => NULL_REASONS[reason ?? ""] ?? "Not measured";

export function runTitle({ name, arms }: Run): string {
  return name ?? arms.map(({ label }) => armName(label)).join(" vs ");
}

export function runKind(run: Run): string {
  const retry = (run.attempt ?? 1) > 1 ? [`attempt ${run.attempt}`] : [];
  const planned = counted(run.sample_count, "sample");
  const samples = run.results?.stopped_early
    ? `stopped after ${count(run.results.sample_count)} of ${planned}`
    : planned;
  return [designOf(run), ...retry, samples].join(" · ");
}

function designOf({ suite, template_version, certified, eval_kind, scorers }: Run): string {
  if (suite) {
    const tried = suite.staged?.map((name) => (name.startsWith("rtp_") ? "a routing policy" : name)).join(", ");
    const details = [template_version && `template version ${template_version}`, tried && `staged: ${tried}`];
    return [`Suite run ${suite.version}`, ...details].filter(Boolean).join(" · ");
  }
  if (certified) return "Certified switch test";
  if (eval_kind === "comparison") return "Comparison";
  return scorers.some(({ kind }) => kind === "judge") ? "Judged" : "Exact checks";
}

const FORECASTS = ["likely_underpowered", "judge_not_trusted", "gate_unsupported"];

/** Leaves out warnings that predict the result once the run has one, and the one that `ContentNotKept` gives better. */
export const warningsOf = ({ warnings, status }: Run) =>
  warnings.filter(({ code }) => code !== "content_not_kept" && (status !== "DONE" || !FORECASTS.includes(code)));

export function assertionName({ type, value, not, ignore_case }: Run["assertions"][number]): string {
  const isShown = value !== undefined && type !== "json_schema" && type !== "contains_json";
  return [not && "not", type, isShown && JSON.stringify(value), ignore_case && "in any case"].filter(Boolean).join(" ");
}

export function promotionLines(promoteIf: NonNullable<Run["promote_if"]>): string[] {
  return Object.entries(promoteIf).flatMap(([metric, bounds]) =>
    (["min", "max"] as const).flatMap((bound) => {
      const required = bounds[bound];
      return required === undefined ? [] : `${metric}: ${requirement({ bound, required })}`;
    }),
  );
}

interface Design {
  hasCriterion: boolean;
  /** Something judges each candidate against the baseline. */
  hasPairs: boolean;
  hasAssertions: boolean;
  /** Each candidate is paired with the baseline on a score that needs no judge. */
  hasExactPairs: boolean;
}

export function testableThresholds({
  hasCriterion,
  hasPairs,
  hasAssertions,
  hasExactPairs,
}: Design): (keyof GateParameters)[] {
  const applies: [keyof GateParameters, boolean][] = [
    ["min_pass_rate", hasCriterion],
    ["noninferiority_margin", (hasCriterion && hasPairs) || hasExactPairs],
    ["min_win_rate", hasPairs],
    ["min_assertion_pass_rate", hasAssertions],
    ["min_observed_pass_rate", hasCriterion],
  ];
  return applies.flatMap(([name, isTestable]) => (isTestable ? name : []));
}
