// Where the API key is kept: for this tab alone, or on this device if its holder asks for that.
import { useSyncExternalStore } from "react";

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
