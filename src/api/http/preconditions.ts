// `If-Match` and `Idempotency-Key`. Each is checked before the handler runs, and again inside the handler's commit.
import { createHmac } from "node:crypto";
import { and, eq, getTableColumns, gt, lte, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import pRetry from "p-retry";
import { z } from "zod";
import type { Caller } from "../../access/caller.ts";
import { digestOf, sha256Hex } from "../../core/digest.ts";
import { validate } from "../../core/input.ts";
import { IDEMPOTENCY_KEY_MS } from "../../core/limits.ts";
import { Name } from "../../core/schemas/fields.ts";
import { ApiError, isConflict, logFault } from "../../platform/errors.ts";
import { fromNow, now } from "../../platform/ids.ts";
import { rowExists } from "../../platform/rows.ts";
import { idempotencyKeys } from "../../platform/schema/tenancy.ts";
import { decrypt, encrypt } from "../../platform/seal.ts";

export const IfMatchHeader = z.object({
  "if-match": z.string().optional().describe("The object's `ETag`. If it has changed since, the answer is 412."),
});

export const IdempotencyKeyHeader = z.object({
  "idempotency-key": Name.optional().describe("A replay gets the first reply. Another request with it is a 409."),
});

/** An object that can be edited. Its ETag covers the fields of `schema` that are columns of `table`. */
export interface Editable {
  table: SQLiteTable & { id: SQLiteColumn; workspace_id?: SQLiteColumn };
  schema: z.ZodObject;
}

/** Takes a row or a reply. Taken from the reply itself, the tag can never be newer than what the client saw. */
export function etagOf({ table, schema }: Editable, object: Record<string, unknown>): string {
  const fields = Object.keys(getTableColumns(table)).filter((name) => name in schema.shape);
  return `"${digestOf(fields.map((name) => object[name] ?? null)).slice(0, 32)}"`;
}

/** Runs `handle` only if the object has one of the tags, and lets it commit only while the object is unchanged. */
export async function ifMatch<T>(
  caller: Caller,
  request: { editable: Editable; id: string; header: string },
  handle: (caller: Caller) => Promise<T>,
): Promise<T> {
  const { editable, id, header } = request;
  const { table } = editable;
  // Cloudflare marks a tag as weak when it compresses the reply.
  const tags = header.split(",").map((tag) => tag.trim().replace(/^W\//, ""));
  const thisRow = and(eq(table.id, id), table.workspace_id && eq(table.workspace_id, caller.workspaceId));
  async function requireMatch(): Promise<SQL> {
    const [row] = await caller.db.select().from(table).where(thisRow);
    if (!row || !(tags.includes("*") || tags.includes(etagOf(editable, row)))) {
      const message = `${id} has changed since you read it, or does not exist. Read it again, and send its new ETag in If-Match.`;
      throw new ApiError("precondition_failed", message);
    }
    const sameValues = Object.entries(getTableColumns(table)).map(
      ([name, column]) => sql`${column} is ${sql.param(row[name], column)}`,
    );
    return rowExists(table, thisRow, ...(tags.includes("*") ? [] : sameValues));
  }
  try {
    return await handle({ ...caller, commitGuard: await requireMatch() });
  } catch (error) {
    if (isConflict(error)) await requireMatch();
    throw error;
  }
}

/**
 * Runs `handle` once for an Idempotency-Key, and answers a replay with the first reply. The key is stored in the
 * handler's commit, so it is there exactly if the change is. `body` is null for an upload, which is streamed.
 */
export async function idempotently(
  caller: Caller,
  { request, body }: { request: Request; body: unknown },
  handle: (caller: Caller) => Promise<Response>,
): Promise<Response> {
  const { db, workspaceId: workspace_id } = caller;
  const key = validate(IdempotencyKeyHeader, Object.fromEntries(request.headers))["idempotency-key"];
  if (key === undefined) return handle(caller);
  // A reply may hold a new key's secret, so it is encrypted with the caller's own key, which the server does not keep.
  const apiKey = request.headers.get("authorization")?.split(" ").at(-1) ?? "";
  const secret = createHmac("sha256", apiKey).update(key).digest();
  const id = sha256Hex(secret.toString("hex"));
  const thisKey = and(eq(idempotencyKeys.workspace_id, workspace_id), eq(idempotencyKeys.id, id));
  const { pathname, search } = new URL(request.url);
  const digestWith = (content: unknown) => digestOf([request.method, pathname + search, content]);
  // An upload is known only once it has been read, by the digest in its audit event.
  let digest = body === null ? null : digestWith(body);

  async function findReplay(): Promise<Response | undefined> {
    if (digest === null) return undefined;
    const [first] = await db
      .select()
      .from(idempotencyKeys)
      .where(and(thisKey, gt(idempotencyKeys.expires_at, now())));
    if (!first) return undefined;
    if (first.request_digest !== digest) {
      throw new ApiError(
        "conflict",
        `This Idempotency-Key saved ${first.subject} with another request. Use a new key.`,
      );
    }
    if (first.reply === null) throw new NoReplyYet("conflict", `This request has already saved ${first.subject}.`);
    const { status, json } = JSON.parse(decrypt(secret, id, first.reply));
    return Response.json(json, { status });
  }
  const replay = () =>
    pRetry(findReplay, { retries: 5, minTimeout: 50, shouldRetry: ({ error }) => error instanceof NoReplyYet });

  const commitWrites: Caller["commitWrites"] = ({ subject, data }) => {
    digest ??= digestWith(data);
    const row = { workspace_id, id, request_digest: digest, subject, expires_at: fromNow(IDEMPOTENCY_KEY_MS) };
    return [
      db.delete(idempotencyKeys).where(lte(idempotencyKeys.expires_at, now())),
      db.insert(idempotencyKeys).values(row),
    ];
  };

  const earlier = await replay();
  if (earlier) return earlier;
  let response: Response;
  try {
    response = await handle({ ...caller, commitWrites });
  } catch (error) {
    // The same request, sent twice at once, may have won the commit.
    const winner = error instanceof ApiError && (await replay());
    if (winner) return winner;
    throw error;
  }
  const reply = encrypt(secret, id, JSON.stringify({ status: response.status, json: await response.clone().json() }));
  await db
    .update(idempotencyKeys)
    .set({ reply })
    .where(thisKey)
    .catch((error) => logFault("reply_not_stored", error));
  return response;
}

/** The first request has committed, and is still answering or has crashed. */
class NoReplyYet extends ApiError {}
