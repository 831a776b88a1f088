import type { Criterion, NewRun, Thresholds } from "../../client/index.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { testableThresholds } from "../report/wording.ts";
import { numberOf, rateOf } from "../ui/format.ts";
import { armRequestsOf, newArm } from "./arm-draft.ts";
import { type AssertionDraft, assertionsOf } from "./assertion-fields.tsx";

/** The least or the greatest share of a score that has no parameter of its own. */
export interface BoundDraft {
  score: string;
  bound: "min" | "max";
  percent: string | number;
}

/** The thresholds that each judge has for itself. */
export const JUDGE_THRESHOLDS = ["min_pass_rate", "min_observed_pass_rate"] as const;
type JudgeThreshold = (typeof JUDGE_THRESHOLDS)[number];
type SharedThreshold = Exclude<keyof GateParameters, JudgeThreshold>;

/** The form's fields as they are typed. An empty one is left to the API's default. */
export const emptyDraft = () => ({
  name: "",
  revision: "",
  dataset_id: "",
  tag: "",
  since: "",
  template_id: "",
  sample_count: "",
  slice_by: [] as string[],
  /** The baseline first. */
  arms: [newArm()],
  criterion_ids: [] as string[],
  metrics: [] as string[],
  rubric: "",
  judge_model: "",
  assertions: [] as AssertionDraft[],
  gate: {
    min_win_rate: "",
    min_assertion_pass_rate: "",
    noninferiority_margin: "",
    spot_check: false,
    each_slice: false,
  },
  /** By the judge's id. */
  judge_gates: {} as Record<string, Partial<Record<JudgeThreshold, string | number>>>,
  bounds: [] as BoundDraft[],
  stop_early: false,
  reuse: false,
  repeats: "",
  max_output_tokens: "",
  max_cost_usd: "",
});
export type RunDraft = ReturnType<typeof emptyDraft>;

/** The metric by which a judge goes by each case's own rubric. */
export const CASE_RUBRIC = "rubric_met";

/** `needs` is the field of a case without which a metric scores nothing. */
export const METRICS = [
  { name: "exact_match", label: "The answer equals the expected one", needs: "expected" },
  { name: CASE_RUBRIC, label: "The answer meets the case's rubric", needs: "rubric" },
  { name: "pii_leak", label: "The answer leaks no personal data", needs: null },
] as const;

/** What the form knows of the cases and the project, beside what was typed. */
export interface Known {
  judges: Pick<Criterion, "id" | "name">[];
  /** Whether cases have assertions of their own. */
  hasOwnAssertions: boolean;
  /** The scores that came with the stored answers. */
  suppliedScores: string[];
}

export const isPairwise = ({ criterion_ids, arms }: RunDraft) => criterion_ids.length === 0 && arms.length > 1;

const hasRubric = (draft: RunDraft) => isPairwise(draft) && draft.rubric.trim() !== "";

export const needsJudgeModel = (draft: RunDraft) => hasRubric(draft) || draft.metrics.includes(CASE_RUBRIC);

export const isJudged = (draft: RunDraft) => draft.criterion_ids.length > 0 || needsJudgeModel(draft);

function exactScoresOf({ assertions, metrics }: RunDraft, { hasOwnAssertions, suppliedScores }: Known): string[] {
  const asserted = assertions.length > 0 || hasOwnAssertions ? ["assertions"] : [];
  return [...asserted, ...metrics.filter((name) => name !== CASE_RUBRIC), ...suppliedScores];
}

export const hasScore = (draft: RunDraft, known: Known) => isJudged(draft) || exactScoresOf(draft, known).length > 0;

/** Only the thresholds that this run could test are offered, and only those are sent. */
export function thresholdsFor(draft: RunDraft, known: Known): SharedThreshold[] {
  const hasCriterion = draft.criterion_ids.length > 0;
  const hasCandidates = draft.arms.length > 1;
  const exact = exactScoresOf(draft, known);
  return testableThresholds({
    hasCriterion,
    hasPairs: hasCandidates && (hasCriterion || hasRubric(draft)),
    hasAssertions: exact.includes("assertions"),
    hasExactPairs: hasCandidates && exact.length > 0,
  }).filter((name) => name !== "min_pass_rate" && name !== "min_observed_pass_rate");
}

/** A judge whose name has not loaded keeps its thresholds, under a name that the gate refuses. */
export const judgeName = (id: string, { judges }: Known) => judges.find((judge) => judge.id === id)?.name ?? id;

/** A bound that was given for a supplied score stays in view, even if the first cases do not show that score. */
export function boundsFor({ metrics, bounds }: RunDraft, { suppliedScores }: Known): BoundDraft[] {
  const given = bounds.filter(({ score, percent }) => percent !== "" && !METRICS.some(({ name }) => name === score));
  return [...new Set([...metrics, ...suppliedScores, ...given.map(({ score }) => score)])].map(
    (score) =>
      bounds.find((each) => each.score === score) ?? {
        score,
        bound: score === "pii_leak" ? "max" : "min",
        percent: "",
      },
  );
}

const withoutGaps = (fields: object) => Object.fromEntries(Object.entries(fields).filter(([, it]) => it !== undefined));

function gateOf(draft: RunDraft, known: Known): Thresholds | undefined {
  const general: GateParameters = Object.fromEntries(
    thresholdsFor(draft, known).map((name) => [name, rateOf(draft.gate[name])]),
  );
  const own = new Map<string, object>();
  const add = (score: string, thresholds: object) => own.set(score, { ...own.get(score), ...withoutGaps(thresholds) });
  for (const { score, bound, percent } of boundsFor(draft, known)) add(score, { [bound]: rateOf(percent) });
  const judges = draft.criterion_ids.map((id) => judgeName(id, known));
  const eachSlice = draft.gate.each_slice && draft.slice_by.length > 0;
  for (const threshold of JUDGE_THRESHOLDS) {
    const rates = draft.criterion_ids.map((id) => rateOf(draft.judge_gates[id]?.[threshold] ?? ""));
    if (!eachSlice && new Set(rates).size === 1) general[threshold] = rates[0];
    else for (const [position, name] of judges.entries()) add(name, { [threshold]: rates[position] });
  }
  const { min_assertion_pass_rate, min_win_rate, noninferiority_margin } = general;
  // The API takes `each_slice` only on single scores, so the thresholds are then given score by score.
  if (eachSlice) {
    add("assertions", { min: min_assertion_pass_rate });
    for (const name of [...judges, ...exactScoresOf(draft, known)]) add(name, { noninferiority_margin });
  }
  const scores = [...own]
    .filter(([, thresholds]) => Object.keys(thresholds).length > 0)
    .map(([name, thresholds]) => [name, eachSlice ? { ...thresholds, each_slice: true } : thresholds]);
  const gate = withoutGaps({
    // The general margin stays, as it also covers scores that the form does not know of.
    ...(eachSlice ? { min_win_rate, noninferiority_margin } : general),
    scores: scores.length > 0 ? Object.fromEntries(scores) : undefined,
    spot_check: (draft.gate.spot_check && isJudged(draft)) || undefined,
  });
  return Object.keys(gate).length > 0 ? gate : undefined;
}

export function requestOf(draft: RunDraft, known: Known, project_id: string): NewRun {
  const given = (text: string) => text.trim() || undefined;
  const { dataset_id, criterion_ids, metrics, slice_by, stop_early, reuse } = draft;
  const [baseline_model = "", ...candidate_models] = armRequestsOf(draft.arms, dataset_id !== "");
  return {
    ...{ project_id, baseline_model, candidate_models, criterion_ids, metrics, slice_by, stop_early, reuse },
    name: given(draft.name),
    revision: given(draft.revision),
    sample_filters: dataset_id ? { dataset_id } : { tag: given(draft.tag), since: given(draft.since) },
    template_id: (dataset_id && draft.template_id) || undefined,
    sample_count: numberOf(draft.sample_count),
    rubric: hasRubric(draft) ? given(draft.rubric) : undefined,
    judge_model: needsJudgeModel(draft) ? given(draft.judge_model) : undefined,
    assertions: assertionsOf(draft.assertions),
    gate: gateOf(draft, known),
    repeats: numberOf(draft.repeats),
    max_output_tokens: numberOf(draft.max_output_tokens),
    max_cost_usd: numberOf(draft.max_cost_usd),
  };
}

/** The form's path for a field of the API. */
export function pathOf(param: string): string {
  return param
    .replace(/^sample_filters(\.|$)/, (_, dot) => (dot ? "" : "dataset_id"))
    .replace(/^baseline_model/, "arms.0")
    .replace(/^candidate_models\.(\d+)/, (_, position) => `arms.${Number(position) + 1}`)
    .replace(/^criterion_id$/, "criterion_ids");
}
