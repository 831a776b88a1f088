import type { FinalAnswer } from "../../core/answers/final-answer.ts";
import { finalAnswer } from "../../core/answers/final-answer.ts";
import type { Message, Reply } from "../../core/chat.ts";
import { DEFAULT_OUTPUT_TOKENS, MAX_NAME_LENGTH } from "../../core/limits.ts";
import { Redactor } from "../../core/privacy/redactor.ts";
import type { Answer } from "../../core/run/lineage.ts";
import type { Sample } from "../../core/run/sample.ts";
import { promptFor, sharedPrompt, storedAnswerOf } from "../../core/run/sample.ts";
import { named } from "../../core/run/spec.ts";
import { assertionsOf } from "../../core/scorers/assertions.ts";
import { retryMessages, verdictFormat } from "../../core/scorers/judge.ts";
import type { JudgedAnswer, ScoringInput } from "../../core/scorers/kind.ts";
import { applies, findScorer, kindOf, type Scorer } from "../../core/scorers/scorers.ts";
import type { Completion } from "../../gateway/complete.ts";
import { fieldNames, replayOf } from "../../gateway/replay.ts";
import { redactRequest, withoutSignedReasoning } from "../../gateway/request.ts";
import { runScript } from "../../platform/scripts.ts";
import type { Assignment, Failure, Outcome, RecordedAnswer, Transcript } from "../protocol.ts";
import { UNREADABLE } from "../protocol.ts";
import type { ReusedAnswer, ReusedVerdict } from "../reuse/calls.ts";
import type { Lane, VerdictLane } from "../task-grid.ts";
import { itemAt } from "../task-grid.ts";
import type { TaskContext } from "./task-context.ts";

export interface Finished {
  outcome: Outcome;
  transcript: Transcript;
}

/** Gets one arm's answer to one sample, and gives it every score that needs no judge. */
export async function generate(context: TaskContext, task: number, lane: Lane): Promise<Finished> {
  const { run } = context.grid;
  const sample = await context.sample(context.grid.index(task));
  const { source_id, case_key, group, repeat, slices, label, params } = sample;
  const place = { source_id, case_key, group, repeat, slices, label };
  const stored = storedAnswerOf(sample, itemAt(run.arms, lane.arm));
  const scorers = run.scorers.filter((scorer) => scorer.kind !== "pairwise" && applies(scorer, sample));
  const result = await (lane.route.length > 0 ? answerOfModel(context, task, sample) : supplied(context, sample, lane));

  if ("failure" in result) {
    const asserting = findScorer(scorers, "assertions");
    const answer: RecordedAnswer = {
      ...{ ...place, status: "failed", error: result.failure.code, truncated: false },
      ...{ served_by: null, cost_usd: null, latency_ms: null },
      scores: Object.fromEntries(scorers.map(({ name }) => [name, null])),
      assertions: asserting ? assertionsOf(asserting, sample).map(() => false) : [],
    };
    return { outcome: { task, answer, failure: result.failure }, transcript: { error_detail: result.detail } };
  }

  const { final, served_by, cost_usd, latency_ms, left_out_params, reused_from } = result;
  const incomplete = final.incomplete ?? (result.fell_back ? "fell_back" : undefined);
  const { piiTerms } = context;
  const { reasons, ...scored } = await exactScores(scorers, { final, sample, stored, latency_ms, piiTerms, runScript });
  const answer: RecordedAnswer = {
    ...{ ...place, ...provenanceOf(result), served_by, cost_usd, latency_ms, incomplete, error: null },
    status: incomplete ? "incomplete" : "ok",
    truncated: final.truncated,
    left_out_params,
    reused_from,
    limit_unknown: (stored && final.truncated && typeof params?.max_tokens !== "number") || undefined,
    ...scored,
  };
  const transcript: Transcript = { text: final.text, reasons, sent: sentText(context, result) };
  if (!stored && final.toolNames.length > 0) transcript.tool_names = final.toolNames;
  if (!stored && !final.completed && !final.incomplete) transcript.refused = true;
  return { outcome: { task, answer }, transcript };
}

/** An answer before it is scored: from a model, from an earlier run or from the case. */
type Obtained =
  | (Provenance &
      Pick<Answer, "cost_usd" | "latency_ms" | "served_by" | "left_out_params" | "reused_from"> & {
        final: FinalAnswer;
        fell_back?: boolean;
      })
  | { failure: Failure; detail: string | null };

async function answerOfModel(context: TaskContext, task: number, sample: Sample): Promise<Obtained> {
  const { grid, systems } = context;
  const copy = context.reused && (await context.reused<ReusedAnswer>(task));
  if (copy) return { ...copy, cost_usd: 0, reused_from: copy.from };
  const lane = grid.lane(task);
  const result = await ask(context, sample, lane, promptFor(sample, grid.run.arms, systems, lane.arm));
  if ("failure" in result) return result;
  const leftOut = fieldNames([...result.left_out, ...replayOf(sample.params).notKept]);
  const final = finalAnswerOf(result.reply, context, sample, lane.arm);
  return { ...result, final, left_out_params: leftOut.length > 0 ? leftOut : undefined };
}

export function finalAnswerOf(
  reply: Reply,
  { grid: { run }, systems }: Pick<TaskContext, "grid" | "systems">,
  sample: Sample,
  arm: number,
): FinalAnswer {
  const stored = storedAnswerOf(sample, itemAt(run.arms, arm));
  return finalAnswer(reply, {
    hasTools: Boolean(sample.tools?.length),
    stored: stored !== undefined,
    steps: stored?.steps,
    prompt: promptFor(sample, run.arms, systems, arm),
  });
}

/** A log is replayed with its caller's parameters, so that the run measures what production would do. */
function ask({ grid: { run }, models }: TaskContext, sample: Sample, lane: Lane, messages: Message[]) {
  const { max_tokens, params, native } = replayOf(sample.params);
  const runsLimit = run.max_output_tokens === DEFAULT_OUTPUT_TOKENS ? undefined : run.max_output_tokens;
  return models.call(lane.route, {
    messages: withoutSignedReasoning(messages),
    tools: sample.tools,
    max_tokens: max_tokens ?? runsLimit,
    defaultMaxTokens: DEFAULT_OUTPUT_TOKENS,
    params,
    native,
    requireWholePrompt: true,
  });
}

function supplied(context: TaskContext, sample: Sample, { arm }: Lane): Obtained {
  const stored = storedAnswerOf(sample, itemAt(context.grid.run.arms, arm));
  if (!stored || stored.error !== undefined) {
    const [code, message] = stored
      ? ["application_error", "The application gave an error in place of an answer."]
      : ["no_output", "The case has no such output."];
    return { failure: { code, message, transient: false }, detail: stored?.error ?? null };
  }
  const { cost_usd = null, latency_ms = null } = stored;
  return { final: finalAnswerOf(stored, context, sample, arm), cost_usd, latency_ms, served_by: null };
}

type Provenance = { [Field in "reported_model" | "sent"]?: Completion[Field] | undefined };

function provenanceOf({ reported_model, sent }: Provenance): Pick<Answer, "reported_model" | "redacted"> {
  return {
    reported_model: reported_model?.slice(0, MAX_NAME_LENGTH).toWellFormed() || undefined,
    redacted: sent ? true : undefined,
  };
}

function sentText({ grid }: TaskContext, { sent }: Provenance): Message[] | undefined {
  return grid.run.content_kept && sent ? sent : undefined;
}

/** A score that a judge will give is null for now. */
async function exactScores(
  scorers: Scorer[],
  input: ScoringInput,
): Promise<Pick<Answer, "scores" | "score_errors" | "assertions"> & Pick<Transcript, "reasons">> {
  const scores: [string, boolean | null][] = [];
  const errors: [string, string][] = [];
  const reasons: [string, string][] = [];
  const assertions: boolean[] = [];
  for (const scorer of scorers) {
    const { name } = scorer;
    const scored = await kindOf(scorer).score?.(scorer, input);
    scores.push([name, scored && "value" in scored ? scored.value : null]);
    if (!scored) continue;
    if ("error" in scored) {
      errors.push([name, scored.error]);
      continue;
    }
    if (scored.reason) reasons.push([name, scored.reason]);
    assertions.push(...(scored.assertions ?? []));
  }
  return {
    scores: Object.fromEntries(scores),
    score_errors: errors.length > 0 ? Object.fromEntries(errors) : undefined,
    reasons: reasons.length > 0 ? Object.fromEntries(reasons) : undefined,
    assertions,
  };
}

/** About 4,000 tokens. A judge is asked for a sentence or two. */
const MAX_VERDICT_CHARS = 16_000;

/** Asks for one verdict, and once more if the reply holds none. */
export async function judge(context: TaskContext, assignment: Assignment, lane: VerdictLane): Promise<Finished> {
  const { task } = assignment;
  const { judging } = kindOf(lane.scorer);
  if (!judging) throw new Error("A lane of verdicts has an exact scorer.");
  const { sample, input, answers } = await questionFor(context, assignment, lane);
  const question = judging.ask(
    input,
    named(sample.instructions, lane.scorer.name) ?? judging.instructions(lane.scorer),
    answers,
  );

  const copy = context.reused && (await context.reused<ReusedVerdict>(task));
  if (copy) {
    const origin = { reported_model: copy.reported_model, sent: redacted(context, question) };
    const outcome = { task, verdict: copy.verdict, ...provenanceOf(origin), reused_from: copy.from };
    return { outcome, transcript: { text: copy.reason, sent: sentText(context, origin) } };
  }

  for (const isRetry of [false, true]) {
    const messages = isRetry ? retryMessages(question) : question;
    const result = await context.models.call(lane.route, {
      messages,
      // The first try is left free, because a format can keep a model from reasoning.
      optionalParams: isRetry ? { response_format: verdictFormat(judging.verdicts) } : undefined,
      defaultMaxTokens: DEFAULT_OUTPUT_TOKENS,
      defaultMaxChars: MAX_VERDICT_CHARS,
      requireWholePrompt: true,
    });
    if ("failure" in result && result.failure.code === "runaway_reply") continue;
    if ("failure" in result)
      return { outcome: { task, failure: result.failure }, transcript: { error_detail: result.detail } };
    const ruling = judging.read(result.reply, messages);
    if (!ruling) continue;
    const transcript = { text: ruling.reason, sent: sentText(context, result) };
    return { outcome: { task, verdict: ruling.verdict, ...provenanceOf(result) }, transcript };
  }
  const message = `The judge ${lane.route[0]} did not reply with a JSON object that holds a verdict, even when asked again. Use a model that follows the format.`;
  return { outcome: { task, failure: { code: UNREADABLE, message, transient: false } }, transcript: {} };
}

/** A run keeps only one of an answer's redacted prompts, so that of a reused verdict is worked out again. */
function redacted({ grid, piiTerms }: TaskContext, messages: Message[]): Message[] | null {
  if (!grid.run.redact_pii) return null;
  const redactor = new Redactor(piiTerms);
  const request = redactRequest(redactor, { messages });
  return redactor.redactedAnything ? request.messages : null;
}

async function questionFor(context: TaskContext, { task, answersIn }: Assignment, lane: VerdictLane) {
  const { grid, systems } = context;
  const index = grid.index(task);
  const [sample, ...texts] = await Promise.all([
    context.sample(index),
    ...lane.needs.map((arm, position) => context.answer(answersIn[position] ?? "", grid.task(arm, index))),
  ]);
  const answers = lane.needs.map((arm, position): JudgedAnswer => {
    const stored = storedAnswerOf(sample, itemAt(grid.run.arms, arm));
    return { text: itemAt(texts, position), context: stored?.context, steps: stored?.steps };
  });
  const { tools, rubric, expected } = sample;
  const prompt = answers.length > 1 ? sharedPrompt(sample) : promptFor(sample, grid.run.arms, systems, lane.arm);
  return { sample, answers, input: { prompt, tools, rubric, expected } };
}
