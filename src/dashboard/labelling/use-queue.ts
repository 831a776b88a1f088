import { useInfiniteQuery } from "@tanstack/react-query";
import { useEffect, useId, useState } from "react";
import type { SpotCheckItem } from "../../client/index.ts";
import { MAX_PAGE_SIZE } from "../../core/limits.ts";
import type { SpotVerdict } from "../../core/spot/schema.ts";
import { isRefusal } from "../data.ts";
import { LABEL_RETRY_MS, LABEL_TIMEOUT_MS, type Target, useUnsavedLabels } from "./unsaved-labels.tsx";

/** Few, because nobody else is dealt an item while this person has it in hand. */
const DRAW_SIZE = 8;
const REFILL_AT = 8;
/** The server keeps a spot check's label for good, so each waits this long on the device, where it can be undone. */
export const UNDO_SECONDS = 5;

/** One thing to label, with all that a judge is shown of it. */
export interface Item extends SpotCheckItem {
  isCutOff?: boolean;
}

export interface Source {
  target: Target;
  /** Items that await a label. They may include some that it gave before. */
  draw(limit: number, signal: AbortSignal): Promise<Item[]>;
}

export type Choice = SpotVerdict | "skip";
export type Queue = ReturnType<typeof useQueue>;

/** Items to label, drawn ahead so that no keystroke waits for the server. `UnsavedLabels` does the saving. */
export function useQueue({ target, draw }: Source) {
  const [steps, setSteps] = useState<{ item_id: string; choice: Choice }[]>([]);
  const [notes, setNotes] = useState(new Map<string, string>());
  const { unsaved: all, add, replace } = useUnsavedLabels();
  const unsaved = all.filter((change) => change.target.id === target.id && !change.refusal);
  // What an earlier sitting left unsaved is labelled, though the server may still draw it.
  const [leftOver] = useState(() => {
    const verdicts = new Map(unsaved.map(({ item_id, verdict }) => [item_id, verdict]));
    return [...verdicts].flatMap(([id, verdict]) => (verdict ? id : []));
  });
  const skipped = steps.filter(({ choice }) => choice === "skip").length;
  const done = [...leftOver, ...steps.map(({ item_id }) => item_id)];
  const { waiting, isExhausted, error } = useDraws(draw, done, skipped + all.length);

  const [current] = waiting;
  const last = steps.at(-1);
  const note = notes.get(current?.item_id ?? "") ?? "";
  const isFinal = target.kind === "spot_check";
  const held = unsaved.find(({ item_id, heldUntil }) => heldUntil && item_id === last?.item_id);
  const canUndo = last !== undefined && (last.choice === "skip" || !isFinal || held !== undefined);
  return {
    ...{ current, last, note, canUndo, isExhausted, drawError: error },
    labelled: steps.length - skipped,
    unsavedCount: unsaved.length,
    setNote: (text: string) => current && setNotes(new Map(notes).set(current.item_id, text)),
    choose(choice: Choice) {
      if (!current) return;
      const { item_id } = current;
      const heldUntil = isFinal ? Date.now() + 1000 * UNDO_SECONDS : undefined;
      if (choice !== "skip") add({ target, item_id, verdict: choice, note, heldUntil });
      setSteps([...steps, { item_id, choice }]);
    },
    undo() {
      if (!canUndo) return;
      if (held) replace(held);
      else if (last.choice !== "skip") add({ target, item_id: last.item_id, verdict: null, note: "" });
      setSteps(steps.slice(0, -1));
    },
  };
}

/** The drawn items that are not `done`, in the order in which they came. A draw may hold up to `repeats` done ones. */
function useDraws(draw: Source["draw"], done: string[], repeats: number) {
  const limit = Math.min(DRAW_SIZE + REFILL_AT + repeats, MAX_PAGE_SIZE);
  const { data, failureReason, isError, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: ["label queue", useId()],
    initialPageParam: 0,
    async queryFn({ signal }) {
      const items = await draw(limit, AbortSignal.any([signal, AbortSignal.timeout(LABEL_TIMEOUT_MS)]));
      return { items, isLast: items.length < limit || limit === MAX_PAGE_SIZE };
    },
    getNextPageParam: ({ isLast }, pages) => (isLast ? null : pages.length),
    retry: (_, error) => !isRefusal(error),
    retryDelay: LABEL_RETRY_MS,
    staleTime: "static",
    gcTime: 0,
  });

  const seen = new Set(done);
  const waiting = (data?.pages ?? [])
    .flatMap(({ items }) => items)
    .filter(({ item_id }) => !seen.has(item_id) && seen.add(item_id));
  const needsMore = waiting.length <= REFILL_AT && hasNextPage && !isFetching && !isError;
  useEffect(() => {
    if (needsMore) void fetchNextPage();
  }, [needsMore, fetchNextPage]);
  return { waiting, error: failureReason, isExhausted: data !== undefined && !hasNextPage && waiting.length === 0 };
}
