import { exactMatch } from "../../core/answers/exact-match.ts";
import type { FinalAnswer } from "../../core/answers/final-answer.ts";
import { finalAnswer } from "../../core/answers/final-answer.ts";
import { gradeMessages, pairwiseMessages, retryMessages } from "../../core/answers/judge-prompt.ts";
import { readGrade, readPairVerdict } from "../../core/answers/verdict.ts";
import { compileAssertions } from "../../core/assertions/assertions.ts";
import type { Message } from "../../core/chat.ts";
import { JUDGE_OUTPUT_TOKENS } from "../../core/limits.ts";
import { leaksPii } from "../../core/privacy/detect.ts";
import type { Metric } from "../../core/run/spec.ts";
import { loadCredentials } from "../../gateway/pins.ts";
import { retryStorage } from "../../platform/retry.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { Assignment, Outcome, Transcript } from "../protocol.ts";
import { UNREADABLE } from "../protocol.ts";
import { RunFiles } from "../run-files.ts";
import type { Sample } from "../samples.ts";
import { metricApplies, promptFor, sharedPrompt } from "../samples.ts";
import type { Lane } from "../task-grid.ts";
import { itemAt, type Stage, TaskGrid } from "../task-grid.ts";
import type { InvocationBudget } from "./invocation-budget.ts";
import { ModelCaller } from "./model-caller.ts";

export interface Finished {
  outcome: Outcome;
  transcript: Transcript;
}

/** What a consumer needs at hand to do one stage of one run. */
export interface TaskContext {
  grid: TaskGrid;
  files: RunFiles;
  models: ModelCaller;
  piiTerms: string[];
  checkAssertions(answer: FinalAnswer): boolean[];
  sample(index: number): Promise<Sample>;
  answer(report: string, task: number): Promise<string>;
}

export async function openTaskContext(
  tenant: Tenant,
  row: RunRow,
  stage: Stage,
  budget: InvocationBudget,
): Promise<TaskContext> {
  const grid = new TaskGrid(row);
  const { run } = grid;
  const files = new RunFiles(tenant, run);
  const names = grid.lanes.flatMap((lane) => (lane.stage === stage ? lane.route : []));
  const pins = run.model_pins.filter(({ name }) => names.includes(name));
  const [credentials, piiTerms] = await retryStorage(() =>
    Promise.all([loadCredentials(tenant, pins), files.store.json<string[]>(files.piiTerms)]),
  );
  const read = <T>(path: string) => budget.objects.read<T>(files.store, path);
  const redaction = run.redact_pii ? { terms: piiTerms } : null;
  return {
    grid,
    files,
    piiTerms,
    models: new ModelCaller({ pins, credentials, redaction, connections: budget.connections }),
    checkAssertions: compileAssertions(stage === "generate" ? run.assertions : []),
    async sample(index) {
      const block = grid.blockOf(index);
      return itemAt(await read<Sample[]>(files.samples(block)), index - itemAt(grid.blocks, block).first);
    },
    async answer(report, task) {
      const text = (await read<Record<number, Transcript>>(files.transcripts(report)))[task]?.text;
      if (typeof text !== "string") throw new Error("A recorded answer is missing from its report.");
      return text;
    },
  };
}

/** Gets one arm's answer to one sample, and scores all that needs no judge. */
export async function generate(context: TaskContext, task: number, lane: Lane): Promise<Finished> {
  const { run } = context.grid;
  const sample = await context.sample(context.grid.index(task));
  const { source_id, label, tools, stored } = sample;
  const metrics = run.metrics.filter((metric) => metricApplies(metric, sample));
  const storedReply = lane.route.length === 0 ? stored : undefined;
  const result = storedReply
    ? { reply: storedReply, served_by: null, cost_usd: null, latency_ms: null }
    : await context.models.call(lane.route, {
        messages: promptFor(sample, run.arms, lane.arm),
        tools,
        max_tokens: run.max_output_tokens,
      });

  if ("failure" in result) {
    const answer = {
      ...{ source_id, label, served_by: null, cost_usd: null, latency_ms: null, truncated: false },
      assertions: run.assertions.map(() => false),
      metrics: Object.fromEntries(metrics.map(({ name }) => [name, null])),
    };
    return { outcome: { task, answer, failure: result.failure }, transcript: { error_detail: result.detail } };
  }

  const { reply, served_by, cost_usd, latency_ms } = result;
  const final = finalAnswer(reply, {
    hasTools: Boolean(tools?.length),
    stored: storedReply !== undefined,
    prompt: promptFor(sample, run.arms, lane.arm),
  });
  const assertions = context.checkAssertions(final);
  const scores = metrics.map((metric) => [
    metric.name,
    score(metric, final.text, sample, assertions, context.piiTerms),
  ]);
  const answer = {
    ...{ source_id, label, served_by, cost_usd, latency_ms, assertions },
    truncated: final.truncated,
    metrics: Object.fromEntries(scores),
  };
  return { outcome: { task, answer }, transcript: { text: final.text } };
}

/** Null for a metric that a judge will score. */
function score({ name }: Metric, answer: string, { expected }: Sample, assertions: boolean[], piiTerms: string[]) {
  if (name === "exact_match") return exactMatch(answer, expected);
  if (name === "pii_leak") return leaksPii(answer, expected, piiTerms);
  if (name === "assertions") return assertions.every(Boolean);
  return null;
}

type JudgeLane = Exclude<Lane, { kind: "answer" }>;

/** Asks for one verdict, and once more if the reply holds none. */
export async function judge(context: TaskContext, assignment: Assignment, lane: JudgeLane): Promise<Finished> {
  const { task } = assignment;
  const read = lane.kind === "grade" ? readGrade : readPairVerdict;
  const question = await questionFor(context, assignment, lane);
  for (const isRetry of [false, true]) {
    const messages = isRetry ? retryMessages(question) : question;
    const result = await context.models.call(lane.route, { messages, max_tokens: JUDGE_OUTPUT_TOKENS });
    if ("failure" in result)
      return { outcome: { task, failure: result.failure }, transcript: { error_detail: result.detail } };
    const ruling = read(result.reply, messages);
    if (ruling) return { outcome: { task, verdict: ruling.verdict }, transcript: { text: ruling.reason } };
  }
  const message = `The judge ${lane.route[0]} did not reply with a JSON object that holds a verdict, even when asked again. Use a model that follows the format.`;
  return { outcome: { task, failure: { code: UNREADABLE, message, transient: false } }, transcript: {} };
}

async function questionFor(context: TaskContext, { task, answersIn }: Assignment, lane: JudgeLane): Promise<Message[]> {
  const { grid } = context;
  const index = grid.index(task);
  const [sample, first = "", second = ""] = await Promise.all([
    context.sample(index),
    ...lane.needs.map((arm, position) => context.answer(answersIn[position] ?? "", grid.task(arm, index))),
  ]);
  const { tools, rubric, expected } = sample;
  if (lane.kind === "compare") {
    const prompt = sharedPrompt(sample);
    return pairwiseMessages({ instructions: lane.instructions, prompt, tools, rubric, expected, first, second });
  }
  const prompt = promptFor(sample, grid.run.arms, lane.arm);
  return gradeMessages({ instructions: lane.instructions, prompt, tools, rubric, expected, answer: first });
}
