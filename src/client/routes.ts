import type { paths } from "./api.generated.ts";
import { type Call, type CallOptions, type ClientOptions, type Method, Transport } from "./transport.ts";

const MAX_PAGE_SIZE = 1000;

/** Every route by its path in the reference: `get("/v1/evals/{id}", { params: { id } })`. */
export class Routes {
  readonly #transport: Transport;

  readonly get = this.#json("get");
  readonly post = this.#json("post");
  readonly put = this.#json("put");
  readonly patch = this.#json("patch");
  readonly delete = this.#json("delete");

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  get url(): string {
    return this.#transport.url;
  }

  /** The unread response, for what is not JSON or is too large to parse. Errors are thrown as ever. */
  raw<M extends Method, P extends PathOf<M>>(method: M, path: P, ...[request]: Arguments<M, P>): Promise<Response> {
    return this.#transport.send(method, path, (request ?? {}) as Call, async (response) => response);
  }

  /** Every item of a list, fetched a page at a time. */
  async *list<P extends ListPath>(path: P, ...[request]: Arguments<"get", P>): AsyncGenerator<ItemOf<P>> {
    const call = (request ?? {}) as Call;
    let query: Call["query"] = { limit: MAX_PAGE_SIZE, ...call.query };
    while (query) {
      const page: Page<ItemOf<P>> = await this.#send("get", path, { ...call, query });
      yield* page.data;
      query = page.next_cursor ? { ...query, cursor: page.next_cursor } : undefined;
    }
  }

  #json<M extends Method>(method: M) {
    return <P extends PathOf<M>>(path: P, ...[request]: Arguments<M, P>) =>
      this.#send<ReplyOf<M, P>>(method, path, (request ?? {}) as Call);
  }

  #send<T>(method: Method, path: string, call: Call): Promise<T> {
    return this.#transport.send(method, path, call, (response) => response.json() as Promise<T>);
  }
}

interface Page<Item> {
  data: Item[];
  next_cursor: string | null;
}

// What each route takes and gives, read from the generated description of the API.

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
