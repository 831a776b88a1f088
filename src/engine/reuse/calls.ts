// When two calls to a model are the same call, and what a finished run knows of each of its own.

import { hash } from "node:crypto";
import type { FinalAnswer } from "../../core/answers/final-answer.ts";
import { digestOf } from "../../core/digest.ts";
import type { Verdict } from "../../core/run/criterion.ts";
import type { Answer, AnswerContent, PairVerdict, SampleContent, SampleLineage } from "../../core/run/lineage.ts";
import { pinIdentity } from "../../core/run/model-pin.ts";
import { named, type RunSpec } from "../../core/run/spec.ts";
import { criterionOf, firstCriterion, kindOf } from "../../core/scorers/scorers.ts";
import { itemAt, type Lane, type VerdictLane } from "../task-grid.ts";

interface Origin extends Pick<Answer, "reported_model"> {
  /** The run that made the call. */
  from: string;
}

export interface ReusedAnswer
  extends Origin,
    Pick<Answer, "served_by" | "latency_ms" | "left_out_params">,
    Pick<AnswerContent, "sent"> {
  final: FinalAnswer;
}

export interface ReusedVerdict extends Origin {
  verdict: Verdict | PairVerdict;
  reason: string | null;
}

export type Reused = ReusedAnswer | ReusedVerdict;

/**
 * All that a lane's calls share. The redaction settings and the prompt together fix what is sent, and the prompt's own
 * values are put back into the reply. A new calibration may have measured another judge under the same name.
 */
export function laneKey(spec: RunSpec, lane: Lane): string {
  const pins = lane.route.flatMap((name) => spec.model_pins.filter((pin) => pin.name === name));
  return digestOf([
    [spec.project_id, spec.region, spec.redact_pii && spec.pii_terms_revision],
    pins.map((pin) => [pin.name, pin.region, pinIdentity(pin)]),
    lane.kind === "answer"
      ? spec.max_output_tokens
      : [lane.scorer.kind, criterionOf(lane.scorer)?.calibration?.calibrated_at],
  ]);
}

/**
 * Gives a function that identifies the lane's call for one sample, or gives null if an answer to judge is missing. Keys
 * are never stored. Over logs they hold the log's id, so that every copy lies in a sample that the log's erasure finds.
 */
export function callKeys(spec: RunSpec, lane: Lane): (sourceId: string, content: SampleContent) => string | null {
  const shared = laneKey(spec, lane);
  const isOverLogs = spec.dataset_digest === null;
  return (sourceId, content) => {
    const { prompt, tools, params, arms } = content;
    const request =
      lane.kind === "answer" ? [itemAt(arms, lane.arm).prompt ?? prompt, tools, params] : questionOf(lane, content);
    const text = request && JSON.stringify([shared, isOverLogs && sourceId, request]);
    return text && hash("sha256", text, "buffer").toString("latin1", 0, 16);
  };
}

function questionOf({ scorer, needs, arm }: VerdictLane, content: SampleContent) {
  const { judging } = kindOf(scorer);
  const answers = needs.flatMap((position) => {
    const { answer, context, steps } = itemAt(content.arms, position);
    return answer === null ? [] : { text: answer, context, steps };
  });
  if (!judging || answers.length < needs.length) return null;
  const input = {
    prompt: (needs.length === 1 && itemAt(content.arms, arm).prompt) || content.prompt,
    tools: content.tools ?? undefined,
    rubric: content.rubric ?? undefined,
    expected: content.reference,
  };
  return judging.ask(input, named(content.instructions, scorer.name) ?? judging.instructions(scorer), answers);
}

/** Whether the run took this call's result from another. A copy is never copied, so no result outlives the window. */
export function isCopy(lane: Lane, sample: SampleLineage): boolean {
  const answer = itemAt(sample.arms, lane.arm);
  if (lane.kind === "answer") return answer.reused_from !== undefined;
  if (lane.scorer.kind === "pairwise") return orderingOf(lane, sample)?.reused_from !== undefined;
  return named(answer.verdicts_reused_from, lane.scorer.name) !== undefined;
}

/** What a finished run's call gave, unless it failed. */
export function resultOf(spec: RunSpec, lane: Lane, sample: SampleLineage, content: SampleContent): Reused | null {
  const [answer, text] = [itemAt(sample.arms, lane.arm), itemAt(content.arms, lane.arm)];
  if (lane.kind === "answer") return answerOf(spec, lane, answer, text);

  const { name, kind } = lane.scorer;
  const names = named(answer.judged_by, name) ?? [];
  const origin = { from: spec.id, reported_model: names[turnOf(lane)] ?? names[0] };
  if (kind === "pairwise") {
    const verdict = orderingOf(lane, sample)?.verdict;
    const reason = content.comparisons[lane.arm - 1]?.reasons[turnOf(lane)] ?? null;
    return verdict ? { ...origin, verdict, reason } : null;
  }
  const passed = named(answer.scores, name);
  const reason = name === firstCriterion(spec.scorers)?.name ? text.reason : named(text.metric_reasons, name);
  return typeof passed === "boolean" ? { ...origin, verdict: passed ? "pass" : "fail", reason: reason ?? null } : null;
}

/** An answer that was cut off or empty is reused as it is. Asking again for only those would keep the luckier try. */
function answerOf({ id }: RunSpec, { route }: Lane, answer: Answer, content: AnswerContent): ReusedAnswer | null {
  const { incomplete = null, truncated, served_by, latency_ms, reported_model, left_out_params } = answer;
  const { answer: text, tool_names: toolNames = [], refused, sent } = content;
  // Another reason for being incomplete hides that an answer fell back.
  const mayHaveFallenBack = incomplete !== null && served_by !== route[0];
  if (text === null || incomplete === "fell_back" || mayHaveFallenBack) return null;
  const final = { text, toolNames, incomplete, truncated, completed: incomplete === null && !refused };
  return { from: id, final, served_by, latency_ms, reported_model, left_out_params, sent };
}

/** 1 for the second of a pairwise judge's two verdicts, which shows the candidate first. */
const turnOf = ({ needs }: Lane) => Number(needs[1] === 0);

function orderingOf(lane: Lane, { comparisons }: SampleLineage) {
  return comparisons[lane.arm - 1]?.orderings[turnOf(lane)];
}
