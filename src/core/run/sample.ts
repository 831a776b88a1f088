import type { Message, Reply, Tool } from "../chat.ts";
import { messageText } from "../chat.ts";
import type { Assertion } from "../scorers/assertions.ts";
import type { SamplePlace } from "./lineage.ts";
import { type Arm, named } from "./spec.ts";

/** An answer that an application or a log supplied. */
export interface StoredAnswer extends Reply {
  context?: string[] | undefined;
  steps?: Message[] | undefined;
  scores?: Record<string, boolean> | undefined;
  error?: string | undefined;
  latency_ms?: number | undefined;
  cost_usd?: number | undefined;
}

/** A case or a log as a run keeps it while it works. All that was a template has been rendered. */
export interface Sample extends SamplePlace {
  /** One for each of `templatesOf(arms)`, so the first is the baseline's. */
  prompts: Message[][];
  tools?: Tool[] | undefined;
  /** What a log's caller asked for. */
  params?: Record<string, unknown> | undefined;
  expected?: unknown;
  rubric?: string | undefined;
  /** The case's variables, if a `javascript` assertion may read them. */
  vars?: Record<string, unknown> | undefined;
  /** The answer of `__stored__`, and those of the other stored arms by name. */
  stored?: StoredAnswer | undefined;
  outputs?: Record<string, StoredAnswer> | undefined;
  // The rest holds only what differs from the run's own text.
  /** By arm. */
  systems?: (string | null)[] | undefined;
  /** A judge's, by score. */
  instructions?: Record<string, string> | undefined;
  /** The run's, with null for one that is unchanged, then the case's own. */
  assertions?: (Assertion | null)[] | undefined;
}

/** The distinct templates that the arms use; null stands for none. */
export function templatesOf(arms: Arm[]): (string | null)[] {
  return [...new Set(arms.map((arm) => arm.template_id))];
}

/** The prompt without any arm's own system message. A pairwise judge sees this one. */
export function sharedPrompt(sample: Sample): Message[] {
  return sample.prompts[0] ?? [];
}

/** A prompt's opening system messages, and the rest. */
export function splitOpening(prompt: Message[]): [opening: Message[], turns: Message[]] {
  const firstTurn = prompt.findIndex(({ role }) => role !== "system" && role !== "developer");
  return firstTurn < 0 ? [prompt, []] : [prompt.slice(0, firstTurn), prompt.slice(firstTurn)];
}

/** What an arm is sent. `systems` has each arm's system prompt as it was written. */
export function promptFor(sample: Sample, arms: Arm[], systems: (string | null)[], position: number): Message[] {
  const { template_id, source } = arms[position] as Arm;
  const prompt = sample.prompts[templatesOf(arms).indexOf(template_id)] ?? [];
  const system = sample.systems?.[position] ?? systems[position] ?? null;
  if (system === null || source.kind !== "model") return prompt;
  const [opening, turns] = splitOpening(prompt);
  // One message, as some chat templates refuse a second.
  const kept = source.system_mode === "prepend" ? opening.map(messageText) : [];
  return [{ role: "system", content: [system, ...kept].join("\n\n") }, ...turns];
}

export function storedAnswerOf(sample: Sample, { source }: Arm): StoredAnswer | undefined {
  if (source.kind !== "stored") return undefined;
  return source.output === null ? sample.stored : named(sample.outputs, source.output);
}
