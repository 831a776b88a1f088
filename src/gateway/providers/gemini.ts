import type { Content, FunctionDeclaration, Part } from "@google/genai/web";
import { type GenerateContentResponse, GoogleGenAI } from "@google/genai/web";
import { z } from "zod";
import type { Message, Tool } from "../../core/chat.ts";
import { messageText } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import { type ChatRequest, lowestLimit, type Params, settingsFor } from "../request.ts";
import { type Adapter, clientCache, NO_KEY } from "./adapter.ts";
import { argumentsOf, isInstruction, joinTurns, type Piece, piecesOf, splitParams } from "./translate.ts";

// The SDK's web build reads nothing from the environment.
const clientFor = clientCache((baseUrl, apiKey = NO_KEY) => {
  // The SDK adds the version itself.
  const [, root, apiVersion] = /^(.*?)(?:\/(v1|v1beta|v1alpha))?$/.exec(baseUrl ?? "") ?? [];
  return new GoogleGenAI({ apiKey, apiVersion, httpOptions: root ? { baseUrl: root } : undefined });
});

export const adapter: Adapter = {
  send(exchange, request) {
    const { contents, body } = geminiRequest(exchange.pin, request);
    const fetch: typeof exchange.fetch = (url, init) => {
      if (!exchange.apiKey && init?.headers instanceof Headers) init.headers.delete("x-goog-api-key");
      return exchange.fetch(url, init);
    };
    return clientFor(exchange).models.generateContentStream({
      model: exchange.pin.upstream_model,
      contents,
      config: {
        // The SDK's own config would silently drop a parameter that it does not know.
        httpOptions: { fetch, extraBody: body },
        automaticFunctionCalling: { disable: true },
        automaticContinuation: false,
      },
    });
  },

  reader(exchange, reply) {
    return ({ candidates, promptFeedback, usageMetadata: usage, modelVersion }: GenerateContentResponse) => {
      reply.name(modelVersion);
      if (promptFeedback?.blockReason) exchange.fail({ code: "blocked", detail: JSON.stringify(promptFeedback) });
      if (usage) {
        // Thinking is billed as output, but counted apart.
        reply.count(
          usage.promptTokenCount,
          (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0),
          usage.cachedContentTokenCount,
        );
      }
      const candidate = candidates?.find(({ index }) => !index);
      for (const { text, thought, functionCall, thoughtSignature } of candidate?.content?.parts ?? []) {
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
function geminiRequest(pin: ModelPin, request: ChatRequest): { contents: Content[]; body: Params } {
  const { params, maxTokens } = settingsFor(pin, request);
  const { stop, toolChoice, forcedTool, format, rest } = splitParams(params);
  const { parallel_tool_calls: _noSuchSetting, reasoning_effort, ...others } = rest;

  const body: Params = { store: false };
  const config: Params = { stopSequences: stop };
  if (reasoning_effort) config.thinkingConfig = { thinkingLevel: String(reasoning_effort).toUpperCase() };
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
  body.generationConfig = { ...config, maxOutputTokens: lowestLimit(maxTokens, config.maxOutputTokens) };

  const instructions = request.messages.filter(isInstruction).map(messageText).join("\n\n");
  if (instructions) body.systemInstruction = { parts: [{ text: instructions }] };
  if (request.tools?.length) {
    body.tools = [{ functionDeclarations: request.tools.map(toDeclaration) }];
    if (forcedTool) body.toolConfig = { functionCallingConfig: { mode: "ANY", allowedFunctionNames: [forcedTool] } };
    if (typeof toolChoice === "string") body.toolConfig = { functionCallingConfig: { mode: TOOL_MODES[toolChoice] } };
  }
  return { contents: toContents(request.messages), body };
}

function isPinned(pin: ModelPin, name: string): boolean {
  return Object.hasOwn(pin.params, name);
}

function toContents(messages: Message[]): Content[] {
  // Gemini matches a result to its call by name, where OpenAI does so by id.
  const toolNames = new Map<string | undefined, string>();

  function toTurn(message: Message): ["user" | "model", Part[]] {
    if (message.role === "tool") {
      const name = toolNames.get(message.tool_call_id);
      if (!name) throw new InputError("a tool message's tool_call_id matches no earlier call");
      return ["user", [{ functionResponse: { name, response: { output: messageText(message) } } }]];
    }
    const parts = piecesOf(message).map(toPart);
    for (const [position, call] of (message.tool_calls ?? []).entries()) {
      const { name } = call.function;
      const signature = SignedCall.safeParse(call).data?.extra_content.google.thought_signature;
      const thoughtSignature = signature ?? (position === 0 ? UNSIGNED : undefined);
      toolNames.set(call.id, name);
      parts.push({ functionCall: { name, args: argumentsOf(call) }, thoughtSignature });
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
