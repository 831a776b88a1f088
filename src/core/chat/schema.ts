import { z } from "zod";

// OpenAI's chat format is the one that Assay stores and passes around; providers translate at the edge.

export const ToolCall = z.looseObject({
  id: z.string().optional(),
  type: z.literal("function").optional(),
  function: z.looseObject({ name: z.string(), arguments: z.string() }),
});
export type ToolCall = z.infer<typeof ToolCall>;

export const ContentPart = z.looseObject({ type: z.string(), text: z.string().optional() });
export type ContentPart = z.infer<typeof ContentPart>;

export const Message = z
  .looseObject({
    role: z.enum(["system", "developer", "user", "assistant", "tool"]),
    content: z.union([z.string(), z.array(ContentPart)]).nullish(),
    tool_calls: z.array(ToolCall).nullish(),
    tool_call_id: z.string().optional(),
  })
  .meta({ id: "Message" });
export type Message = z.infer<typeof Message>;

export const Tool = z
  .looseObject({
    type: z.literal("function"),
    function: z.looseObject({
      name: z.string(),
      description: z.string().optional(),
      parameters: z.record(z.string(), z.unknown()).optional(),
    }),
  })
  .meta({ id: "Tool" });
export type Tool = z.infer<typeof Tool>;

/** What a model said, fresh or stored. Its text may still hold inline reasoning. */
export interface Reply {
  message: Message;
  /** In OpenAI's words where there is one. Null only for a stored reply, which then ended normally. */
  finish_reason: string | null;
}
