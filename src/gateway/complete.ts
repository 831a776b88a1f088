import { LRUCache } from "lru-cache";
import type { Message, Reply } from "../core/chat.ts";
import { InputError } from "../core/input.ts";
import { DEFAULT_OUTPUT_TOKENS } from "../core/limits.ts";
import { type CleanPrompts, Redactor } from "../core/privacy/redactor.ts";
import type { ModelPin, Price } from "../core/run/model-pin.ts";
import { Exchange, type Transport } from "./exchange.ts";
import { apiOf, type Outgoing, outgoingFor } from "./outgoing.ts";
import { type Credentials, keyFor } from "./pins.ts";
import { wasPromptCut } from "./prompt-size.ts";
import { blamesOutputLimit, mostHopeful, ProviderError } from "./provider-error.ts";
import type { Adapter } from "./providers/adapter.ts";
import { adapter as chat } from "./providers/openai.ts";
import { adapter as responses } from "./providers/openai-responses.ts";
import { type Delta, DeltaStream, ReplyBuilder, type ReplyRestorer, type TokenDetails, type Usage } from "./reply.ts";
import { type Api, type ChatRequest, redactRequest } from "./request.ts";
import { type ThinkingSeal, withoutPlaces } from "./signed-thinking.ts";

export interface ModelCall extends Transport {
  /** The pins to try, once each, in order. */
  route: ModelPin[];
  credentials: Credentials;
  redaction: { terms: readonly string[]; clean?: CleanPrompts } | null;
  request: ChatRequest;
  /** For a caller who may send signed thinking back. */
  thinkingSeal?: ThinkingSeal;
  /** Awaited before each upstream request. Its clocks start afterwards. */
  admit?: (pin: ModelPin, leftOut: string[]) => Promise<{ release(): void }>;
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
  /** What only a production caller is given. */
  extras?: Pick<ReplyBuilder, "tokenDetails" | "usageDetails" | "logprobs" | "stopSequence">;
}

type Attempt = Omit<Completion, "sent"> | ProviderError;

/** The one way to a model, for production calls, eval answers and judges alike. Throws `ProviderError`. */
export async function complete(call: ModelCall): Promise<Completion> {
  const redactor = call.redaction && new Redactor(call.redaction.terms, call.redaction.clean);
  const redacted = redactor ? redactRequest(redactor, call.request) : call.request;
  const { thinkingSeal } = call;
  const messages = redacted.messages.map((message) => thinkingSeal?.open(message) ?? message);
  const restorer: ReplyRestorer | null = redactor && {
    textRestorer: () => redactor.textRestorer(),
    restoreMessage: (reply) => redactor.restoreMessage(thinkingSeal?.attach(reply, redactor) ?? reply),
  };
  const failures: ProviderError[] = [];
  for (const pin of call.route) {
    const stream = call.onDelta && new DeltaStream(restorer, call.onDelta);
    const request = { ...redacted, messages: apiOf(pin) === "messages" ? messages : messages.map(withoutPlaces) };
    const outcome = await tryWithOptions({ ...call, request }, pin, stream);
    if (outcome instanceof ProviderError) {
      if (stream?.hasBegun) throw outcome;
      failures.push(outcome);
      continue;
    }
    if (restorer) outcome.reply.message = restorer.restoreMessage(outcome.reply.message);
    const { extras } = outcome;
    if (redactor && extras?.stopSequence) extras.stopSequence = redactor.restoreText(extras.stopSequence);
    stream?.end();
    return { ...outcome, sent: redactor?.redactedAnything ? messages : null };
  }
  throw mostHopeful(failures);
}

async function tryWithOptions(call: ModelCall, pin: ModelPin, stream: DeltaStream | undefined): Promise<Attempt> {
  const { params, optionalParams = {} } = call.request;
  const options = Object.entries(optionalParams).filter(([name]) => !Object.hasOwn(pin.params, name));
  if (options.length === 0) return tryPin(call, pin, stream);
  const request = { ...call.request, params: { ...Object.fromEntries(options), ...params } };
  const outcome = await tryPin({ ...call, request }, pin, stream);
  const isRefused =
    outcome instanceof ProviderError && (outcome.code === "request_rejected" || outcome.code === "parameter_refused");
  return isRefused ? tryPin(call, pin, stream) : outcome;
}

/** What to try when a model refuses the default limit. Last comes none, for which some servers choose a very low one. */
const LOWER_LIMITS = [8192, 4096];
/** By model, the lowest default that it lately refused whatever the prompt. */
const refusedLimits = new LRUCache<string, number>({ max: 1000, ttl: 600_000 });

/** A default output limit is Assay's choice and not the user's, so it gives way to what the model allows. */
async function tryPin(call: ModelCall, pin: ModelPin, stream: DeltaStream | undefined): Promise<Attempt> {
  const needsLimit = pin.provider === "anthropic";
  const wanted = call.request.defaultMaxTokens ?? (needsLimit ? DEFAULT_OUTPUT_TOKENS : undefined);
  const model = `${pin.provider} ${pin.base_url} ${pin.upstream_model}`;
  const below = (refused: number) => LOWER_LIMITS.find((lower) => lower < refused);
  let limit = wanted;
  let refused = refusedLimits.get(model);
  if (limit && refused && limit >= refused) limit = below(refused);
  for (;;) {
    const request = outgoingFor(pin, call.request, limit);
    const outcome = await tryRequest(call, pin, request, stream);
    if (!(outcome instanceof ProviderError)) {
      if (refused) refusedLimits.set(model, refused, { noUpdateTTL: true });
      return outcome;
    }
    const sentDefault = request.maxTokens === undefined ? request.defaultMaxTokens : undefined;
    if (!sentDefault || stream?.hasBegun || !blamesOutputLimit(outcome, sentDefault)) return outcome;
    if (outcome.code === "parameter_refused") refused = sentDefault;
    limit = below(sentDefault);
    if (!limit && needsLimit) return outcome;
  }
}

function tryRequest(call: ModelCall, pin: ModelPin, request: Outgoing, stream?: DeltaStream): Promise<Attempt> {
  return exchangeWith(call, pin, request, async (exchange, adapter) => {
    // A small model can run on until the default limit, and hold its server's only slot for many minutes.
    const isDefault = call.request.defaultMaxTokens !== undefined && request.maxTokens === undefined;
    const builder = new ReplyBuilder(
      exchange,
      stream,
      isDefault ? { maxChars: call.request.defaultMaxChars } : undefined,
    );
    await adapter.send(exchange, request);
    await exchange.readEvents(adapter.reader(exchange, builder, request));
    const { usage, tokenDetails, usageDetails, logprobs, stopSequence } = builder;
    const reply = builder.build();
    if (
      call.request.requireWholePrompt &&
      usage &&
      wasPromptCut(request.messages, usage.input_tokens, tokenDetails.read)
    ) {
      exchange.fail({ code: "prompt_truncated", note: `${usage.input_tokens} tokens` });
    }
    return {
      reply,
      served_by: pin.name,
      reported_model: builder.model,
      left_out: request.leftOut,
      usage,
      cost_usd: usage && pin.price && costOf(pin.price, usage, tokenDetails),
      latency_ms: exchange.elapsedMs,
      extras: { tokenDetails, usageDetails, logprobs, stopSequence },
    };
  });
}

/** The SDKs of Anthropic and Gemini are loaded when first needed, because they are slow to start. */
const adapters: Partial<Record<Api, Adapter>> = { chat, responses };

async function loadAdapter(api: Api): Promise<Adapter> {
  const loading = api === "messages" ? import("./providers/anthropic.ts") : import("./providers/gemini.ts");
  adapters[api] = (await loading).adapter;
  return adapters[api];
}

/** Makes one request. Returns the pin's failure, and throws only what ends a whole route: an abort, or a refusal to admit. */
export async function exchangeWith<Result>(
  { credentials, signal, admit, send, onCutShort }: Omit<ModelCall, "route" | "redaction" | "request">,
  pin: ModelPin,
  { params, leftOut }: Pick<Outgoing, "params" | "leftOut">,
  work: (exchange: Exchange, adapter: Adapter) => Promise<Result>,
): Promise<Result | ProviderError> {
  signal?.throwIfAborted();
  const apiKey = keyFor(credentials, pin);
  if (!apiKey && pin.base_url === null) return new ProviderError("missing_key", pin.name);
  const adapter = adapters[apiOf(pin)] ?? (await loadAdapter(apiOf(pin)));

  const ticket = admit && (await admit(pin, leftOut));
  const exchange = new Exchange({ pin, params }, apiKey, { send, signal });
  try {
    signal?.throwIfAborted();
    return await work(exchange, adapter);
  } catch (error) {
    if (exchange.mayBeBilled) onCutShort?.(pin);
    exchange.abort();
    signal?.throwIfAborted();
    if (error instanceof InputError) return new ProviderError("request_rejected", pin.name, { note: error.message });
    return (
      exchange.failure ?? new ProviderError(exchange.wasAnswered ? "malformed_reply" : "request_rejected", pin.name)
    );
  } finally {
    exchange.close();
    ticket?.release();
  }
}

function costOf(price: Price, { input_tokens, output_tokens }: Usage, details: TokenDetails): number {
  const { input, output, cache_read = input, cache_write = input } = price;
  const read = Math.min(details.read, input_tokens);
  const written = Math.min(details.written, input_tokens - read);
  const cached = read * (cache_read - input) + written * (cache_write - input);
  return (input_tokens * input + cached + output_tokens * output) / 1e6;
}
