import { createContext, use, useEffect, useEffectEvent, useSyncExternalStore } from "react";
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

// The API key is kept for this tab alone, or on this device if the user asks for that.

const ITEM = "assay-key";
const CHANGED = "assay-key-changed";

export function useKey(): string | null {
  return useSyncExternalStore(subscribe, () => sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM));
}

function subscribe(notify: () => void): () => void {
  const listening = new AbortController();
  for (const event of [CHANGED, "storage"]) addEventListener(event, notify, { signal: listening.signal });
  return () => listening.abort();
}

export function signIn(key: string, { remember }: { remember: boolean }): void {
  sessionStorage.clear();
  (remember ? localStorage : sessionStorage).setItem(ITEM, key);
  dispatchEvent(new Event(CHANGED));
}

export function signOut(): void {
  sessionStorage.clear();
  localStorage.removeItem(ITEM);
  dispatchEvent(new Event(CHANGED));
}

/** `/#key=SECRET` signs in. A fragment is never sent, and this one is replaced in the address and the tab's history. */
export function acceptSignInLinks(): void {
  const takeKey = () => {
    const key = new URLSearchParams(location.hash.slice(1)).get("key");
    if (key === null) return;
    history.replaceState(null, "", "#/runs");
    signIn(key, { remember: false });
  };
  takeKey();
  addEventListener("hashchange", takeKey);
}
