import { z } from "zod";
import type { CriterionSnapshot } from "../run/criterion.ts";
import type { Sample } from "../run/sample.ts";
import { assertionsScorer } from "./assertions.ts";
import { exactMatchScorer } from "./exact-match.ts";
import { judgeScorer } from "./judge.ts";
import type { ScorerKind } from "./kind.ts";
import { pairwiseScorer } from "./pairwise.ts";
import { piiLeakScorer } from "./pii-leak.ts";
import { suppliedScorer } from "./supplied.ts";

/** Every kind of scorer. A new kind is a file in this folder, and a line here. */
const KINDS = {
  assertions: assertionsScorer,
  exact_match: exactMatchScorer,
  pii_leak: piiLeakScorer,
  supplied: suppliedScorer,
  judge: judgeScorer,
  pairwise: pairwiseScorer,
};

type Schema = (typeof KINDS)[keyof typeof KINDS]["schema"];

export const Scorer = z
  .discriminatedUnion("kind", Object.values(KINDS).map(({ schema }) => schema) as [Schema, ...Schema[]])
  .meta({ id: "Scorer" });
export type Scorer = z.infer<typeof Scorer>;

export function kindOf(scorer: Scorer): ScorerKind<Scorer> {
  return KINDS[scorer.kind] as ScorerKind<Scorer>;
}

export function findScorer<Kind extends Scorer["kind"]>(scorers: Scorer[], kind: Kind) {
  return scorers.find((scorer): scorer is Extract<Scorer, { kind: Kind }> => scorer.kind === kind);
}

export function criterionOf(scorer: Scorer): CriterionSnapshot | null {
  return scorer.kind === "judge" ? scorer.criterion : null;
}

/** The first that the run named as a criterion, which fields such as `verdict` describe. */
export function firstCriterion(scorers: Scorer[]): Scorer | undefined {
  return scorers.find((scorer) => criterionOf(scorer) && !scorer.metric);
}

/** A sample that a score does not apply to is left out of it, and counted. */
export function applies(scorer: Scorer, sample: Sample): boolean {
  const kind = kindOf(scorer);
  const field = kind.needs?.(scorer);
  if (field === "rubric") return Boolean(sample.rubric);
  if (field === "expected") return sample.expected !== undefined && sample.expected !== null;
  return kind.applies?.(scorer, sample) ?? true;
}
