import { validate } from "../../core/input.ts";
import { MAX_CHAT_BODY_BYTES } from "../../core/limits.ts";
import { route } from "../http/route.ts";
import { prepareCall } from "./prepare.ts";
import { ProductionCall } from "./production-call.ts";
import { respondStreaming, respondWhole } from "./respond.ts";
import { ChatBody, ChatCompletion, ChatHeaders } from "./schema.ts";

const HEADER_NAMES = Object.keys(ChatHeaders.shape);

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
      const prepared = await prepareCall(caller, headers["X-Assay-Project"], body);
      const labels = { tag: headers["X-Assay-Tag"] ?? null, conversation_id: headers["X-Assay-Conversation"] ?? null };
      const call = new ProductionCall(caller, http.get("requestId"), prepared, labels);
      const { signal } = http.req.raw;
      return body.stream
        ? respondStreaming(call, signal, body.stream_options?.include_usage === true)
        : respondWhole(call, signal);
    },
  ),
];
