import type { Response, ResponseStreamEvent } from "openai/resources/responses/responses";
import { z } from "zod";
import { type ContentPart, isReasoningPart, type Message, messageText, type Tool } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import type { Outgoing } from "../outgoing.ts";
import { diagnoseEvent } from "../provider-error.ts";
import { OPENAI_REASONING } from "../reply.ts";
import type { Params } from "../request.ts";
import type { Adapter } from "./adapter.ts";
import { embed, post } from "./openai.ts";
import { ItemReader } from "./response-items.ts";
import { splitParams } from "./translate.ts";

export const adapter: Adapter = {
  send: (exchange, request) => post(exchange, "/responses", responsesRequest(exchange.pin, request)),
  embed,

  reader(exchange, reply) {
    const items = new ItemReader(reply);

    function finish({ status, output, usage, incomplete_details, error, model }: Response): void {
      if (status === "failed") exchange.fail(diagnoseEvent(exchange, error ?? {}));
      reply.name(model);
      items.finishAll(output, status === "completed");
      if (usage) {
        const { input_tokens_details: input, output_tokens_details: output } = usage;
        const details = { read: input?.cached_tokens, written: input?.cache_write_tokens };
        reply.count(usage.input_tokens, usage.output_tokens, { ...details, reasoning: output?.reasoning_tokens });
        reply.usageDetails = { prompt_tokens_details: input, completion_tokens_details: output };
      }
      if (status === "completed") reply.finish("stop");
      // Whatever else cut it short, the answer is not whole.
      if (status === "incomplete")
        reply.finish(incomplete_details?.reason === "content_filter" ? "content_filter" : "length");
      exchange.end();
    }

    return (event: ResponseStreamEvent | Response) => {
      if (!("type" in event)) return finish(event);
      switch (event.type) {
        case "response.output_item.added":
          return void items.begin(event.item, event.output_index);
        case "response.output_item.done":
          return items.finish(event.item, event.output_index);
        case "response.output_text.delta":
          return items.text("content", event);
        case "response.refusal.delta":
          return items.text("refusal", event);
        case "response.reasoning_summary_part.added":
          return reply.text("reasoning_content", event.summary_index > 0 ? "\n\n" : "");
        case "response.reasoning_summary_text.delta":
        case "response.reasoning_text.delta":
          return items.text("reasoning_content", event);
        case "response.function_call_arguments.delta":
          return items.toolArguments(event);
        case "response.function_call_arguments.done":
          return items.wholeArguments(event);
        case "response.completed":
        case "response.incomplete":
        case "response.failed":
          return finish(event.response);
        case "error":
          return exchange.fail(diagnoseEvent(exchange, event));
      }
    };
  },
};

function responsesRequest(pin: ModelPin, request: Outgoing): Params {
  const { toolChoice, forcedTool, format, rest } = splitParams(request.params);
  const { reasoning_effort, reasoning, verbosity, text, ...others } = rest;
  if (typeof toolChoice === "object" && !forcedTool)
    throw new InputError("tool_choice must name a mode or one function");
  const flatFormat = format && { type: format.type, ...format.json_schema };
  return {
    ...others,
    model: pin.upstream_model,
    input: request.messages.flatMap(toItems),
    tools: request.tools?.map(toTool),
    tool_choice: forcedTool ? { type: "function", name: forcedTool } : toolChoice,
    max_output_tokens: request.maxTokens ?? request.defaultMaxTokens,
    reasoning: reasoning_effort ? { ...(reasoning as object), effort: reasoning_effort } : reasoning,
    text: flatFormat || verbosity ? { format: flatFormat, verbosity, ...(text as object) } : text,
    store: false,
    stream: pin.stream !== false,
    ...request.unset,
  };
}

const ReasoningDetail = z.object({
  type: z.literal("reasoning.encrypted"),
  format: z.literal(OPENAI_REASONING),
  id: z.string().nullish(),
  data: z.string(),
});

function toItems(message: Message): Params[] {
  const { role, content, tool_calls, phase } = message;
  if (role !== "assistant") {
    const parts = Array.isArray(content)
      ? content.filter((part) => !isReasoningPart(part)).map(toPart)
      : (content ?? "");
    return role === "tool"
      ? [{ type: "function_call_output", call_id: message.tool_call_id, output: parts }]
      : [{ type: "message", role, content: parts }];
  }
  // Nothing is stored at the provider, so a model that reasoned before calling a tool must be shown that again.
  const details: unknown[] = Array.isArray(message.reasoning_details) ? message.reasoning_details : [];
  const reasoning = details
    .flatMap((detail) => ReasoningDetail.safeParse(detail).data ?? [])
    .map(({ id, data }) => ({ type: "reasoning", id: id ?? undefined, summary: [], encrypted_content: data }));
  const text = messageText(message);
  const calls = (tool_calls ?? []).map(({ id, function: { name, arguments: json } }) => ({
    type: "function_call",
    call_id: id,
    name,
    arguments: json,
  }));
  const said = text ? [{ type: "message", role, content: text, phase: phase ?? undefined }] : [];
  // OpenAI refuses reasoning that led to nothing.
  return said.length + calls.length > 0 ? [...reasoning, ...said, ...calls] : [];
}

const MediaPart = z.union([
  z
    .object({ image_url: z.object({ url: z.string(), detail: z.string().default("auto") }) })
    .transform(({ image_url: { url, detail } }) => ({ type: "input_image", image_url: url, detail })),
  z.object({ file: z.looseObject({}) }).transform(({ file }) => ({ ...file, type: "input_file" })),
]);

function toPart(part: ContentPart): Params {
  if (part.type === "text") return { type: "input_text", text: part.text ?? "" };
  const media = MediaPart.safeParse(part).data;
  if (!media) throw new InputError("only text, image_url and file parts can be translated for it");
  return media;
}

/** Unlike Chat Completions, this API takes a tool to be strict unless it is told otherwise. */
function toTool({ function: { name, description, parameters, strict } }: Tool): Params {
  const schema = parameters ?? { type: "object", properties: {} };
  return { type: "function", name, description, parameters: schema, strict: strict === true };
}
