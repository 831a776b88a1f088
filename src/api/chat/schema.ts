import { z } from "zod";
import { Message, Tool } from "../../core/chat.ts";
import { Name } from "../../core/schemas/fields.ts";

const Limit = z.int().positive().nullish();

export const ChatBody = z
  .looseObject({
    model: Name.describe("A pinned model's name, or `auto`."),
    messages: z.array(Message).nullish(),
    template_id: Name.nullish().describe("In place of `messages`: renders the template's published version."),
    variables: z.record(z.string(), z.unknown()).nullish(),
    tools: z.array(Tool).nullish(),
    max_tokens: Limit,
    max_completion_tokens: Limit,
    stream: z.boolean().nullish(),
    stream_options: z.looseObject({ include_usage: z.boolean().nullish() }).nullish(),
    n: z.literal(1, "A call gives one answer. Make a call for each").nullish(),
    metadata: z.unknown().optional().describe("Kept in the log, and not sent to the provider."),
  })
  .describe("OpenAI's request. Other fields are redacted and passed on.");
export type ChatBody = z.infer<typeof ChatBody>;

const PICKS_UPSTREAM = "would choose where the call goes. Put it in the model's params, or use a routing policy";
const LEGACY = "is not supported. Use tools and tool_choice";

/** Fields that cannot be passed on. */
export const REFUSED_FIELDS = new Map([
  ...["models", "route", "provider", "fallbacks", "api_base", "base_url", "inference_geo", "workspace_id"].map(
    (name) => [name, PICKS_UPSTREAM] as const,
  ),
  ["functions", LEGACY],
  ["function_call", LEGACY],
  ["audio", "is not supported, because spoken answers can be neither restored nor judged. Remove it"],
]);

/** JavaScript's `fetch` sends é as one Latin-1 byte. Read as UTF-8 it is lost, and the log would join no population. */
const HeaderName = Name.refine((text) => !text.includes("\uFFFD"), "Is not UTF-8. Encode it so, or use ASCII");

export const ChatHeaders = z.object({
  "X-Assay-Project": HeaderName.optional().describe("Default: the template's project, or else `prj_default`."),
  "X-Assay-Tag": HeaderName.optional().describe("The population to which the call's log belongs."),
  "X-Assay-Conversation": HeaderName.optional().describe("A run samples at most one log of a conversation."),
});

export const ChatCompletion = z
  .object({
    id: z.string(),
    object: z.literal("chat.completion"),
    created: z.int(),
    model: z.string().describe("The pin that served the call."),
    choices: z.array(z.looseObject({ index: z.int(), message: Message, finish_reason: z.string().nullable() })),
    usage: z.looseObject({ prompt_tokens: z.int(), completion_tokens: z.int(), total_tokens: z.int() }).optional(),
  })
  .meta({ id: "ChatCompletion" });
