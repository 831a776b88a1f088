import { z } from "zod";
import { readPairVerdict } from "../answers/verdict.ts";
import type { Message } from "../chat.ts";
import type { Comparison } from "../run/lineage.ts";
import { PairVerdict } from "../run/lineage.ts";
import { answerSections, caseSections, judgeMessages } from "./judge.ts";
import type { JudgedAnswer, JudgedCase } from "./kind.ts";
import { scorerKind } from "./kind.ts";

/** Asks which answer is better. The first is shown as A. */
export function pairwiseMessages(input: JudgedCase, instructions: string | null, answers: JudgedAnswer[]): Message[] {
  const task = `Decide which of two answers to a prompt is better by this criterion, whatever their order:\n\n${instructions}`;
  const sections = answers.flatMap((answer, position) => answerSections(answer, `answer ${"AB"[position]}`));
  return judgeMessages(task, '"A" or "B" or "tie"', [...caseSections(input), ...sections]);
}

/** 1 for a win and −1 for a loss. Both orders must agree, so a judge that favours a position yields only ties. */
export function preferenceOf(orderings: Comparison["orderings"]): number | null {
  const baselineFirst = orderings.find(({ order }) => order === "ab")?.verdict;
  const candidateFirst = orderings.find(({ order }) => order === "ba")?.verdict;
  if (!baselineFirst || !candidateFirst) return null;
  if (baselineFirst === "B" && candidateFirst === "A") return 1;
  return baselineFirst === "A" && candidateFirst === "B" ? -1 : 0;
}

const PairwiseScorer = z.object({ kind: z.literal("pairwise"), model: z.string(), rubric: z.string() });

/** A model compares each candidate's answer with the baseline's, once in each order. */
export const pairwiseScorer = scorerKind(PairwiseScorer, {
  judging: {
    verdicts: PairVerdict.options,
    instructions: ({ rubric }) => rubric,
    questions: ({ model }, arms) =>
      arms.slice(1).flatMap((arm) => [
        { model, arm, shown: [0, arm] },
        { model, arm, shown: [arm, 0] },
      ]),
    ask: pairwiseMessages,
    read: readPairVerdict,
  },
});
