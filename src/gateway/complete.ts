import type { Message, Reply } from "../core/chat.ts";
import { InputError } from "../core/input.ts";
import { Redactor } from "../core/privacy/redactor.ts";
import type { ModelPin, Provider } from "../core/run/model-pin.ts";
import { Exchange } from "./exchange.ts";
import { type Credentials, keyFor } from "./pins.ts";
import { wasPromptCut } from "./prompt-size.ts";
import { mostHopeful, ProviderError } from "./provider-error.ts";
import type { Adapter } from "./providers/adapter.ts";
import { adapter as openai } from "./providers/openai.ts";
import { type Delta, DeltaStream, ReplyBuilder, type Usage } from "./reply.ts";
import type { ChatRequest } from "./request.ts";
import { redactRequest } from "./request.ts";

export interface ModelCall {
  /** The pins to try, once each, in order. */
  route: ModelPin[];
  credentials: Credentials;
  redaction: { terms: readonly string[] } | null;
  request: ChatRequest;
  signal?: AbortSignal;
  /** Awaited before each upstream request. Its clocks start afterwards. */
  admit?: (pin: ModelPin) => Promise<{ responded(): void; release(): void }>;
  /** Hears of each request that failed and may be billed, though the provider never said how much. */
  onCutShort?: (pin: ModelPin) => void;
  /** Hears the reply as it arrives. Once it has heard something, a failure no longer falls back. */
  onDelta?: (delta: Delta) => void;
}

export interface Completion {
  reply: Reply;
  served_by: string;
  /** The model's name in the provider's reply. */
  reported_model: string | null;
  /** The messages as they went out, if redaction changed anything in the request. */
  sent: Message[] | null;
  /** The parameters that this provider does not take. */
  left_out: string[];
  usage: Usage | null;
  cost_usd: number | null;
  latency_ms: number;
  /** What only a production caller is given, in OpenAI's format. */
  extras?: { usageDetails?: object; logprobs?: unknown[] };
}

const adapters: Partial<Record<Provider, Adapter>> = { openai, openai_compatible: openai };

async function loadAdapter(provider: Provider): Promise<Adapter> {
  const loading = provider === "anthropic" ? import("./providers/anthropic.ts") : import("./providers/gemini.ts");
  adapters[provider] = (await loading).adapter;
  return adapters[provider];
}

/** The one way to a model, for production calls, eval answers and judges alike. Throws `ProviderError`. */
export async function complete(call: ModelCall): Promise<Completion> {
  const redactor = call.redaction && new Redactor(call.redaction.terms);
  const request = redactor ? redactRequest(redactor, call.request) : call.request;
  const restorer = redactor?.redactedAnything ? redactor : null;
  const failures: ProviderError[] = [];
  for (const pin of call.route) {
    const stream = call.onDelta && new DeltaStream(restorer, call.onDelta);
    const outcome = await tryPin(call, pin, request, stream);
    if (outcome instanceof ProviderError) {
      if (stream?.hasBegun) throw outcome;
      failures.push(outcome);
      continue;
    }
    if (restorer) outcome.reply.message = restorer.restoreMessage(outcome.reply.message);
    stream?.end(outcome.reply.message);
    return { ...outcome, sent: restorer && request.messages };
  }
  throw mostHopeful(failures);
}

/** Returns the pin's failure, and throws only what ends the whole route: an abort, or a refusal to admit. */
async function tryPin(
  { credentials, signal, admit, onCutShort }: ModelCall,
  pin: ModelPin,
  request: ChatRequest,
  stream: DeltaStream | undefined,
): Promise<Omit<Completion, "sent"> | ProviderError> {
  signal?.throwIfAborted();
  const apiKey = keyFor(credentials, pin);
  if (!apiKey && pin.base_url === null) return new ProviderError("missing_key", pin.name);
  const adapter = adapters[pin.provider] ?? (await loadAdapter(pin.provider));

  const ticket = admit && (await admit(pin));
  const exchange = new Exchange(pin, apiKey, () => ticket?.responded());
  const builder = new ReplyBuilder(exchange, stream);
  signal?.addEventListener("abort", exchange.abort);
  try {
    signal?.throwIfAborted();
    await adapter.send(exchange, request);
    await exchange.readEvents(adapter.reader(exchange, builder));
    const { usage, usageDetails, logprobs, cachedTokens } = builder;
    if (request.requireWholePrompt && usage && wasPromptCut(request.messages, usage.input_tokens, cachedTokens)) {
      exchange.fail({ code: "prompt_truncated", note: `${usage.input_tokens} tokens` });
    }
    const { name, price } = pin;
    const cost_usd = usage && price && (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6;
    const extras = { usageDetails, logprobs };
    return {
      reply: builder.build(),
      served_by: name,
      reported_model: builder.model,
      left_out: [],
      usage,
      cost_usd,
      latency_ms: exchange.elapsedMs,
      extras,
    };
  } catch (error) {
    if (exchange.mayBeBilled) onCutShort?.(pin);
    exchange.abort();
    signal?.throwIfAborted();
    if (error instanceof InputError) return new ProviderError("request_rejected", pin.name, { note: error.message });
    return (
      exchange.failure ?? new ProviderError(exchange.wasAnswered ? "malformed_reply" : "request_rejected", pin.name)
    );
  } finally {
    signal?.removeEventListener("abort", exchange.abort);
    exchange.close();
    ticket?.release();
  }
}
