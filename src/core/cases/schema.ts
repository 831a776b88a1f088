import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { Verdict } from "../run/criterion.ts";

/** A dataset's row as it was understood. */
export const Case = z
  .object({
    id: z.string(),
    input: z.union([z.string(), z.array(Message), z.record(z.string(), z.unknown())]),
    expected: z.unknown().optional(),
    rubric: z.string().optional(),
    tools: z.array(Tool).optional(),
    output: z.union([z.string(), Message]).optional(),
    label: Verdict.optional(),
  })
  .meta({ id: "Case" });
export type Case = z.infer<typeof Case>;
