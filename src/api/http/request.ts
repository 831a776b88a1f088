// What every route does to a request before its handler: the key's rate limit, the query and the JSON body.
import type { Context } from "hono";
import { bodyLimit } from "hono/body-limit";
import { LRUCache } from "lru-cache";
import { sanitizeJson, tooDeep } from "../../core/input.ts";
import { limitPassed } from "../../core/json-text.ts";
import { MAX_JSON_DEPTH, MAX_JSON_VALUES, MB, RATE_BURST_SECONDS, REQUESTS_PER_SECOND } from "../../core/limits.ts";
import { ApiError, invalid } from "../../platform/errors.ts";

/** For each key and kind, the time at which its allowance is whole again (the generic cell rate algorithm). */
const restoredAt = new LRUCache<string, number>({ max: 20_000 });

export function spendRequest(keyId: string, kind: keyof typeof REQUESTS_PER_SECOND): void {
  const now = Date.now();
  const bucket = `${kind} ${keyId}`;
  const next = Math.max(restoredAt.get(bucket) ?? 0, now) + 1000 / REQUESTS_PER_SECOND[kind];
  if (next - now > RATE_BURST_SECONDS * 1000) {
    throw new ApiError("rate_limited", `This key is over ${REQUESTS_PER_SECOND[kind]} ${kind}s a second. Slow down.`);
  }
  restoredAt.set(bucket, next);
}

export function readQuery(url: string): Record<string, string> {
  const start = url.indexOf("?");
  const query: Record<string, string> = Object.create(null);
  if (start < 0) return query;
  for (const [name, value] of new URLSearchParams(url.slice(start + 1))) {
    if (name in query) throw invalid(`The query parameter ${name} is given twice. Give it once.`, name);
    query[name] = value;
  }
  return query;
}

const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false });

export async function readBytes(
  http: Context,
  maxSize: number,
  remedy = "Send less in one request.",
): Promise<Uint8Array> {
  const onError = () => {
    throw new ApiError("too_large", `The body is over ${maxSize / MB} MB. ${remedy}`);
  };
  // It is called here, and not as middleware, so that the key is checked first.
  await bodyLimit({ maxSize, onError })(http, async () => {});
  return http.req.raw.bytes();
}

/** Reads the body as JSON whatever its content type, so that no header can skip validation. No body, or `null`, is `{}`. */
export async function readJson(http: Context, maxSize: number): Promise<unknown> {
  const bytes = await readBytes(http, maxSize);
  const text = orNotJson(() => strictUtf8.decode(bytes).trim() || "null");
  const limit = limitPassed(text);
  if (limit === "depth") throw tooDeep(MAX_JSON_DEPTH);
  if (limit === "values") {
    const most = MAX_JSON_VALUES.toLocaleString("en");
    throw new ApiError("too_large", `The body holds over ${most} JSON values. Send less in one request.`);
  }
  return sanitizeJson(orNotJson(() => JSON.parse(text)) ?? {}, MAX_JSON_DEPTH);
}

function orNotJson<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw invalid(`The body is not valid UTF-8 JSON: ${(error as Error).message}`);
  }
}
