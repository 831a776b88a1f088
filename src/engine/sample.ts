import type { Message, Reply, Tool } from "../core/chat/schema.ts";
import type { Verdict } from "../core/run/criterion.ts";
import type { Arm } from "../core/run/frozen-run.ts";
import { itemAt } from "./plan.ts";

/** A case or a log as a run froze it, with its templates already rendered. */
export interface Sample {
  source_id: string;
  /** One for each of `templatesOf(arms)`, so the first is the baseline's. */
  prompts: Message[][];
  tools?: Tool[] | undefined;
  expected?: unknown;
  rubric?: string | undefined;
  stored?: Reply | undefined;
  label?: Verdict | undefined;
}

/** The distinct templates that the arms use; null stands for none. */
export function templatesOf(arms: Arm[]): (string | null)[] {
  return [...new Set(arms.map((arm) => arm.template_id))];
}

/** The prompt without any arm's own system message. A pairwise judge sees this one. */
export function sharedPrompt(sample: Sample): Message[] {
  return itemAt(sample.prompts, 0);
}

/** What an arm is sent. Its `system` takes the place of the prompt's opening instructions. */
export function promptFor(sample: Sample, arms: Arm[], position: number): Message[] {
  const { template_id, system } = itemAt(arms, position);
  const prompt = itemAt(sample.prompts, templatesOf(arms).indexOf(template_id));
  if (system === null) return prompt;
  const firstTurn = prompt.findIndex(({ role }) => role !== "system" && role !== "developer");
  return [{ role: "system", content: system }, ...(firstTurn < 0 ? [] : prompt.slice(firstTurn))];
}
