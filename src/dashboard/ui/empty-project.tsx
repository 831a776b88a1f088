import { Anchor } from "@mantine/core";
import type { ReactNode } from "react";
import { useGet } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { Empty } from "./layout.tsx";

interface EmptyProjectProps {
  of: "/v1/evals" | "/v1/criteria" | "/v1/evals/datasets" | "/v1/evals/suites" | "/v1/templates";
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
