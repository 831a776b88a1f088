import type { Context } from "hono";
import { z } from "zod";
import { authenticate, type Caller, type KeyOwner, type Permission, requirePermission } from "../../access/caller.ts";
import { validate, validateBody } from "../../core/input.ts";
import { MAX_JSON_BODY_BYTES } from "../../core/limits.ts";
import type { Env } from "../../platform/env.ts";
import { type Editable, etagOf, IdempotencyKeyHeader, IfMatchHeader, idempotently, ifMatch } from "./preconditions.ts";
import { readJson, readQuery, spendRequest } from "./request.ts";

export type AppEnv = { Bindings: Env; Variables: { requestId: string } };

export interface RouteSpec<
  Path extends string = string,
  Query extends z.ZodObject = z.ZodObject,
  Body extends z.ZodType = z.ZodType,
  Result extends z.ZodType = z.ZodType,
  Early = unknown,
> {
  method: "get" | "post" | "put" | "patch" | "delete";
  /** In OpenAPI's form: `/v1/keys/{id}`. */
  path: Path;
  summary: string;
  scope: Permission;
  /** A header that may hold the key in place of `Authorization`. */
  keyHeader?: string;
  /** Another scope that is enough. */
  orScope?: Permission;
  query?: Query;
  body?: Body;
  maxBodyBytes?: number;
  /** Documents a multipart body, which the handler then streams itself. */
  form?: z.ZodObject;
  /** Documents a body that may also come in `mediaTypes`, and which the handler decodes itself. */
  encodedBody?: z.ZodType;
  /** Documents request headers. */
  headers?: z.ZodObject;
  /** The object that the path names. Replies carry its `ETag`, and a write honours `If-Match`. */
  editable?: Editable;
  /** Honours `Idempotency-Key`. Like `editable`, it needs a handler that commits once, as the caller. */
  idempotent?: true;
  response: Result;
  /** The status when the handler returns an object. Default 200. */
  status?: 200 | 201 | 202;
  /** Documents other statuses that the handler answers with a `Response` of its own. */
  otherResponses?: Record<number, z.ZodType>;
  /** Documents errors that are in another protocol's form. */
  error?: z.ZodType;
  /** Documents media types other than JSON in which it can answer. */
  mediaTypes?: string[];
  /** An earlier answer to this very URL, if it still holds. It is asked after the key is checked, and spares the parsing. */
  recall?: (caller: Caller, url: string) => Response | undefined;
  /** A read to share the round trip of the key's lookup, if there is one. The handler gets its result as `early`. */
  readWithKey?: (owner: KeyOwner, params: Record<string, string>) => Promise<Early>;
}

export interface Route extends RouteSpec {
  handle(http: Context<AppEnv>): Promise<Response>;
}

type PathParams<Path extends string> = Path extends `${string}{${infer Name}}${infer Rest}`
  ? Record<Name, string> & PathParams<Rest>
  : unknown;

export interface RouteInput<Path extends string, Query, Body, Early = unknown> {
  caller: Caller;
  params: PathParams<Path>;
  query: Query;
  body: Body;
  http: Context<AppEnv>;
  early: Early | undefined;
}

const Nothing = z.strictObject({});

/** Declares a route once, for serving, for `/openapi.json` and for the access tests. */
export function route<
  Path extends string,
  Result extends z.ZodType,
  Query extends z.ZodObject = typeof Nothing,
  Body extends z.ZodType = typeof Nothing,
  Early = never,
>(
  spec: RouteSpec<Path, Query, Body, Result, Early>,
  handler: (input: RouteInput<Path, z.output<Query>, z.output<Body>, Early>) => Promise<z.input<Result> | Response>,
): Route {
  const { editable, readWithKey } = spec;
  const isRead = spec.method === "get";
  const keyUse = isRead ? "read" : spec.scope === "inference" ? "chat" : "write";
  async function handle(http: Context<AppEnv>): Promise<Response> {
    const key = spec.keyHeader && http.req.header(spec.keyHeader);
    const authorization = key ? `Bearer ${key}` : http.req.header("authorization");
    let early: Early | undefined;
    const caller = await authenticate(
      http.env,
      authorization,
      keyUse,
      readWithKey &&
        (async (owner) => {
          early = await readWithKey(owner, http.req.param());
        }),
    );
    if (!(spec.orScope && caller.permissions.has(spec.orScope))) requirePermission(caller, spec.scope);
    spendRequest(caller.keyId, isRead ? "read" : "write");
    const recalled = spec.recall?.(caller, http.req.url);
    if (recalled) return recalled;
    const query = validate(spec.query ?? Nothing, readQuery(http.req.url), "query parameter");
    const body =
      isRead || spec.form || spec.encodedBody
        ? {}
        : validateBody(spec.body ?? Nothing, await readJson(http, spec.maxBodyBytes ?? MAX_JSON_BODY_BYTES));
    const params: Record<string, string> = http.req.param();

    async function respond(actor: Caller): Promise<Response> {
      const result = await handler({ caller: actor, params, query, body, http, early } as Parameters<
        typeof handler
      >[0]);
      if (result instanceof Response) return result;
      const headers =
        editable && spec.method !== "delete"
          ? { etag: etagOf(editable, result as Record<string, unknown>) }
          : undefined;
      return Response.json(result, { status: spec.status ?? 200, headers });
    }
    function respondIfUnchanged(actor: Caller): Promise<Response> {
      const header = http.req.header("if-match");
      if (!editable || isRead || header === undefined) return respond(actor);
      // The one editable object that no path parameter names is the caller's workspace.
      const [id = caller.workspaceId] = Object.values(params);
      return ifMatch(actor, { editable, id, header }, respond);
    }
    if (!spec.idempotent) return respondIfUnchanged(caller);
    return idempotently(caller, { request: http.req.raw, body: spec.form ? null : body }, respondIfUnchanged);
  }
  const headers = z.object({
    ...spec.headers?.shape,
    ...(editable && !isRead && IfMatchHeader.shape),
    ...(spec.idempotent && IdempotencyKeyHeader.shape),
  });
  return { ...spec, headers, handle };
}
