// Labels are written to this device first, and sent from there. So a stalled connection or a reload loses none.
import { Button, Group, Stack } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { type QueryClient, useQueryClient } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useMemo, useState } from "react";
import { type Assay, orNull } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import type { SpotVerdict } from "../../core/spot/schema.ts";
import { isRefusal, newOnce, type Once } from "../data.ts";
import { setStored, useSession, useStored } from "../session/session.ts";
import { ApiText } from "../ui/errors.tsx";
import { Notice } from "../ui/status.tsx";

export const LABELS_PATH = "/v1/criteria/{id}/labels";
export const LABEL_TIMEOUT_MS = 10_000;
export const LABEL_RETRY_MS = 2000;
/** A save that is quicker than this is not worth a notice. */
const SLOW_MS = 1000;

/** What a label is for. */
export interface Target {
  kind: "judge" | "spot_check";
  id: string;
}

interface LabelChange {
  target: Target;
  item_id: string;
  /** Null withdraws a judge's label. */
  verdict: SpotVerdict | null;
  note: string;
  /** It is not sent before this time. While this is set it has never been sent, so it can be taken back. */
  heldUntil?: number;
}

interface Unsaved extends LabelChange {
  /** Every try has the same key, so one that arrives late cannot undo a later change. */
  once: Once;
  /** Changes are sent in this order. */
  place: number;
  /** The server's reason, if it did not take this one. */
  refusal?: string;
}

const idOf = (change: Unsaved | undefined) => change?.once.headers["idempotency-key"];

/** Where the cache has the progress that a spot check's last label came back with. */
export const progressKey = (id: string) => ["spot check progress", id];

/**
 * The signed-in actor's changes that the server has not yet confirmed, oldest first. All of their tabs share them.
 * Each is an item of its own, because a tab that wrote back a whole list would drop what another had just added.
 */
export function useUnsavedLabels() {
  const { id, caller } = useSession().workspace;
  const prefix = `assay-unsaved-label ${JSON.stringify([id, caller.actor])} `;
  const read = () =>
    `[${Object.entries(localStorage).flatMap(([item, json]) => (item.startsWith(prefix) ? json : []))}]`;
  const stored = useStored(read);
  const unsaved = useMemo(() => (JSON.parse(stored ?? "[]") as Unsaved[]).sort((a, b) => a.place - b.place), [stored]);
  const store = (change: Unsaved) => setStored(localStorage, prefix + idOf(change), JSON.stringify(change));
  return {
    unsaved,
    add: (change: LabelChange) => store({ ...change, once: newOnce(), place: (unsaved.at(-1)?.place ?? 0) + 1 }),
    /** Without `next`, it removes the change. */
    replace(old: Unsaved, next?: Unsaved) {
      const item = prefix + idOf(old);
      if (localStorage.getItem(item) === null) return;
      if (next) store(next);
      if (idOf(next) !== idOf(old)) setStored(localStorage, item, null);
    },
  };
}

/** Sends the unsaved labels one at a time, in order, whatever page is open. Shows those that are late or refused. */
export function UnsavedLabels() {
  const { api } = useSession();
  const cache = useQueryClient();
  const { unsaved, replace } = useUnsavedLabels();
  const waiting = unsaved.filter(({ refusal }) => !refusal);
  const [next] = waiting;
  const [nextId, heldUntil] = [idOf(next), next?.heldUntil];
  const [slowId, setSlowId] = useState<string>();

  const release = useEffectEvent(() => next && replace(next, { ...next, heldUntil: undefined }));
  const sendNext = useEffectEvent(async (signal: AbortSignal) => {
    while (next && !signal.aborted) {
      const error = await send(api, cache, next, signal).catch((error: Error) => error);
      // After a 401 the label waits for the same actor to sign in again.
      if (!error || (isRefusal(error) && error.status !== 401))
        return replace(next, error && { ...next, refusal: error.message });
      await new Promise((resume) => setTimeout(resume, LABEL_RETRY_MS));
    }
  });
  useEffect(() => {
    if (!nextId) return;
    const sending = new AbortController();
    const timer = heldUntil
      ? setTimeout(release, heldUntil - Date.now())
      : setTimeout(() => setSlowId(nextId), SLOW_MS);
    if (!heldUntil) void sendNext(sending.signal);
    return () => {
      sending.abort();
      clearTimeout(timer);
    };
  }, [nextId, heldUntil]);
  useWindowEvent("beforeunload", (event) => waiting.length > 0 && event.preventDefault());

  const refused = unsaved.filter(({ refusal }) => refusal);
  const isSlow = nextId !== undefined && slowId === nextId;
  if (!isSlow && refused.length === 0) return null;
  return (
    <Stack gap="xs" className="unsaved-labels">
      {isSlow && (
        <Notice role="alert">
          {counted(waiting.length, "label")} not saved yet. They are kept on this device, and sent as soon as the server
          answers.
        </Notice>
      )}
      {refused.map((change) => (
        <Notice key={idOf(change)} tone="bad" role="alert">
          That was not saved: {change.target.kind === "judge" && `${change.item_id}, `}
          {change.verdict ?? "undo"}
          {change.note && `, “${change.note}”`}. <ApiText text={change.refusal ?? ""} />
          <Group gap="xs" mt={6}>
            <Button
              size="compact-xs"
              variant="default"
              onClick={() => replace(change, { ...change, refusal: undefined, once: newOnce() })}
            >
              Send it again
            </Button>
            <Button size="compact-xs" variant="default" onClick={() => replace(change)}>
              Dismiss
            </Button>
          </Group>
        </Notice>
      ))}
    </Stack>
  );
}

async function send(api: Assay, cache: QueryClient, change: Unsaved, stopped: AbortSignal): Promise<undefined> {
  const { target, item_id, verdict, note, once } = change;
  const [params, critique] = [{ id: target.id }, note || undefined];
  const options = { ...once, signal: AbortSignal.any([stopped, AbortSignal.timeout(LABEL_TIMEOUT_MS)]) };
  if (target.kind === "spot_check" && verdict) {
    const body = { labels: [{ item_id, verdict, critique }] };
    const progress = await api.post("/v1/spot_checks/{id}/labels", { params, body, ...options });
    cache.setQueryData(progressKey(target.id), progress);
    // The last label changes the run's gate.
    if (progress.status === "done") void cache.invalidateQueries();
    return;
  }
  if (verdict === "pass" || verdict === "fail") {
    await api.post(LABELS_PATH, { params, body: { labels: [{ request_id: item_id, verdict, critique }] }, ...options });
  } else {
    const request = { params: { ...params, request_id: item_id }, ...options };
    await api.delete(`${LABELS_PATH}/{request_id}`, request).catch(orNull);
  }
  void cache.invalidateQueries({ queryKey: [LABELS_PATH] });
}
