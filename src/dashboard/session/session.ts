import { createContext, use, useEffect, useEffectEvent } from "react";
import { Assay, type Workspace } from "../../client/index.ts";

export type Scope = Workspace["caller"]["scopes"][number];

interface Session {
  api: Assay;
  workspace: Workspace;
  /** The project that lists show, and that new objects join. */
  projectId: string;
  setProjectId(id: string): void;
  /** Decides only what is offered. The server decides what is allowed. */
  can(scope: Scope): boolean;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = use(SessionContext);
  if (!session) throw new Error("useSession needs <SignedIn> above it.");
  return session;
}

/** Opening an object chooses its project, so that the way back leads to a list that holds it. */
export function useProjectOf(object: { project_id: string } | undefined): void {
  const choose = useEffectEvent(useSession().setProjectId);
  const id = object?.project_id;
  useEffect(() => {
    if (id) choose(id);
  }, [id]);
}

export function clientFor(apiKey: string): Assay {
  return new Assay({ url: location.origin, apiKey, maxRetries: 1 });
}
