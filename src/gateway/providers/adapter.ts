import { LRUCache } from "lru-cache";
import { MAX_EMBEDDINGS_CHARS } from "../../core/limits.ts";
import type { Exchange } from "../exchange.ts";
import type { Outgoing } from "../outgoing.ts";
import type { ReplyBuilder } from "../reply.ts";
import type { Params } from "../request.ts";

/** One provider's wire format. */
export interface Adapter {
  /** Sends the request through `exchange.fetch`. Throws `InputError` for what it cannot express. */
  send(exchange: Exchange, request: Outgoing): Promise<unknown>;
  /** A function that takes each event of one reply. */
  reader(exchange: Exchange, reply: ReplyBuilder, request: Outgoing): (event: never) => void;
  embed?(exchange: Exchange, request: EmbeddingRequest): Promise<{ vectors: Vector[]; tokens: unknown }>;
}

export interface EmbeddingRequest {
  /** Texts, or their tokens. */
  inputs: (string | number[])[];
  params: Params;
  isBase64: boolean;
}

/** Numbers, or their 32-bit form in base64. */
export type Vector = number[] | string;

export async function readEmbeddings<Reply>(exchange: Exchange): Promise<Reply> {
  return JSON.parse(await exchange.readDocument(MAX_EMBEDDINGS_CHARS, "too_many_vectors"));
}

/** The SDKs insist on a key. This one stands in where a server needs none, and is never sent. */
export const NO_KEY = "none";

/** Makes a client once for each address and key: building one costs more than a call. */
export function clientCache<Client extends object>(create: (baseUrl: string | null, apiKey?: string) => Client) {
  const clients = new LRUCache<string, Client>({ max: 200 });
  return ({ pin, apiKey }: Exchange): Client => {
    const id = `${pin.base_url} ${apiKey ?? ""}`;
    const client = clients.get(id) ?? create(pin.base_url, apiKey);
    clients.set(id, client);
    return client;
  };
}
