import { z } from "zod";
import type { FinalAnswer } from "../answers/final-answer.ts";
import type { Message, Reply, Tool } from "../chat.ts";
import type { Verdict } from "../run/criterion.ts";
import type { PairVerdict } from "../run/lineage.ts";
import type { Sample, StoredAnswer } from "../run/sample.ts";

/** Whether a check holds, or why that cannot be said. */
export type Finding = boolean | { cause: string };

/** Runs a `javascript` assertion. Without `given`, it only parses it. */
export type ScriptEngine = (
  source: string,
  given?: { output: string; vars: Record<string, unknown>; expected: unknown },
) => Promise<Finding>;

/** What a scorer without a judge reads. */
export interface ScoringInput {
  final: FinalAnswer;
  sample: Sample;
  /** Set if the answer was supplied, not generated. */
  stored: StoredAnswer | undefined;
  latency_ms: number | null;
  piiTerms: string[];
  runScript: ScriptEngine;
}

/** `reason` may quote the answer, so it is content. `error` is a code. */
export type Scored = { value: boolean; assertions?: boolean[]; reason?: string | undefined } | { error: string };

export interface JudgedCase {
  prompt: Message[];
  tools?: Tool[] | undefined;
  rubric?: string | undefined;
  expected?: unknown;
}

export type JudgedAnswer = Pick<StoredAnswer, "context" | "steps"> & { text: string };

/** One call to a judge, made for every sample. */
export interface Question {
  model: string;
  /** The position of the arm that it is about, and of the arms whose answers it shows, in order. */
  arm: number;
  shown: number[];
}

/** How one kind of scorer works. It has `score` if it is exact, and otherwise `judging`. */
export interface ScorerKind<Settings> {
  /** Left out where only the user knows, and says it by the thresholds. */
  lowerIsBetter?: boolean;
  /** The field without which a case is left out. Some case must have it, and a gate needs enough that do. */
  needs?(scorer: Settings): "expected" | "rubric" | "assertions" | undefined;
  applies?(scorer: Settings, sample: Sample): boolean;
  score?(scorer: Settings & { name: string }, input: ScoringInput): Scored | Promise<Scored>;
  judging?: {
    verdicts: readonly string[];
    instructions(scorer: Settings): string | null;
    questions(scorer: Settings, arms: number[]): Question[];
    ask(input: JudgedCase, instructions: string | null, answers: JudgedAnswer[]): Message[];
    read(reply: Reply, sent: Message[]): { verdict: Verdict | PairVerdict; reason: string | null } | null;
  };
}

const Named = z.object({
  name: z.string().describe("The score's name."),
  metric: z.boolean().describe("Whether the run listed it under `metrics`."),
});

export function scorerKind<Shape extends z.ZodRawShape>(
  settings: z.ZodObject<Shape>,
  kind: ScorerKind<z.infer<z.ZodObject<Shape>>>,
) {
  return { ...kind, schema: Named.extend(settings.shape) };
}
