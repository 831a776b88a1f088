import { InputError } from "../core/input.ts";
import { Redactor } from "../core/privacy/redactor.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import { exchangeWith, type ModelCall } from "./complete.ts";
import { isOverridden } from "./outgoing.ts";
import { ProviderError } from "./provider-error.ts";
import type { EmbeddingRequest, Vector } from "./providers/adapter.ts";
import { redactRequest } from "./request.ts";

export interface Embeddings {
  vectors: Vector[];
  served_by: string;
  left_out: string[];
  usage: { input_tokens: number; output_tokens: 0 } | null;
  cost_usd: number | null;
}

type EmbeddingCall = Pick<ModelCall, "credentials" | "redaction" | "signal" | "onCutShort">;

/** One vector for each input, in order and in the encoding that was asked for. Throws `ProviderError`. */
export async function embed(call: EmbeddingCall, pin: ModelPin, asked: EmbeddingRequest): Promise<Embeddings> {
  const { inputs, params: given } = call.redaction ? redact(call.redaction.terms, asked) : asked;
  const { store, metadata, ...sendable } = given;
  const entries = Object.entries({ ...sendable, ...pin.params }).filter(([, value]) => value !== null);
  const params = Object.fromEntries(entries.filter(([name]) => name !== "user" || pin.provider !== "gemini"));
  const leftOut = Object.keys(given).filter((name) => name !== "store" && isOverridden(given[name], params[name]));

  const result = await exchangeWith(call, pin, { params, leftOut }, async (exchange, adapter) => {
    if (!adapter.embed) throw new InputError("its provider makes no embeddings");
    const { vectors, tokens } = await adapter.embed(exchange, { inputs, params, isBase64: asked.isBase64 });
    if (vectors.length !== inputs.length || !vectors.every(isVector)) exchange.fail({ code: "malformed_reply" });
    return { vectors, tokens };
  });
  if (result instanceof ProviderError) throw result;
  const { vectors, tokens } = result;
  const input_tokens = typeof tokens === "number" && Number.isSafeInteger(tokens) && tokens >= 0 ? tokens : null;
  return {
    vectors: vectors.map(asked.isBase64 ? toBase64 : toNumbers),
    served_by: pin.name,
    left_out: leftOut,
    usage: input_tokens === null ? null : { input_tokens, output_tokens: 0 },
    cost_usd: input_tokens === null || !pin.price ? null : (input_tokens * pin.price.input) / 1e6,
  };
}

/** Each input has placeholders of its own, so that a text's vector does not depend on the others in its request. */
function redact(terms: readonly string[], { inputs, params }: EmbeddingRequest) {
  const redactText = (input: string | number[]) => {
    if (typeof input === "string") {
      return String(new Redactor(terms).redactMessages([{ role: "user", content: input }])[0]?.content);
    }
    throw new InputError(
      "Tokens cannot be redacted, and this project has redact_pii. Send text. In LangChain, set check_embedding_ctx_length=False.",
      "input",
    );
  };
  const others = redactRequest(new Redactor(terms), { messages: [], params });
  return { inputs: inputs.map(redactText), params: others.params ?? {} };
}

function isVector(value: unknown): boolean {
  if (typeof value === "string") return value !== "" && Buffer.byteLength(value, "base64") % 4 === 0;
  return Array.isArray(value) && value.length > 0 && value.every(Number.isFinite);
}

// OpenAI's clients ask for base64, which not every server can write.

function toBase64(vector: Vector): Vector {
  return typeof vector === "string" ? vector : Buffer.from(Float32Array.from(vector).buffer).toString("base64");
}

function toNumbers(vector: Vector): Vector {
  if (typeof vector !== "string") return vector;
  return [...new Float32Array(Uint8Array.from(Buffer.from(vector, "base64")).buffer)];
}
