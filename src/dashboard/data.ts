import {
  skipToken,
  type UseQueryOptions,
  useInfiniteQuery,
  useMutation,
  useQuery,
  useQueryClient,
} from "@tanstack/react-query";
import { useRef } from "react";
import { ApiError, type Assay, AssayError } from "../client/index.ts";
import type { Arguments, ItemOf, ListPath, PathOf, ReplyOf, RequestOf } from "../client/routes.ts";
import { useSession } from "./session/session.ts";

const PAGE_SIZE = 25;
const FILTERED_PAGE_SIZE = 200;
const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 15_000;

/** How soon to ask again about something that may be in progress. */
export const pollInterval = (isBusy: boolean | undefined) => (isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);

/** One GET, cached under its path and request. A null request asks for nothing. */
export function useGet<P extends PathOf<"get">>(
  path: P,
  request: RequestOf<"get", P> | null,
  options: Pick<UseQueryOptions<ReplyOf<"get", P>>, "refetchInterval" | "staleTime"> = {},
) {
  const { api } = useSession();
  return useQuery<ReplyOf<"get", P>>({
    ...options,
    queryKey: [path, request],
    queryFn: request ? ({ signal }) => api.get(path, ...([{ ...request, signal }] as Arguments<"get", P>)) : skipToken,
  });
}

/** The whole of a short list, such as the choices of a menu. */
export function useAll<P extends ListPath>(path: P, request: RequestOf<"get", P>) {
  const { api } = useSession();
  return useQuery({
    queryKey: [path, request, "all"],
    queryFn: () => Array.fromAsync(api.list(path, ...([request] as Arguments<"get", P>))),
  });
}

interface Page<Item> {
  data: Item[];
  next_cursor: string | null;
}

interface PagesOptions<Item> {
  /** Keeps the list up to date, and quickly while this is true of the list or of an item. */
  isBusy?: boolean | ((item: Item) => boolean);
  /** A filter that the API does not have. Its `key` tells it from other filters in the cache. */
  filter?: { key: unknown; keeps(item: Item): boolean };
}

/** A list, a page at a time. */
export function usePages<P extends ListPath>(
  path: P,
  request: RequestOf<"get", P>,
  { isBusy, filter }: PagesOptions<ItemOf<P>> = {},
) {
  const { api } = useSession();
  const { query } = request as { query?: object };
  const hasBusyItem = (pages: Page<ItemOf<P>>[] = []) =>
    typeof isBusy === "function" ? pages.some((page) => page.data.some(isBusy)) : isBusy;
  return useInfiniteQuery({
    queryKey: [path, request, "pages", filter?.key],
    initialPageParam: undefined as string | undefined,
    async queryFn({ pageParam, signal }) {
      // A filtered list may have empty pages before its end.
      for (let cursor = pageParam; ; ) {
        const call = {
          ...request,
          query: { limit: filter ? FILTERED_PAGE_SIZE : PAGE_SIZE, ...query, cursor },
          signal,
        };
        const page = (await api.get(path, ...([call] as Arguments<"get", P>))) as Page<ItemOf<P>>;
        const data = filter ? page.data.filter(filter.keeps) : page.data;
        if (data.length > 0 || page.next_cursor === null) return { ...page, data };
        cursor = page.next_cursor;
      }
    },
    getNextPageParam: (page) => page.next_cursor,
    select: ({ pages }) => pages.flatMap((page) => page.data),
    refetchInterval: isBusy !== undefined && (({ state }) => pollInterval(hasBusyItem(state.data?.pages))),
  });
}

/** An object as it is now, with the header that makes a write fail if it changes before then. */
export async function readForEdit<P extends PathOf<"get">>(api: Assay, path: P, ...request: Arguments<"get", P>) {
  const response = await api.raw("get", path, ...request);
  const current = (await response.json()) as ReplyOf<"get", P>;
  return { current, headers: { "if-match": response.headers.get("etag") ?? "" } };
}

/** Takes what `readForEdit` gave, and gives its header if the object is still the one that the page shows. */
export function ifAsShown<T>(
  { current, headers }: { current: T; headers: { "if-match": string } },
  isShown: (current: T) => boolean,
) {
  if (isShown(current)) return headers;
  throw new AssayError("Someone else has just changed this, so nothing was done. Look at it again.");
}

/** Whether the server refused a request for good. Any other error may pass, and may follow a write that took effect. */
export const isRefusal = (error: unknown): error is ApiError =>
  error instanceof ApiError && error.status < 500 && error.status !== 429;

/** Options that make a create take effect once, however often it is sent. */
export interface Once {
  headers: { "idempotency-key": string };
}

// `randomUUID` is missing from pages served over plain HTTP.
export const newOnce = (): Once => ({
  headers: { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") },
});

/**
 * A change of state, one at a time. Until the server gives a definite answer, each try gets the same `once`.
 * Afterwards all that is on screen is fetched again, whether or not the change was refused.
 */
export function useAction<Result, Input = void>(
  perform: (input: Input, once: Once) => Promise<Result>,
  onDone?: (result: Result) => void,
) {
  const cache = useQueryClient();
  const attempt = useRef({ isRunning: false, once: newOnce() });
  const { mutate, ...state } = useMutation({
    mutationFn: (input: Input) => perform(input, attempt.current.once),
    gcTime: 0,
    onSettled(_, error) {
      attempt.current = { isRunning: false, once: !error || isRefusal(error) ? newOnce() : attempt.current.once };
      void cache.invalidateQueries();
    },
  });
  function run(input: Input) {
    if (attempt.current.isRunning) return;
    attempt.current.isRunning = true;
    mutate(input, { onSuccess: (result) => onDone?.(result) });
  }
  return { ...state, run };
}
