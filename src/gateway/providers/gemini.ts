import type { Content, FunctionDeclaration, Part } from "@google/genai/web";
import { type GenerateContentResponse, GoogleGenAI } from "@google/genai/web";
import { z } from "zod";
import type { Message, Tool } from "../../core/chat.ts";
import { messageText } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import type { Exchange } from "../exchange.ts";
import type { Outgoing } from "../outgoing.ts";
import { limitIn, type Params } from "../request.ts";
import { type Adapter, clientCache, NO_KEY, readEmbeddings } from "./adapter.ts";
import {
  argumentsOf,
  instructionText,
  isInstruction,
  joinTurns,
  type Piece,
  piecesOf,
  splitParams,
} from "./translate.ts";

// The SDK's web build reads nothing from the environment.
const clientFor = clientCache((baseUrl, apiKey = NO_KEY) => {
  // The SDK adds the version itself.
  const [, root, apiVersion] = /^(.*?)(?:\/(v1|v1beta|v1alpha))?$/.exec(baseUrl ?? "") ?? [];
  return new GoogleGenAI({ apiKey, apiVersion, httpOptions: root ? { baseUrl: root } : undefined });
});

function fetchThrough(exchange: Exchange): Exchange["fetch"] {
  return async (url, init) => {
    if (!exchange.apiKey && init?.headers instanceof Headers) init.headers.delete("x-goog-api-key");
    await exchange.fetch(url, init);
    // The exchange reads the reply, so the SDK gets an empty one.
    return Response.json({});
  };
}

export const adapter: Adapter = {
  send(exchange, request) {
    const { pin } = exchange;
    const { contents, body } = geminiRequest(pin, request);
    const config = {
      // The SDK's own config would silently drop a parameter that it does not know.
      httpOptions: { fetch: fetchThrough(exchange), extraBody: body },
      automaticFunctionCalling: { disable: true },
      automaticContinuation: false,
    };
    const method = pin.stream === false ? "generateContent" : "generateContentStream";
    return clientFor(exchange).models[method]({ model: pin.upstream_model, contents, config });
  },

  async embed(exchange, { inputs, params: { dimensions, ...others } }) {
    const model = exchange.pin.upstream_model;
    const requests = inputs.map((text) => {
      if (typeof text !== "string") throw new InputError("it embeds only text, and not tokens");
      const name = model.includes("/") ? model : `models/${model}`;
      return { outputDimensionality: dimensions, ...others, model: name, content: { parts: [{ text }] } };
    });
    // The body replaces the SDK's own, which for some models makes one vector of all the texts.
    const config = { httpOptions: { fetch: fetchThrough(exchange), extraBody: { requests } } };
    await clientFor(exchange).models.embedContent({ model, contents: "-", config });
    type Reply = { embeddings: { values: number[] }[]; usageMetadata?: { promptTokenCount?: number } };
    const { embeddings, usageMetadata } = await readEmbeddings<Reply>(exchange);
    return { vectors: embeddings.map(({ values }) => values), tokens: usageMetadata?.promptTokenCount };
  },

  reader(exchange, reply) {
    return ({ candidates, promptFeedback, usageMetadata: usage, modelVersion }: GenerateContentResponse) => {
      reply.name(modelVersion);
      if (promptFeedback?.blockReason) exchange.fail({ code: "blocked", detail: JSON.stringify(promptFeedback) });
      if (usage) {
        // Thinking is billed as output, but counted apart.
        reply.count(usage.promptTokenCount, (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0), {
          read: usage.cachedContentTokenCount,
          reasoning: usage.thoughtsTokenCount,
        });
      }
      const candidate = candidates?.find(({ index }) => !index);
      for (const part of candidate?.content?.parts ?? []) {
        const { text, thought, functionCall, thoughtSignature } = part;
        if (!thought && (part.inlineData || part.fileData)) {
          exchange.fail({
            code: "malformed_reply",
            note: "it holds an image or other media",
            remedy: "Ask for text only",
          });
        }
        reply.text(thought ? "reasoning_content" : "content", text);
        if (!functionCall) continue;
        const signature = thoughtSignature && { google: { thought_signature: thoughtSignature } };
        reply.toolArguments(reply.toolCall(functionCall.id, functionCall.name, signature), functionCall.args);
      }
      if (candidate?.finishReason !== "FINISH_REASON_UNSPECIFIED") reply.finish(candidate?.finishReason);
    };
  },
};

const TOOL_MODES = { auto: "AUTO", none: "NONE", required: "ANY" } as const;

/** The fields that stand at the top of Gemini's request. Any other parameter belongs in `generationConfig`. */
const TOP_LEVEL = new Set(["safetySettings", "toolConfig", "cachedContent", "serviceTier", "labels"]);

/** Google's stand-in for the signature of a call that another model made, or whose signature a client dropped. */
const UNSIGNED = "skip_thought_signature_validator";
const SignedCall = z.object({ extra_content: z.object({ google: z.object({ thought_signature: z.string() }) }) });

/** The conversation, and the rest of the body in the REST API's own shape. */
function geminiRequest(pin: ModelPin, request: Outgoing): { contents: Content[]; body: Params } {
  const { stop, toolChoice, forcedTool, format, rest } = splitParams(request.params);
  const { reasoning_effort, ...others } = rest;

  const body: Params = { store: false };
  const config: Params = { stopSequences: stop };
  if (reasoning_effort) config.thinkingConfig = thinkingFor(pin, String(reasoning_effort));
  if (format && format.type !== "text") {
    config.responseMimeType = "application/json";
    config.responseJsonSchema = format.json_schema?.schema;
  }
  // Gemini takes a name in either case. The pin's spelling goes last, so that another spelling cannot override it.
  const pinnedLast = Object.entries(others).sort(([a], [b]) => Number(isPinned(pin, a)) - Number(isPinned(pin, b)));
  for (const [given, value] of pinnedLast) {
    const name = given.replaceAll(/_([a-z])/g, (_, letter) => letter.toUpperCase());
    if (name === "generationConfig") Object.assign(config, value);
    else (TOP_LEVEL.has(name) ? body : config)[name] = value;
  }
  const maxOutputTokens = limitIn({}, request.maxTokens, config.maxOutputTokens) ?? request.defaultMaxTokens;
  body.generationConfig = { ...config, maxOutputTokens };

  const instructions = instructionText(request.messages.filter(isInstruction).flatMap(piecesOf));
  if (instructions) body.systemInstruction = { parts: [{ text: instructions }] };
  if (request.tools) {
    body.tools = [{ functionDeclarations: request.tools.map(toDeclaration) }];
    if (typeof toolChoice === "object" && !forcedTool)
      throw new InputError("tool_choice must name a mode or one function");
    if (forcedTool) body.toolConfig = { functionCallingConfig: { mode: "ANY", allowedFunctionNames: [forcedTool] } };
    if (typeof toolChoice === "string") body.toolConfig = { functionCallingConfig: { mode: TOOL_MODES[toolChoice] } };
  }
  return { contents: toContents(request.messages), body: { ...body, ...request.unset } };
}

/** Gemini 2 takes a budget in place of a level. These are the ones that Google's own OpenAI endpoint uses. */
const BUDGETS = new Map([
  ["minimal", 1024],
  ["low", 1024],
  ["medium", 8192],
]);
const HIGHEST_BUDGET = 24_576;

function thinkingFor({ upstream_model }: ModelPin, effort: string): Params {
  if (effort === "none") return { thinkingBudget: 0 };
  if (/gemini-2\./.test(upstream_model)) return { thinkingBudget: BUDGETS.get(effort) ?? HIGHEST_BUDGET };
  return { thinkingLevel: effort === "max" ? "XHIGH" : effort.toUpperCase() };
}

function isPinned(pin: ModelPin, name: string): boolean {
  return Object.hasOwn(pin.params, name);
}

function toContents(messages: Message[]): Content[] {
  // Gemini matches a result to its call by id and by name, where OpenAI needs only the id.
  const toolNames = new Map<string | undefined, string>();

  function toTurn(message: Message): ["user" | "model", Part[]] {
    if (message.role === "tool") {
      const name = toolNames.get(message.tool_call_id);
      if (!name) throw new InputError("a tool message's tool_call_id matches no earlier call");
      const response = { [message.is_error ? "error" : "output"]: messageText(message) };
      const media = piecesOf(message)
        .filter(({ kind }) => kind !== "text")
        .map(toPart);
      const parts = media.length > 0 ? media : undefined;
      return ["user", [{ functionResponse: { id: message.tool_call_id, name, response, parts } }]];
    }
    const parts = piecesOf(message).map(toPart);
    for (const [position, call] of (message.tool_calls ?? []).entries()) {
      const { name } = call.function;
      const signature = SignedCall.safeParse(call).data?.extra_content.google.thought_signature;
      const thoughtSignature = signature ?? (position === 0 ? UNSIGNED : undefined);
      toolNames.set(call.id, name);
      parts.push({ functionCall: { id: call.id, name, args: argumentsOf(call) }, thoughtSignature });
    }
    return [message.role === "assistant" ? "model" : "user", parts];
  }

  const turns = joinTurns(messages.filter((message) => !isInstruction(message)).map(toTurn));
  if (turns.length === 0) throw new InputError("it needs a user message that is not empty");
  return turns.map(([role, parts]) => ({ role, parts }));
}

function toPart(piece: Piece): Part {
  if (piece.kind === "text") return { text: piece.text };
  if (piece.kind === "link") return { fileData: { fileUri: piece.url } };
  return { inlineData: { mimeType: piece.mediaType, data: piece.data } };
}

function toDeclaration({ function: { name, description, parameters } }: Tool): FunctionDeclaration {
  return { name, description, parametersJsonSchema: parameters };
}
