import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { isFlaky, latencyMs, sendPassingFault, sendSpentQuota } from "./conditions.ts";
import { replyByMarks } from "./marked-replies.ts";
import { parseModelName } from "./model-name.ts";
import { type ChatRequest, openStream, type Replier, sendJson, sendReply, textsOf } from "./openai-wire.ts";

interface ModelStats {
  calls: number;
  in_flight: number;
  peak: number;
  busy_ms: number;
}

/**
 * Starts a simulated OpenAI-compatible model server on loopback. `stats` counts per model, and `seen` holds the
 * requests to `-record` models; any GET returns both.
 */
export async function startProvider({ port = 0, reply = replyByMarks }: { port?: number; reply?: Replier } = {}) {
  const stats: Record<string, ModelStats> = Object.create(null);
  const seen: ChatRequest[] = [];
  const failedOnce = new Set<string>();

  function complete(request: ChatRequest, response: ServerResponse): void {
    const { model } = request;
    const { options } = parseModelName(model);
    const texts = textsOf(request);
    const key = `${model} ${texts.join("\n")}`;
    stats[model] ??= { calls: 0, in_flight: 0, peak: 0, busy_ms: 0 };
    const counts = stats[model];
    counts.calls++;
    if (options.record) seen.push(request);

    if (options.broke) {
      sendSpentQuota(response);
    } else if (isFlaky(options, key) && !failedOnce.has(key)) {
      failedOnce.add(key);
      sendPassingFault(response, key);
    } else {
      const decided = reply(model, texts);
      const wait = latencyMs(options, key);
      counts.busy_ms += wait;
      counts.peak = Math.max(counts.peak, ++counts.in_flight);
      const finish = () => {
        counts.in_flight--;
        sendReply(response, request, decided);
      };
      if (wait && request.stream) openStream(response);
      if (wait) setTimeout(finish, wait).unref();
      else finish();
    }
  }

  // Idle connections stay open: closing one just as a client reuses it would be a fault that nobody asked for.
  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    if (incoming.method === "GET") return sendJson(response, 200, { stats, seen });
    const chunks: Buffer[] = [];
    incoming.on("data", (chunk) => chunks.push(chunk));
    incoming.on("end", () => {
      try {
        complete(JSON.parse(Buffer.concat(chunks).toString()), response);
      } catch (error) {
        sendJson(response, 400, { error: { message: String(error) } });
      }
    });
  });
  await once(server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    stats,
    seen,
    close(): void {
      server.close().closeAllConnections();
    },
  };
}
