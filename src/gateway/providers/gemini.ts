// The web build reads nothing from the environment.
import { type GenerateContentResponse, GoogleGenAI } from "@google/genai/web";
import { type Adapter, clientCache, NO_KEY } from "./adapter.ts";
import { geminiRequest } from "./gemini-request.ts";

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
