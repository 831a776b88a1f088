// What each route takes and gives, read from the generated description of the API.
import type { paths } from "./api.generated.ts";

export type Method = "get" | "post" | "put" | "patch" | "delete";

/** The paths that answer a method, such as `"/v1/evals/{id}"`. */
export type PathOf<M extends Method> = {
  [P in keyof paths]: paths[P] extends Record<M, object> ? P : never;
}[keyof paths];

type At<T, Key> = Key extends keyof T ? NonNullable<T[Key]> : never;
type Operation<M extends Method, P> = At<At<paths, P>, M>;
type Parameter<M extends Method, P, Place> = At<At<Operation<M, P>, "parameters">, Place>;
type Json<T> = T extends { content: { "application/json": infer Value } } ? Value : never;

export type QueryOf<M extends Method, P> = WithFlags<Parameter<M, P, "query">>;
type WithFlags<Query> = {
  [Name in keyof Query]: NonNullable<Query[Name]> extends "true" | "false" ? boolean : Query[Name];
};

export type BodyOf<M extends Method, P> = Json<At<Operation<M, P>, "requestBody">>;

type Responses<M extends Method, P> = At<Operation<M, P>, "responses">;
export type ReplyOf<M extends Method, P> = Json<Responses<M, P>[keyof Responses<M, P> & number]>;

/** The items of the list that a path answers with. */
export type ItemOf<P> = ReplyOf<"get", P> extends { data: (infer Item)[] } ? Item : never;
export type ListPath = { [P in PathOf<"get">]: [ItemOf<P>] extends [never] ? never : P }[PathOf<"get">];

export interface CallOptions {
  signal?: AbortSignal;
  headers?: Record<string, string>;
  /** Lets the client retry a request that you know to have no further effect when it is sent again. */
  isRepeatable?: boolean;
}

type Field<Name extends string, Value> = [Value] extends [never]
  ? { [_ in Name]?: never }
  : object extends Value
    ? { [_ in Name]?: Value }
    : { [_ in Name]: Value };

type Form<Op> = Op extends { requestBody: { content: { "multipart/form-data": object } } } ? FormData : never;

export type RequestOf<M extends Method, P> = CallOptions &
  Field<"params", Parameter<M, P, "path">> &
  Field<"query", QueryOf<M, P>> &
  Field<"body", BodyOf<M, P> | Form<Operation<M, P>>>;

/** The request may be left out where it has no required part. */
export type Arguments<M extends Method, P> =
  object extends RequestOf<M, P> ? [request?: RequestOf<M, P>] : [request: RequestOf<M, P>];
