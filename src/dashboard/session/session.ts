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

/** The first request that the server refuses for its key signs that key out, which drops all that it has fetched. */
export function clientFor(apiKey: string): Assay {
  const watchedFetch: typeof fetch = async (...request) => {
    const response = await fetch(...request);
    if (response.status === 401 && apiKey === storedKey()) signOut({ isRevoked: true });
    return response;
  };
  return new Assay({ url: location.origin, apiKey, maxRetries: 1, fetch: watchedFetch });
}

const STORAGE_CHANGED = "assay-storage-changed";

/** A value from the browser's storage, kept current as this tab or another changes it. */
export function useStored(read: () => string | null): string | null {
  return useSyncExternalStore(subscribe, read);
}

function subscribe(notify: () => void): () => void {
  const listening = new AbortController();
  for (const event of [STORAGE_CHANGED, "storage"]) addEventListener(event, notify, { signal: listening.signal });
  return () => listening.abort();
}

export function setStored(storage: Storage, item: string, value: string | null): void {
  if (value === null) storage.removeItem(item);
  else storage.setItem(item, value);
  dispatchEvent(new Event(STORAGE_CHANGED));
}

const KEY_ITEM = "assay-key";
const REVOKED_ITEM = "assay-key-revoked";

/** The API key is kept for this tab alone, or on this device if the user asks for that. */
export const storedKey = () => sessionStorage.getItem(KEY_ITEM) ?? localStorage.getItem(KEY_ITEM);

export const wasKeyRevoked = () => sessionStorage.getItem(REVOKED_ITEM) !== null;

export function signIn(key: string, { remember }: { remember: boolean }): void {
  sessionStorage.clear();
  setStored(remember ? localStorage : sessionStorage, KEY_ITEM, key);
}

export function signOut({ isRevoked = false } = {}): void {
  sessionStorage.clear();
  if (isRevoked) sessionStorage.setItem(REVOKED_ITEM, "true");
  setStored(localStorage, KEY_ITEM, null);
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
