import { sanitizeJson } from "../../core/input.ts";
import { MAX_JSON_DEPTH, MB } from "../../core/limits.ts";
import { ApiError, invalid } from "../../platform/errors.ts";

const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false });

/** Reads the body as JSON whatever its content type, so that no header can skip validation. No body, or `null`, is `{}`. */
export async function readJson(request: Request, maxBytes: number): Promise<unknown> {
  const bytes = await readBytes(request, maxBytes);
  let value: unknown;
  try {
    value = JSON.parse(strictUtf8.decode(bytes).trim() || "null") ?? {};
  } catch (error) {
    throw invalid(`The body is not valid UTF-8 JSON: ${(error as Error).message}`);
  }
  return sanitizeJson(value, MAX_JSON_DEPTH);
}

async function readBytes(request: Request, maxBytes: number): Promise<Uint8Array> {
  const tooLarge = () => new ApiError("too_large", `The body is over ${maxBytes / MB} MB. Send less in one request.`);
  const declared = request.headers.get("content-length");
  if (Number(declared) > maxBytes) throw tooLarge();
  if (declared !== null || !request.body) return request.bytes();
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of request.body) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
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
