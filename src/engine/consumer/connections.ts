// On Cloudflare an invocation may await headers on only six connections, and a model may take seconds to send them. A
// Durable Object has six of its own, so the calls that find the consumer's connections busy go out through relays.

import { DurableObject } from "cloudflare:workers";
import { MAX_CALL_SECONDS, PLATFORM } from "../../core/limits.ts";
import type { Send } from "../../gateway/exchange.ts";
import type { Env } from "../../platform/env.ts";

/** On a request, the number of its connection. On a reply, that the relay got none from the model. */
const RELAY_HEADER = "assay-relay";
/** Of the consumer's own connections, so that a slow model cannot hold up its reports. */
const KEPT_FOR_STORAGE = 2;

/** Passes one consumer's requests on to models, and streams their replies back. It stores nothing. */
export class ModelRelay extends DurableObject<Env> {
  /** The requests that await headers, by connection. */
  readonly #waiting = new Map<string, AbortController>();

  override async fetch(request: Request): Promise<Response> {
    const headers = new Headers(request.headers);
    const connection = headers.get(RELAY_HEADER) ?? "";
    const aborter = new AbortController();
    headers.delete(RELAY_HEADER);
    this.#waiting.get(connection)?.abort();
    this.#waiting.set(connection, aborter);
    // For a consumer that has died.
    const deadline = setTimeout(() => aborter.abort(), MAX_CALL_SECONDS * 1000);
    try {
      const body = await request.text();
      return await fetch(request.url, { method: "POST", headers, body, redirect: "manual", signal: aborter.signal });
    } catch (error) {
      // Cloudflare would log a thrown error, which may quote the address.
      return new Response(String(error), { status: 502, headers: { [RELAY_HEADER]: "failed" } });
    } finally {
      clearTimeout(deadline);
      if (this.#waiting.get(connection) === aborter) this.#waiting.delete(connection);
    }
  }

  /** A Durable Object learns that its caller has gone only once it has begun to reply. */
  async hangUp(connection: string): Promise<void> {
    this.#waiting.get(connection)?.abort();
  }
}

/** Sends one invocation's requests to models, each on a connection that is free at once. */
export class Connections {
  readonly #namespace: Env["MODEL_RELAY"];
  readonly #relays: DurableObjectId[] = [];
  /** The relays' connections that await headers. */
  readonly #busy = new Set<number>();
  #ownFree: number;

  constructor(env: Env, ownConnections: number) {
    this.#namespace = env.MODEL_RELAY;
    this.#ownFree = ownConnections - KEPT_FOR_STORAGE;
  }

  readonly send: Send = async (url, init) => {
    if (this.#ownFree <= 0) return this.#relay(url, init);
    this.#ownFree--;
    try {
      return await fetch(url, init);
    } finally {
      this.#ownFree++;
    }
  };

  async #relay(url: RequestInfo | URL, init: RequestInit): Promise<Response> {
    // The lowest free connection keeps few relays awake, and each is billed for that time.
    let connection = 0;
    while (this.#busy.has(connection)) connection++;
    const position = Math.floor(connection / PLATFORM.connectionsAwaitingHeaders);
    // An object with a new random id starts beside its caller, and sooner than one with a name.
    this.#relays[position] ??= this.#namespace.newUniqueId();
    const relay = this.#namespace.get(this.#relays[position]) as unknown as Pick<Fetcher, "fetch"> & ModelRelay;
    const headers = new Headers(init.headers);
    headers.set(RELAY_HEADER, String(connection));
    this.#busy.add(connection);
    try {
      const response = await relay.fetch(url, { ...init, headers });
      if (response.headers.has(RELAY_HEADER)) throw new Error(await response.text());
      return response;
    } catch (error) {
      // If this is lost, the connection's next request ends the one before.
      if (init.signal?.aborted) await relay.hangUp(String(connection)).catch(() => {});
      throw error;
    } finally {
      this.#busy.delete(connection);
    }
  }
}
