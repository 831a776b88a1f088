import { Button, Loader } from "@mantine/core";
import type { UseInfiniteQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { ErrorMessage } from "./error-message.tsx";

export function Spinner() {
  return (
    <div className="spinner" role="status" aria-label="Loading">
      <Loader size="sm" />
    </div>
  );
}

interface LoadedProps<Data> {
  query: { data: Data | undefined; error: Error | null };
  children(data: Data): ReactNode;
}

export function Loaded<Data>({ query: { data, error }, children }: LoadedProps<Data>) {
  return (
    <>
      <ErrorMessage error={error} />
      {data === undefined ? !error && <Spinner /> : children(data)}
    </>
  );
}

interface PagedProps<Item> {
  query: UseInfiniteQueryResult<Item[]>;
  empty: ReactNode;
  children(items: Item[]): ReactNode;
}

export function Paged<Item>({ query, empty, children }: PagedProps<Item>) {
  return (
    <>
      <Loaded query={query}>{(items) => (items.length > 0 ? children(items) : empty)}</Loaded>
      {query.hasNextPage && (
        <Button variant="default" mx="auto" loading={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
          Show more
        </Button>
      )}
    </>
  );
}
