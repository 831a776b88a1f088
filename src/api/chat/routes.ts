import { z } from "zod";
import { isJsonObject } from "../../core/answers/values.ts";
import { Message, Tool } from "../../core/chat.ts";
import { validate } from "../../core/input.ts";
import { MAX_CHAT_BODY_BYTES, MAX_CHAT_MESSAGES } from "../../core/limits.ts";
import { Name } from "../../core/schemas/fields.ts";
import type { ProductionRequest } from "../../gateway/production.ts";
import { ProductionCall } from "../../gateway/production.ts";
import { lowestLimit } from "../../gateway/request.ts";
import { route } from "../http/route.ts";
import { respondStreaming, respondWhole } from "./respond.ts";

const Limit = z.int().positive().nullish();

const ChatBody = z
  .looseObject({
    model: Name.describe("A pinned model's name, or `auto`."),
    messages: z
      .array(Message)
      .max(MAX_CHAT_MESSAGES, `Takes up to ${MAX_CHAT_MESSAGES}. Leave out the oldest`)
      .nullish(),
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

/** JavaScript's `fetch` sends é as one Latin-1 byte. Read as UTF-8 it is lost, and the log would join no population. */
const HeaderName = Name.refine((text) => !text.includes("\uFFFD"), "Is not UTF-8. Encode it so, or use ASCII");

const ChatHeaders = z.object({
  "X-Assay-Project": HeaderName.optional().describe("Default: the template's project, or else `prj_default`."),
  "X-Assay-Tag": HeaderName.optional().describe("The population to which the call's log belongs."),
  "X-Assay-Conversation": HeaderName.optional().describe("A run samples at most one log of a conversation."),
});

const ChatCompletion = z
  .object({
    id: z.string(),
    object: z.literal("chat.completion"),
    created: z.int(),
    model: z.string().describe("The pin that served the call."),
    choices: z.array(z.looseObject({ index: z.int(), message: Message, finish_reason: z.string().nullable() })),
    usage: z.looseObject({ prompt_tokens: z.int(), completion_tokens: z.int(), total_tokens: z.int() }).optional(),
  })
  .meta({ id: "ChatCompletion" });

const HEADER_NAMES = Object.keys(ChatHeaders.shape);

function toRequest(body: z.infer<typeof ChatBody>): ProductionRequest {
  const { model, template_id, variables, messages, tools, max_tokens, max_completion_tokens, ...others } = body;
  const { stream, stream_options, n, metadata, ...params } = others;
  return {
    ...{ model, template_id, variables, params },
    messages: messages ?? [],
    tools: tools ?? undefined,
    max_tokens: lowestLimit(max_tokens, max_completion_tokens),
    metadata: isJsonObject(metadata) ? metadata : undefined,
  };
}

export const chatRoutes = [
  route(
    {
      method: "post",
      path: "/v1/chat/completions",
      summary: "Call a model, as with OpenAI's API",
      scope: "inference",
      headers: ChatHeaders,
      body: ChatBody,
      maxBodyBytes: MAX_CHAT_BODY_BYTES,
      response: ChatCompletion,
      mediaTypes: ["text/event-stream"],
    },
    async ({ caller, body, http }) => {
      const given = Object.fromEntries(HEADER_NAMES.map((name) => [name, http.req.header(name)]));
      const headers = validate(ChatHeaders, given);
      const origin = {
        requestId: http.get("requestId"),
        projectId: headers["X-Assay-Project"],
        tag: headers["X-Assay-Tag"] ?? null,
        conversation_id: headers["X-Assay-Conversation"] ?? null,
      };
      const call = await ProductionCall.prepare(caller, origin, toRequest(body));
      const { signal } = http.req.raw;
      return body.stream
        ? respondStreaming(call, signal, body.stream_options?.include_usage === true)
        : respondWhole(call, signal);
    },
  ),
];
