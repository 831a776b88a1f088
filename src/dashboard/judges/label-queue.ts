import { useInfiniteQuery, useMutation, useQueryClient } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import type { Log } from "../../client/index.ts";
import { useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { count } from "../ui/format.ts";

const DRAW_SIZE = 20;
const REFILL_AT = 8;
const MAX_PAGE_SIZE = 1000;

export interface Step {
  log: Log;
  choice: "pass" | "fail" | "skip";
  note: string;
}

/**
 * Logs to label, drawn ahead so that no keystroke waits for the server. Labels and undos are saved one at a time, in
 * order. If a save fails, its step is taken back, and the queue stands still until `acknowledge`.
 */
export function useLabelQueue(id: string) {
  const [steps, setSteps] = useState<Step[]>([]);
  const [failure, setFailure] = useState<Error | null>(null);
  const { waiting, isExhausted, error } = useDraws(id, steps);
  const { api } = useSession();
  const cache = useQueryClient();

  const add = (step: Step) => setSteps((earlier) => [...earlier.filter(({ log }) => log !== step.log), step]);
  const remove = (step: Step) => setSteps((earlier) => earlier.filter((each) => each !== step));

  const { mutate: save, isPending: isSaving } = useMutation({
    scope: { id },
    async mutationFn({
      step: {
        log: { request_id },
        choice,
        note,
      },
      isUndo,
    }: {
      step: Step;
      isUndo: boolean;
    }) {
      if (choice === "skip") return;
      if (isUndo) await api.delete("/v1/criteria/{id}/labels/{request_id}", { params: { id, request_id } });
      else await api.criteria.label(id, [{ request_id, verdict: choice, critique: note || undefined }]);
    },
    onError(refusal, { step, isUndo }) {
      (isUndo ? add : remove)(step);
      setFailure(refusal);
    },
    onSettled: () => void cache.invalidateQueries({ queryKey: [LABELS_PATH] }),
  });

  const [current] = waiting;
  const last = steps.at(-1);
  return {
    ...{ current, last, isExhausted, isSaving, failure, drawError: error },
    labelled: steps.filter(({ choice }) => choice !== "skip").length,
    acknowledge: () => setFailure(null),
    choose(choice: Step["choice"], note: string) {
      if (!current || failure) return;
      const step = { log: current, choice, note };
      add(step);
      save({ step, isUndo: false });
    },
    undo(): Step | undefined {
      if (!last || failure) return undefined;
      remove(last);
      save({ step: last, isUndo: true });
      return last;
    },
  };
}

/** The drawn logs that no step has dealt with, in the order in which they came. */
function useDraws(id: string, steps: Step[]) {
  const { api } = useSession();
  // A draw may repeat what is skipped or still waiting, so it asks for that many more.
  const skipped = steps.filter(({ choice }) => choice === "skip").length;
  const limit = Math.min(DRAW_SIZE + REFILL_AT + skipped, MAX_PAGE_SIZE);
  const { data, error, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: ["label queue", id],
    initialPageParam: 0,
    async queryFn({ signal }) {
      const { data: logs } = await api.get("/v1/criteria/{id}/labels/next", {
        params: { id },
        query: { limit },
        signal,
      });
      return { logs, isLast: logs.length < limit || limit === MAX_PAGE_SIZE };
    },
    getNextPageParam: ({ isLast }, pages) => (isLast ? null : pages.length),
    staleTime: "static",
    gcTime: 0,
  });

  const seen = new Set(steps.map(({ log }) => log.request_id));
  const waiting = (data?.pages ?? [])
    .flatMap(({ logs }) => logs)
    .filter(({ request_id }) => !seen.has(request_id) && seen.add(request_id));
  const needsMore = waiting.length <= REFILL_AT && hasNextPage && !isFetching && !error;
  useEffect(() => {
    if (needsMore) void fetchNextPage();
  }, [needsMore, fetchNextPage]);
  return { waiting, error, isExhausted: data !== undefined && !hasNextPage && waiting.length === 0 };
}

const LABELS_PATH = "/v1/criteria/{id}/labels";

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
