import { useInfiniteQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { MAX_PAGE_SIZE } from "../../core/limits.ts";
import { isRefusal, useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { count } from "../ui/format.ts";
import { LABEL_RETRY_MS, LABEL_TIMEOUT_MS, LABELS_PATH, useUnsavedLabels } from "./unsaved-labels.tsx";

const DRAW_SIZE = 20;
const REFILL_AT = 8;

export interface Step {
  request_id: string;
  choice: "pass" | "fail" | "skip";
}

/** Logs to label, drawn ahead so that no keystroke waits for the server. `UnsavedLabels` does the saving. */
export function useLabelQueue(judgeId: string) {
  const [steps, setSteps] = useState<Step[]>([]);
  const [notes, setNotes] = useState(new Map<string, string>());
  const { unsaved, add } = useUnsavedLabels();
  // What an earlier sitting left unsaved is labelled, though the server may still draw it.
  const [leftOver] = useState(() => {
    const changes = unsaved.filter((change) => change.judgeId === judgeId);
    const verdicts = new Map(changes.map(({ request_id, verdict }) => [request_id, verdict]));
    return [...verdicts].flatMap(([id, verdict]) => (verdict ? id : []));
  });
  const skipped = steps.filter(({ choice }) => choice === "skip").length;
  const done = [...leftOver, ...steps.map(({ request_id }) => request_id)];
  const { waiting, isExhausted, error } = useDraws(judgeId, done, skipped + unsaved.length);

  const [current] = waiting;
  const last = steps.at(-1);
  const note = notes.get(current?.request_id ?? "") ?? "";
  return {
    ...{ current, last, note, isExhausted, drawError: error },
    labelled: steps.length - skipped,
    setNote: (text: string) => current && setNotes(new Map(notes).set(current.request_id, text)),
    choose(choice: Step["choice"]) {
      if (!current) return;
      const { request_id } = current;
      if (choice !== "skip") add({ judgeId, request_id, verdict: choice, note });
      setSteps([...steps, { request_id, choice }]);
    },
    undo() {
      if (!last) return;
      if (last.choice !== "skip") add({ judgeId, request_id: last.request_id, verdict: null, note: "" });
      setSteps(steps.slice(0, -1));
    },
  };
}

/** The drawn logs that are not `done`, in the order in which they came. A draw may hold up to `repeats` done ones. */
function useDraws(id: string, done: string[], repeats: number) {
  const { api } = useSession();
  const limit = Math.min(DRAW_SIZE + REFILL_AT + repeats, MAX_PAGE_SIZE);
  const { data, failureReason, isError, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: ["label queue", id],
    initialPageParam: 0,
    async queryFn({ signal }) {
      const { data: logs } = await api.get("/v1/criteria/{id}/labels/next", {
        params: { id },
        query: { limit },
        signal: AbortSignal.any([signal, AbortSignal.timeout(LABEL_TIMEOUT_MS)]),
      });
      return { logs, isLast: logs.length < limit || limit === MAX_PAGE_SIZE };
    },
    getNextPageParam: ({ isLast }, pages) => (isLast ? null : pages.length),
    retry: (_, error) => !isRefusal(error),
    retryDelay: LABEL_RETRY_MS,
    staleTime: "static",
    gcTime: 0,
  });

  const seen = new Set(done);
  const waiting = (data?.pages ?? [])
    .flatMap(({ logs }) => logs)
    .filter(({ request_id }) => !seen.has(request_id) && seen.add(request_id));
  const needsMore = waiting.length <= REFILL_AT && hasNextPage && !isFetching && !isError;
  useEffect(() => {
    if (needsMore) void fetchNextPage();
  }, [needsMore, fetchNextPage]);
  return { waiting, error: failureReason, isExhausted: data !== undefined && !hasNextPage && waiting.length === 0 };
}

/** A judge's current labels by verdict. Undefined until they are known, and for a key that may not read them. */
export function useLabelTally(id: string) {
  const request = useSession().can("content:read") ? { params: { id }, query: { limit: 1 } } : null;
  return useGet(LABELS_PATH, request).data?.counts;
}

/** The same in words. */
export function useLabelCounts(id: string): string | undefined {
  const counts = useLabelTally(id);
  return counts && `${count(counts.pass)} pass, ${count(counts.fail)} fail`;
}
