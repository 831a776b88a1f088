import {
  skipToken,
  type UseQueryOptions,
  useInfiniteQuery,
  useMutation,
  useQuery,
  useQueryClient,
} from "@tanstack/react-query";
import type { Arguments, ItemOf, ListPath, PathOf, ReplyOf, RequestOf } from "../client/routes.ts";
import { useSession } from "./session/session.ts";

const PAGE_SIZE = 25;
const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 15_000;

/** How soon to ask again about something that may be in progress. */
export const pollInterval = (isBusy: boolean | undefined) => (isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);

/** One GET, cached under its path and request. A null request asks for nothing. */
export function useGet<P extends PathOf<"get">>(
  path: P,
  request: RequestOf<"get", P> | null,
  options: Pick<UseQueryOptions<ReplyOf<"get", P>>, "refetchInterval"> = {},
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

/** A list, a page at a time. With `isBusy` it is kept up to date, and quickly while an item is in progress. */
export function usePages<P extends ListPath>(
  path: P,
  request: RequestOf<"get", P>,
  isBusy?: (item: ItemOf<P>) => boolean,
) {
  const { api } = useSession();
  const { query } = request as { query?: object };
  return useInfiniteQuery({
    queryKey: [path, request, "pages"],
    initialPageParam: undefined as string | undefined,
    async queryFn({ pageParam, signal }) {
      // A filtered list may have empty pages before its end.
      for (let cursor = pageParam; ; ) {
        const call = { ...request, query: { limit: PAGE_SIZE, ...query, cursor }, signal };
        const page = (await api.get(path, ...([call] as Arguments<"get", P>))) as Page<ItemOf<P>>;
        if (page.data.length > 0 || page.next_cursor === null) return page;
        cursor = page.next_cursor;
      }
    },
    getNextPageParam: (page) => page.next_cursor,
    select: ({ pages }) => pages.flatMap((page) => page.data),
    refetchInterval: isBusy && (({ state }) => pollInterval(state.data?.pages.some((page) => page.data.some(isBusy)))),
  });
}

/** A change of state. Afterwards all that is on screen is fetched again, whether or not the change was refused. */
export function useAction<Result, Input = void>(perform: (input: Input) => Promise<Result>) {
  const cache = useQueryClient();
  return useMutation({ mutationFn: perform, gcTime: 0, onSettled: () => void cache.invalidateQueries() });
}
