import { z } from "zod";
import { Message, Tool } from "../../core/chat.ts";
import type { Completion } from "../../gateway/complete.ts";
import type { ProductionCall } from "../../gateway/production.ts";
import { LIST_FIELDS } from "../../gateway/reply.ts";
import { limitIn } from "../../gateway/request.ts";
import { type Codec, notices, promptList, SHARED_FIELDS, withoutShared } from "./codec.ts";

const Limit = z.int().positive().nullish();

const Body = z
  .looseObject({
    ...SHARED_FIELDS,
    messages: promptList(Message).nullish(),
    tools: z.array(Tool).nullish(),
    max_tokens: Limit,
    max_completion_tokens: Limit,
    stream_options: z.looseObject({ include_usage: z.boolean().nullish() }).nullish(),
    n: z.literal(1, "A call gives one answer. Make a call for each").nullish(),
  })
  .describe("OpenAI's request. Other fields are redacted and passed on.");

const ChatCompletion = z
  .object({
    id: z.string(),
    object: z.literal("chat.completion"),
    created: z.int(),
    model: z.string().describe("The pin that served the call."),
    choices: z.array(z.looseObject({ index: z.int(), message: Message, finish_reason: z.string().nullable() })),
    usage: z.looseObject({ prompt_tokens: z.int(), completion_tokens: z.int(), total_tokens: z.int() }).optional(),
    left_out: z.array(z.string()).optional().describe("What the request held that the provider was not sent."),
  })
  .meta({ id: "ChatCompletion" });

/** OpenAI's Chat Completions, which is nearly the gateway's own form. */
export const completions: Codec<z.infer<typeof Body>> = {
  route: {
    path: "/v1/chat/completions",
    summary: "Call a model, as with OpenAI's Chat Completions",
    body: Body,
    response: ChatCompletion,
  },

  decode(body) {
    const { messages, tools, max_tokens, max_completion_tokens, stream_options, n, ...rest } = body;
    const params = withoutShared(rest);
    return { messages: messages ?? [], tools: tools ?? undefined, max_tokens: limitIn(body), params };
  },

  encode({ call }, completion) {
    const choice = { ...ending(completion), message: { refusal: null, ...completion.reply.message } };
    return { ...heading(call, "chat.completion"), choices: [choice], usage: usageOf(completion), ...notices(call) };
  },

  stream({ call, body }, write) {
    const opening = JSON.stringify(heading(call, "chat.completion.chunk")).slice(0, -1);
    const send = (rest: object) => write(`${opening},${JSON.stringify(rest).slice(1)}`);
    const sendDelta = (delta: object) => send({ choices: [{ index: 0, delta, finish_reason: null }] });
    sendDelta({ role: "assistant" });
    return {
      delta(delta) {
        if (!LIST_FIELDS.some((field) => field in delta)) sendDelta(delta);
      },
      end(completion) {
        // Clients keep only the last value of a field that they do not know, so each list goes whole.
        const { message } = completion.reply;
        for (const field of LIST_FIELDS) if (message[field]) sendDelta({ [field]: message[field] });
        send({ choices: [{ ...ending(completion), delta: {} }], ...notices(call) });
        if (body.stream_options?.include_usage && completion.usage) send({ choices: [], usage: usageOf(completion) });
        write("[DONE]");
      },
      fail: ({ status, ...error }) => write(JSON.stringify({ error })),
    };
  },
};

/** The id is the request's, so that a client that hides headers can still name the log. */
function heading({ requestId, model }: ProductionCall, object: string) {
  return { id: requestId, object, created: Math.floor(Date.now() / 1000), model };
}

function ending({ reply, extras }: Completion) {
  const logprobs = extras?.logprobs ? { content: extras.logprobs, refusal: null } : null;
  return { index: 0, finish_reason: reply.finish_reason, logprobs };
}

function usageOf({ usage, extras }: Completion) {
  if (!usage) return undefined;
  const { input_tokens: prompt_tokens, output_tokens: completion_tokens } = usage;
  return { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens, ...extras?.usageDetails };
}
