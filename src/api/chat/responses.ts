import { z } from "zod";
import { isJsonObject } from "../../core/answers/values.ts";
import type { Completion } from "../../gateway/complete.ts";
import type { Params } from "../../gateway/request.ts";
import { type Codec, notices, type ReplyContext } from "./codec.ts";
import { type Part, PartStream, pack, partsOf } from "./parts.ts";
import { decodeResponses, ResponsesBody } from "./responses-request.ts";

type Context = ReplyContext<ResponsesBody>;

const ModelResponse = z
  .looseObject({
    id: z.string(),
    object: z.literal("response"),
    model: z.string().describe("The pin that served the call."),
    status: z.enum(["completed", "incomplete"]),
    output: z.array(z.looseObject({ type: z.string() })),
    usage: z.looseObject({ input_tokens: z.int(), output_tokens: z.int(), total_tokens: z.int() }).nullable(),
  })
  .meta({ id: "ModelResponse" });

/** OpenAI's Responses API, without its stored state. */
export const responses: Codec<ResponsesBody> = {
  route: {
    path: "/v1/responses",
    summary: "Call a model, as with OpenAI's Responses API",
    body: ResponsesBody,
    response: ModelResponse,
  },

  decode: decodeResponses,

  encode(context, completion) {
    const parts = partsOf(completion.reply.message);
    const output = parts.map((part, index) => toItem(context, part, index, statusOf(part, parts, completion)));
    return { ...opening(context), ...ending(context, completion), output: [...output, ...carrierOf(context, output)] };
  },

  stream(context, write) {
    const response = opening(context);
    const output: Params[] = [];
    let sequence_number = 0;
    let completion: Completion | undefined;
    const send = (type: string, fields: object) =>
      write(JSON.stringify({ type, sequence_number: sequence_number++, ...fields }), type);

    /** Sends an event about the text of a part. */
    function sendAbout(part: Part, output_index: number, type: string, fields: object): void {
      const place = part.kind === "call" ? {} : part.kind === "reasoning" ? { summary_index: 0 } : { content_index: 0 };
      send(`response.${type}`, { item_id: idOf(context, part, output_index), output_index, ...place, ...fields });
    }

    const stream = new PartStream({
      begin(part, output_index) {
        const item = toItem(context, part, output_index, "in_progress");
        send("response.output_item.added", { output_index, item });
        const { partEvent } = EVENTS[part.kind];
        if (partEvent && part.text) sendAbout(part, output_index, `${partEvent}.added`, { part: contentOf(part, "") });
      },
      extend(part, index, delta) {
        sendAbout(part, index, `${EVENTS[part.kind].textEvent}.delta`, { delta, ...EVENTS[part.kind].extra });
      },
      finish(part, output_index) {
        const { textEvent, partEvent, field, extra } = EVENTS[part.kind];
        const whole = { [field]: part.text, ...extra, ...(part.kind === "call" && { name: part.name }) };
        if (part.text) sendAbout(part, output_index, `${textEvent}.done`, whole);
        if (partEvent && part.text) sendAbout(part, output_index, `${partEvent}.done`, { part: contentOf(part) });
        const item = toItem(context, part, output_index, statusOf(part, stream.parts, completion));
        output.push(item);
        send("response.output_item.done", { output_index, item });
      },
    });

    send("response.created", { response });
    send("response.in_progress", { response });
    return {
      delta: (delta) => stream.push(delta),
      end(finished) {
        completion = finished;
        stream.end();
        // Citations may come after their text has been sent.
        for (const [index, part] of stream.parts.entries()) {
          if (part.kind === "text") output[index] = { ...output[index], content: [contentOf(part)] };
        }
        for (const item of carrierOf(context, output)) {
          const output_index = output.push(item) - 1;
          for (const step of ["added", "done"]) send(`response.output_item.${step}`, { output_index, item });
        }
        const outcome = ending(context, finished);
        send(`response.${outcome.status}`, { response: { ...response, ...outcome, output } });
        write("[DONE]");
      },
      fail({ status, ...error }) {
        const { code, message, param } = error;
        // OpenAI defines the fields at the top of the event, while its clients and Open Responses read `error`.
        send("error", { code, message, param, error: { type: code, ...error } });
        send("response.failed", { response: { ...response, status: "failed", error: { code, message }, output } });
        write("[DONE]");
      },
    };
  },
};

const EVENTS: Record<Part["kind"], { textEvent: string; partEvent?: string; field: string; extra?: object }> = {
  text: { textEvent: "output_text", partEvent: "content_part", field: "text", extra: { logprobs: [] } },
  refusal: { textEvent: "refusal", partEvent: "content_part", field: "refusal" },
  reasoning: { textEvent: "reasoning_summary_text", partEvent: "reasoning_summary_part", field: "text" },
  call: { textEvent: "function_call_arguments", field: "arguments" },
};

type Status = "in_progress" | "completed" | "incomplete";

function toItem(context: Context, part: Part, index: number, status: Status): Params {
  const id = idOf(context, part, index);
  const isWhole = status !== "in_progress";
  if (part.kind === "call") {
    return {
      type: "function_call",
      id,
      status,
      call_id: part.id,
      name: part.name,
      arguments: isWhole ? part.text : "",
    };
  }
  const content = isWhole && part.text ? [contentOf(part)] : [];
  return part.kind === "reasoning"
    ? { type: "reasoning", id, summary: content, encrypted_content: isWhole ? pack(part.kept) : undefined }
    : { type: "message", id, status, role: "assistant", content, phase: part.phase };
}

function contentOf(part: Part, text = part.text): Params {
  if (part.kind === "refusal") return { type: "refusal", refusal: text };
  return part.kind === "text"
    ? { type: "output_text", text, annotations: text ? (part.annotations ?? []).map(toAnnotation) : [], logprobs: [] }
    : { type: "summary_text", text };
}

/** Chat Completions nests an annotation's fields under its type, where this API has them beside it. */
function toAnnotation(annotation: unknown): unknown {
  if (!isJsonObject(annotation)) return annotation;
  const fields = annotation[String(annotation.type)];
  return isJsonObject(fields) ? { ...fields, type: annotation.type } : annotation;
}

function idOf({ call }: Context, { kind }: Part, index: number): string {
  const prefix = kind === "call" ? "fc" : kind === "reasoning" ? "rs" : "msg";
  return `${prefix}_${call.requestId.replace("req_", "")}${index}`;
}

/**
 * Unless it is told `store: false`, the Vercel AI SDK sends earlier text and reasoning back as references, whatever their
 * ids are. So its reply ends with an empty reasoning item whose id holds them, and that returns as a reference too.
 */
function carrierOf({ body, headers }: Context, output: Params[]): Params[] {
  const refersBack = body.store !== false && headers.get("user-agent")?.includes("ai-sdk");
  const referred = output.filter(({ type }) => type !== "function_call");
  return refersBack && referred.length > 0 ? [{ type: "reasoning", id: pack(referred), summary: [] }] : [];
}

/** Why the answer is not whole, if it is not. */
function incompleteReason({ reply: { finish_reason } }: Completion): string | null {
  if (finish_reason === "stop" || finish_reason === "tool_calls") return null;
  return finish_reason === "length" ? "max_output_tokens" : finish_reason;
}

function statusOf(part: Part, parts: Part[], completion: Completion | undefined): Status {
  return completion && incompleteReason(completion) && part === parts.at(-1) ? "incomplete" : "completed";
}

/** A response repeats its request's settings. Where there were none, the format asks for OpenAI's defaults. */
function opening({ call, body }: Context) {
  const { format, verbosity } = body.text ?? {};
  const schemaDefaults = format?.type === "json_schema" && { description: null, strict: false };
  const defaults = {
    ...{ instructions: null, max_output_tokens: null, max_tool_calls: null, safety_identifier: null },
    ...{ prompt_cache_key: null, tool_choice: "auto", parallel_tool_calls: true, truncation: "disabled" },
    ...{
      temperature: 1,
      top_p: 1,
      presence_penalty: 0,
      frequency_penalty: 0,
      top_logprobs: 0,
      service_tier: "default",
    },
  };
  return {
    // The id is the request's, and so the log's. Lacking `resp_`, it is not one that clients try to continue from.
    id: call.requestId,
    object: "response",
    created_at: Math.floor(Date.now() / 1000),
    model: call.model,
    ...{ status: "in_progress", completed_at: null, incomplete_details: null, error: null, output: [], usage: null },
    ...{ store: false, background: false, previous_response_id: null },
    ...Object.fromEntries(Object.entries(defaults).map(([name, value]) => [name, body[name] ?? value])),
    tools: (body.tools ?? []).map((tool) => ({ description: null, parameters: null, strict: false, ...tool })),
    text: { format: { type: "text", ...schemaDefaults, ...format }, verbosity: verbosity ?? undefined },
    reasoning: { effort: null, summary: null, ...body.reasoning },
    metadata: isJsonObject(body.metadata) ? body.metadata : {},
  };
}

function ending({ call }: Context, completion: Completion) {
  const reason = incompleteReason(completion);
  const { usage, extras } = completion;
  const { read = 0, written = 0, reasoning = 0 } = extras?.tokenDetails ?? {};
  return {
    status: reason ? "incomplete" : "completed",
    completed_at: reason ? null : Math.floor(Date.now() / 1000),
    incomplete_details: reason ? { reason } : null,
    usage: usage && {
      ...usage,
      total_tokens: usage.input_tokens + usage.output_tokens,
      input_tokens_details: { cached_tokens: read, cache_write_tokens: written },
      output_tokens_details: { reasoning_tokens: reasoning },
    },
    ...notices(call),
  };
}
