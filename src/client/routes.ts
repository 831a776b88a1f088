import type { Arguments, ItemOf, ListPath, Method, PathOf, ReplyOf } from "./route-types.ts";
import { type Call, type ClientOptions, Transport } from "./transport.ts";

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
