// The delays and faults that a suffix adds to any model.
import type { ServerResponse } from "node:http";
import { uniform } from "./marks.ts";
import type { ModelName } from "./model-name.ts";
import { sendJson } from "./openai-wire.ts";

const SKEW_SIGMA = 0.6;

export function latencyMs({ ms = 0, skew }: ModelName["options"], key: string): number {
  if (!skew) return ms;
  const normal = Math.sqrt(-2 * Math.log(uniform(`u ${key}`))) * Math.cos(2 * Math.PI * uniform(`v ${key}`));
  return ms * Math.exp(SKEW_SIGMA * normal);
}

export function isFlaky({ flaky }: ModelName["options"], key: string): boolean {
  return flaky !== undefined && uniform(`flaky ${key}`) < flaky / 100;
}

export function sendPassingFault(response: ServerResponse, key: string): void {
  const draw = uniform(`fault ${key}`);
  if (draw < 0.4) response.writeHead(429, { "retry-after": "1" }).end("Slow down");
  else if (draw < 0.8) response.writeHead(502).end("<h1>Bad gateway</h1>");
  else response.destroy();
}

export function sendSpentQuota(response: ServerResponse): void {
  const error = { type: "insufficient_quota", code: "insufficient_quota", message: "No credit left." };
  sendJson(response, 429, { error });
}
