// Labels are written to this device first, and sent from there. So a stalled connection or a reload loses none.
import { Button, Stack } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useQueryClient } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useMemo, useState } from "react";
import { type Assay, orNull } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { isRefusal, newOnce, type Once } from "../data.ts";
import { setStored, useSession, useStored } from "../session/session.ts";
import { ApiText } from "../ui/errors.tsx";
import { Notice } from "../ui/status.tsx";

export const LABELS_PATH = "/v1/criteria/{id}/labels";
export const LABEL_TIMEOUT_MS = 10_000;
export const LABEL_RETRY_MS = 2000;
/** A save that is quicker than this is not worth a notice. */
const SLOW_MS = 1000;

interface LabelChange {
  judgeId: string;
  request_id: string;
  /** Null withdraws the label. */
  verdict: "pass" | "fail" | null;
  note: string;
}

interface Unsaved extends LabelChange {
  /** Every try has the same key, so one that arrives late cannot undo a later change. */
  once: Once;
  /** The server's reason, if it will never take this one. */
  refusal?: string;
}

const idOf = (change: Unsaved | undefined) => change?.once.headers["idempotency-key"];

/** The signed-in actor's changes that the server has not yet confirmed, oldest first. All of their tabs share them. */
export function useUnsavedLabels() {
  const { id, caller } = useSession().workspace;
  const item = `assay-unsaved-labels ${id} ${caller.actor}`;
  const stored = useStored(() => localStorage.getItem(item));
  const unsaved = useMemo((): Unsaved[] => JSON.parse(stored ?? "[]"), [stored]);
  function update(change: (all: Unsaved[]) => Unsaved[]) {
    const all = change(JSON.parse(localStorage.getItem(item) ?? "[]"));
    setStored(localStorage, item, all.length > 0 ? JSON.stringify(all) : null);
  }
  return {
    unsaved,
    add: (change: LabelChange) => update((all) => [...all, { ...change, once: newOnce() }]),
    replace: (old: Unsaved, ...next: Unsaved[]) =>
      update((all) => all.flatMap((each) => (idOf(each) === idOf(old) ? next : each))),
  };
}

/** Sends the unsaved labels one at a time, in order, whatever page is open. Shows those that are late or refused. */
export function UnsavedLabels() {
  const { api } = useSession();
  const cache = useQueryClient();
  const { unsaved, replace } = useUnsavedLabels();
  const waiting = unsaved.filter(({ refusal }) => !refusal);
  const nextId = idOf(waiting[0]);
  const [slowId, setSlowId] = useState<string>();

  const sendNext = useEffectEvent(async (signal: AbortSignal) => {
    const [change] = waiting;
    while (change && !signal.aborted) {
      const error = await send(api, change, signal).catch((error: Error) => error);
      // After a 401 the label waits for the same actor to sign in again.
      if (!error || (isRefusal(error) && error.status !== 401)) {
        replace(change, ...(error ? [{ ...change, refusal: error.message }] : []));
        return void cache.invalidateQueries({ queryKey: [LABELS_PATH] });
      }
      await new Promise((resume) => setTimeout(resume, LABEL_RETRY_MS));
    }
  });
  useEffect(() => {
    if (!nextId) return;
    const sending = new AbortController();
    const timer = setTimeout(() => setSlowId(nextId), SLOW_MS);
    void sendNext(sending.signal);
    return () => {
      sending.abort();
      clearTimeout(timer);
    };
  }, [nextId]);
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
          That was not saved: {change.request_id}, {change.verdict ?? "undo"}
          {change.note && `, “${change.note}”`}. <ApiText text={change.refusal ?? ""} />{" "}
          <Button size="compact-xs" variant="default" onClick={() => replace(change)}>
            Dismiss
          </Button>
        </Notice>
      ))}
    </Stack>
  );
}

async function send(api: Assay, change: Unsaved, stopped: AbortSignal): Promise<undefined> {
  const { judgeId: id, request_id, verdict, note, once } = change;
  const options = { ...once, signal: AbortSignal.any([stopped, AbortSignal.timeout(LABEL_TIMEOUT_MS)]) };
  if (verdict) {
    const labels = [{ request_id, verdict, critique: note || undefined }];
    await api.post(LABELS_PATH, { params: { id }, body: { labels }, ...options });
  } else {
    await api.delete(`${LABELS_PATH}/{request_id}`, { params: { id, request_id }, ...options }).catch(orNull);
  }
}
