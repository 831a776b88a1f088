import { z } from "zod";
import { scorerKind } from "./kind.ts";

/** A score that the user's own code gave a stored output, such as whether generated code passed its tests. */
export const suppliedScorer = scorerKind(z.object({ kind: z.literal("supplied") }), {
  score({ name }, { stored }) {
    const value = stored?.scores?.[name];
    return typeof value === "boolean" ? { value } : { error: "score_missing" };
  },
});
