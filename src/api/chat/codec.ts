import { z } from "zod";
import type { ContentPart, Message } from "../../core/chat.ts";
import { MAX_CHAT_MESSAGES } from "../../core/limits.ts";
import { Name } from "../../core/schemas/fields.ts";
import type { Completion } from "../../gateway/complete.ts";
import { meaningfulNames } from "../../gateway/outgoing.ts";
import type { ProductionCall, ProductionRequest } from "../../gateway/production.ts";
import type { Delta } from "../../gateway/reply.ts";
import type { Params } from "../../gateway/request.ts";
import type { ErrorBody } from "../http/error-response.ts";
import type { RouteSpec } from "../http/route.ts";

/** One API that callers speak, translated to and from the gateway's own form. Nothing else differs between them. */
export interface Codec<Body extends SharedBody = SharedBody> {
  route: Pick<RouteSpec, "path" | "summary" | "response" | "query" | "keyHeader"> & { body: z.ZodType<Body> };
  /** Throws for what cannot be translated, unless it names that in `leftOut`. */
  decode(body: Body, headers: Headers): Omit<ProductionRequest, keyof typeof SHARED_FIELDS>;
  encode(context: ReplyContext<Body>, completion: Completion): object;
  /** Begins a stream. It is called once the first words are there. */
  stream(context: ReplyContext<Body>, write: WriteEvent): StreamEncoder;
}

export interface ReplyContext<Body> {
  call: ProductionCall;
  body: Body;
  headers: Headers;
}

export type WriteEvent = (data: string, name?: string) => void;
export type Failure = z.infer<typeof ErrorBody>["error"] & { status: number };

export interface StreamEncoder {
  delta(delta: Delta): void;
  end(completion: Completion): void;
  fail(failure: Failure): void;
}

/** What every API's body takes, and the route reads itself. */
export const SHARED_FIELDS = {
  model: Name.describe("A pinned model's name, or `auto`."),
  template_id: Name.nullish().describe("In place of a prompt: renders the template's published version."),
  variables: z.record(z.string(), z.unknown()).nullish(),
  stream: z.boolean().nullish(),
  metadata: z.unknown().optional().describe("Kept in the log, and not sent to the provider."),
};

export function promptList<Item extends z.ZodType>(item: Item) {
  return z.array(item).max(MAX_CHAT_MESSAGES, `Takes up to ${MAX_CHAT_MESSAGES}. Leave out the oldest`);
}

export type SharedBody = z.infer<z.ZodObject<typeof SHARED_FIELDS>>;

export function withoutShared<Body extends SharedBody>(body: Body) {
  const { model, template_id, variables, stream, metadata, ...own } = body;
  return own;
}

/** Assay's own additions to a reply's body, or to the event that finishes a stream. */
export function notices({ leftOut, logFailed }: ProductionCall): Params {
  return { ...(leftOut.length > 0 && { left_out: leftOut }), ...(logFailed && { log_stored: false }) };
}

/** Parameters without those that were not given. */
export function given(params: Params): Params {
  return Object.fromEntries(Object.entries(params).filter(([, value]) => value !== undefined));
}

/** Names in `leftOut` the fields that a codec did not read, if they say anything. */
export function noteUnread(fields: object, leftOut: Set<string>): void {
  for (const name of meaningfulNames(fields)) leftOut.add(name);
}

/** A lone text as a string, which every server takes. */
export function contentOf(parts: ContentPart[]): Message["content"] {
  const [first] = parts;
  return first?.type === "text" && parts.length === 1 && !first.cache_control ? first.text : parts;
}
