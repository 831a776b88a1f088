import type { Message } from "../../core/chat/schema.ts";
import { gradeMessages, pairwiseMessages, retryMessages } from "../../core/scoring/judge-prompt.ts";
import { readGrade, readPairVerdict } from "../../core/scoring/verdict.ts";
import { JUDGE_OUTPUT_TOKENS } from "../../platform/limits.ts";
import { UNREADABLE } from "../outcome.ts";
import type { Lane } from "../plan.ts";
import type { Assignment } from "../protocol.ts";
import { promptFor, sharedPrompt } from "../sample.ts";
import type { Finished, Workbench } from "./workbench.ts";

type JudgeLane = Exclude<Lane, { kind: "answer" }>;

/** Asks for one verdict, and once more if the reply holds none. */
export async function judge(bench: Workbench, assignment: Assignment, lane: JudgeLane): Promise<Finished> {
  const { task } = assignment;
  const read = lane.kind === "grade" ? readGrade : readPairVerdict;
  const question = await questionFor(bench, assignment, lane);
  for (const isRetry of [false, true]) {
    const messages = isRetry ? retryMessages(question) : question;
    const result = await bench.models.call(lane.route, { messages, max_tokens: JUDGE_OUTPUT_TOKENS });
    if ("failure" in result)
      return { outcome: { task, failure: result.failure }, transcript: { error_detail: result.detail } };
    const ruling = read(result.reply, messages);
    if (ruling) return { outcome: { task, verdict: ruling.verdict }, transcript: { text: ruling.reason } };
  }
  const message = `The judge ${lane.route[0]} did not reply with a JSON object that holds a verdict, even when asked again. Use a model that follows the format.`;
  return { outcome: { task, failure: { code: UNREADABLE, message, transient: false } }, transcript: {} };
}

async function questionFor(bench: Workbench, { task, answersIn }: Assignment, lane: JudgeLane): Promise<Message[]> {
  const { plan } = bench;
  const index = plan.index(task);
  const [sample, first = "", second = ""] = await Promise.all([
    bench.sample(index),
    ...lane.needs.map((arm, position) => bench.answer(answersIn[position] ?? "", plan.task(arm, index))),
  ]);
  const { tools, rubric, expected } = sample;
  if (lane.kind === "compare") {
    const prompt = sharedPrompt(sample);
    return pairwiseMessages({ instructions: lane.instructions, prompt, tools, rubric, expected, first, second });
  }
  const prompt = promptFor(sample, plan.run.arms, lane.arm);
  return gradeMessages({ instructions: lane.instructions, prompt, tools, rubric, expected, answer: first });
}
