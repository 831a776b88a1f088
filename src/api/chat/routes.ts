import type { Context } from "hono";
import { z } from "zod";
import { isJsonObject } from "../../core/answers/values.ts";
import { validate } from "../../core/input.ts";
import { MAX_CHAT_BODY_BYTES, MAX_EMBEDDING_INPUTS } from "../../core/limits.ts";
import { Name } from "../../core/schemas/fields.ts";
import { embedInProduction, type Origin, ProductionCall } from "../../gateway/production.ts";
import { type AppEnv, type Route, route } from "../http/route.ts";
import type { Codec } from "./codec.ts";
import { completions } from "./completions.ts";
import { messages } from "./messages.ts";
import { failureResponse, leftOutHeader, respondStreaming, respondWhole } from "./respond.ts";
import { responses } from "./responses.ts";

/** JavaScript's `fetch` sends é as one Latin-1 byte. Read as UTF-8 it is lost, and the log would join no population. */
const HeaderName = Name.refine((text) => !text.includes("\uFFFD"), "Is not UTF-8. Encode it so, or use ASCII");

export const CallHeaders = z.object({
  "X-Assay-Project": HeaderName.optional().describe("Default: the template's project, or else `prj_default`."),
  "X-Assay-Tag": HeaderName.optional().describe("The population to which the call's log belongs."),
  "X-Assay-Conversation": HeaderName.optional().describe("A run samples at most one log of a conversation."),
});
const HEADER_NAMES = Object.keys(CallHeaders.shape);

export function originOf(http: Context<AppEnv>): Origin {
  const headers = validate(CallHeaders, Object.fromEntries(HEADER_NAMES.map((name) => [name, http.req.header(name)])));
  return {
    requestId: http.get("requestId"),
    projectId: headers["X-Assay-Project"],
    tag: headers["X-Assay-Tag"] ?? null,
    conversation_id: headers["X-Assay-Conversation"] ?? null,
  };
}

const INFERENCE = { method: "post", scope: "inference", maxBodyBytes: MAX_CHAT_BODY_BYTES } as const;

/** Every API in which a caller can ask a model for a reply. */
export const CODECS: Codec[] = [completions, responses, messages];

function routeOf(codec: Codec): Route {
  const spec = { ...INFERENCE, ...codec.route, headers: CallHeaders, mediaTypes: ["text/event-stream"] };
  return route(spec, async ({ caller, body, http }) => {
    const { signal, headers } = http.req.raw;
    const { model, template_id, variables } = body;
    const metadata = isJsonObject(body.metadata) ? body.metadata : undefined;
    const request = { ...codec.decode(body, headers), model, template_id, variables, metadata };
    const call = await ProductionCall.prepare(caller, originOf(http), request);
    return (body.stream ? respondStreaming : respondWhole)(codec, { call, body, headers }, signal);
  });
}

const Text = z.string().min(1);
const Tokens = z.array(z.int()).min(1);

const EmbeddingsBody = z.looseObject({
  model: Name.describe("A pinned model's name."),
  input: z
    .union([
      Text,
      z
        .array(z.union([Text, Tokens]))
        .min(1)
        .max(MAX_EMBEDDING_INPUTS),
      Tokens,
    ])
    .describe("Texts. Tokens are taken only where nothing is redacted."),
  encoding_format: z.enum(["float", "base64"]).optional(),
  dimensions: z.int().positive().optional(),
});

const Embeddings = z
  .object({
    object: z.literal("list"),
    model: z.string(),
    data: z.array(
      z.object({
        object: z.literal("embedding"),
        index: z.int(),
        embedding: z.union([z.array(z.number()), z.string()]),
      }),
    ),
    usage: z.object({ prompt_tokens: z.int(), total_tokens: z.int() }),
  })
  .meta({ id: "Embeddings" });

const embeddingsRoute = route(
  {
    ...INFERENCE,
    path: "/v1/embeddings",
    summary: "Embed texts, as with OpenAI's API",
    headers: CallHeaders.pick({ "X-Assay-Project": true }),
    body: EmbeddingsBody,
    response: Embeddings,
  },
  async ({ caller, body: { model, input, encoding_format, ...params }, http }) => {
    const origin = originOf(http);
    const { signal } = http.req.raw;
    const inputs = (typeof input === "string" || typeof input[0] === "number" ? [input] : input) as (
      | string
      | number[]
    )[];
    try {
      const request = { model, inputs, params, isBase64: encoding_format === "base64" };
      const { vectors, usage, left_out } = await embedInProduction(caller, origin, request, signal);
      const tokens = usage?.input_tokens ?? 0;
      const data = vectors.map((embedding, index) => ({ object: "embedding", index, embedding }));
      const reply = { object: "list", model, data, usage: { prompt_tokens: tokens, total_tokens: tokens } };
      return Response.json(reply, { headers: leftOutHeader(left_out) });
    } catch (error) {
      return failureResponse(error, origin, signal);
    }
  },
);

export const chatRoutes = [...CODECS.map(routeOf), embeddingsRoute];
