import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Call {
  /** The request's JSON. */
  body: string;
  authorization: string | undefined;
}

/** Stands before a simulated model server. It lists the calls that it passes on, and can make further calls wait. */
export async function startRelay(simulatorUrl: string, port = 0) {
  const calls: Call[] = [];
  let limit = Number.POSITIVE_INFINITY;
  const counts = new Map<string, number>();
  let opening = Promise.withResolvers<void>();

  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    try {
      const body = await text(request);
      const { model } = JSON.parse(body);
      const earlier = counts.get(model) ?? 0;
      counts.set(model, earlier + 1);
      if (earlier >= limit) await opening.promise;
      calls.push({ body, authorization: request.headers.authorization });
      const reply = await fetch(`${simulatorUrl}/chat/completions`, { method: "POST", body });
      response.writeHead(reply.status, { "content-type": reply.headers.get("content-type") ?? "" });
      response.end(await reply.text());
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(port, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    calls,
    /** Passes on this many more calls to each model. The rest wait for `release`. */
    holdAfter(count: number): void {
      limit = count;
      counts.clear();
      opening = Promise.withResolvers();
    },
    release(): void {
      limit = Number.POSITIVE_INFINITY;
      opening.resolve();
    },
    close(): void {
      server.close().closeAllConnections();
    },
  };
}

export type Relay = Awaited<ReturnType<typeof startRelay>>;
