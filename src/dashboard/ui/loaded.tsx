import { Anchor, Button, Loader } from "@mantine/core";
import type { UseInfiniteQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { ErrorMessage } from "./errors.tsx";
import { Empty } from "./layout.tsx";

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

interface EmptyProjectProps {
  of: "/v1/evals" | "/v1/criteria" | "/v1/evals/datasets" | "/v1/evals/suites" | "/v1/templates" | "/v1/monitors";
  /** The plural that the page uses. */
  noun: string;
  children: ReactNode;
}

/** An empty list, which points to another project if the workspace has such objects there. */
export function EmptyProject({ of, noun, children }: EmptyProjectProps) {
  const { projectId, setProjectId } = useSession();
  const id = useGet(of, { query: { limit: 1 } }).data?.data[0]?.project_id;
  const { data: other } = useGet("/v1/projects/{id}", id && id !== projectId ? { params: { id } } : null);
  if (!other) return <Empty title={`No ${noun} yet`}>{children}</Empty>;
  return (
    <Empty title={`No ${noun} in this project`}>
      {children}
      <Anchor component="button" display="block" mx="auto" mt="xs" onClick={() => setProjectId(other.id)}>
        See the {noun} of {other.name}
      </Anchor>
    </Empty>
  );
}
