import type { z } from "zod";
import { parseNullAsAbsent, sanitizeJson } from "../../core/input.ts";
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

type Noun = "field" | "query parameter";

/** Parses `value`, or throws a 400 that names the first fault. An unknown name goes first: it is the likely typo. */
export function validate<S extends z.ZodType>(schema: S, value: unknown, noun: Noun = "field"): z.output<S> {
  const parsed = schema.safeParse(value, { reportInput: true });
  if (parsed.success) return parsed.data;
  throw explain(parsed.error.issues, [], noun);
}

/** NaN is written as null, so a null in these would turn a client's slip into a check that is never made. */
const THRESHOLD_FIELDS: PropertyKey[] = ["gate", "promote_if"];

/** As `validate`, but where null has no meaning of its own it stands for a field left out. */
export function validateBody<S extends z.ZodType>(schema: S, body: unknown): z.output<S> {
  const parsed = parseNullAsAbsent(schema, body, THRESHOLD_FIELDS);
  if (parsed.success) return parsed.data;
  throw explain(parsed.error.issues, [], "field");
}

function explain(issues: z.core.$ZodIssue[], parent: PropertyKey[], noun: Noun): ApiError {
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  if (!issue) return invalid("The request is not valid.");
  const path = [...parent, ...issue.path];
  if (issue.code === "unrecognized_keys") {
    const param = pathText([...path, issue.keys[0] ?? ""]);
    return invalid(`Unknown ${noun} ${param}. Check its spelling against /docs.`, param);
  }
  const param = pathText(path);
  if (issue.input === undefined) return invalid(`The ${noun} ${param} is required.`, param);
  if (issue.input === null) return invalid(`${param} is null. Give it a value, or leave it out.`, param);
  if (issue.code === "invalid_union") {
    // The branch of the value's own type has the useful complaint.
    const near = issue.errors.find((branch) => !branch.some((it) => it.code === "invalid_type" && !it.path.length));
    if (near) return explain(near, path, noun);
  }
  return invalid(`${param || "The body"}: ${issue.message}`, param || null);
}

function pathText(path: PropertyKey[]): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`));
  return steps.join("").replace(/^\./, "");
}
