import { z } from "zod";
import { exactMatch } from "../answers/exact-match.ts";
import { scorerKind } from "./kind.ts";

export const exactMatchScorer = scorerKind(z.object({ kind: z.literal("exact_match") }), {
  lowerIsBetter: false,
  needs: () => "expected",
  score: (_, { final, sample }) => ({ value: exactMatch(final.text, sample.expected) }),
});
