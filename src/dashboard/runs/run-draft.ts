import type { NewRun } from "../../client/index.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { testableThresholds } from "../report/wording.ts";
import { numberOf, rateOf } from "../ui/format.ts";
import { type AssertionDraft, assertionsOf } from "./assertion-fields.tsx";

/** The form's fields as they are typed. An empty one is left to the API's default. */
export const EMPTY_DRAFT = {
  name: "",
  dataset_id: "",
  tag: "",
  template_id: "",
  sample_count: "",
  isStored: false,
  baseline_model: "",
  candidate_models: [] as string[],
  criterion_id: "",
  rubric: "",
  judge_model: "",
  assertions: [] as AssertionDraft[],
  gate: {
    min_pass_rate: "",
    min_observed_pass_rate: "",
    min_win_rate: "",
    min_assertion_pass_rate: "",
    noninferiority_margin: "",
  },
  max_cost_usd: "",
};
export type RunDraft = typeof EMPTY_DRAFT;

export const isPairwise = ({ criterion_id, candidate_models }: RunDraft) =>
  !criterion_id && candidate_models.length > 0;

/** Only the thresholds that this run could test are offered, and only those are sent. */
export function thresholdsFor(draft: RunDraft): (keyof GateParameters)[] {
  const isJudged = draft.criterion_id !== "";
  const hasCandidates = draft.candidate_models.length > 0;
  return testableThresholds({
    hasCriterion: isJudged,
    hasPairs: hasCandidates && (isJudged || draft.rubric !== ""),
    hasAssertions: draft.assertions.length > 0,
  });
}

export function requestOf(draft: RunDraft, project_id: string): NewRun {
  const given = (text: string) => text.trim() || undefined;
  const gate = thresholdsFor(draft)
    .map((name) => [name, rateOf(draft.gate[name])])
    .filter(([, value]) => value !== undefined);
  return {
    project_id,
    name: given(draft.name),
    sample_filters: draft.dataset_id ? { dataset_id: draft.dataset_id } : { tag: given(draft.tag) },
    template_id: (draft.dataset_id && draft.template_id) || undefined,
    sample_count: numberOf(draft.sample_count),
    baseline_model: draft.isStored ? "__stored__" : draft.baseline_model,
    candidate_models: draft.candidate_models,
    criterion_id: given(draft.criterion_id),
    ...(isPairwise(draft) && { rubric: given(draft.rubric), judge_model: given(draft.judge_model) }),
    assertions: assertionsOf(draft.assertions),
    gate: gate.length > 0 ? Object.fromEntries(gate) : undefined,
    max_cost_usd: numberOf(draft.max_cost_usd),
  };
}
