import { z } from "zod";
import { HINTS } from "./outgoing.ts";
import { type ChatRequest, LIMIT_NAMES, limitIn, type Params, replayedParams } from "./request.ts";

// A log's `params`: what a call leaves there, and how a run makes the same request of them.

/** What a replay needs beside the values. A log keeps it as `params.assay`, and no provider is sent it. */
const Note = z.object({
  /** The caller's API, and those of the kept parameters that only it has. */
  native: z.object({ api: z.enum(["chat", "responses", "messages", "gemini"]), names: z.array(z.string()) }).optional(),
  /** Parameters whose values were not kept, because they may tell of an end user. */
  not_kept: z.array(z.string()).optional(),
});

/** An answer does not depend on these, or they are kept under another name. */
const NOT_MISSED = new Set([...HINTS, ...LIMIT_NAMES, "store", "service_tier", "cache_control", "n"]);

const MAX_NAMES = 30;

/** Names are the caller's own text, and a run's results outlive its content. So only what looks like a field's is kept. */
export function fieldNames(names: string[]): string[] {
  const plain = names.map((name) => (/^[a-z_][\w.]{0,63}$/i.test(name) ? name : "other"));
  return [...new Set(plain)].slice(0, MAX_NAMES);
}

export function loggedParams({ params = {}, max_tokens, native }: ChatRequest): Params {
  const kept = replayedParams({ ...params, max_tokens: limitIn(params, max_tokens) });
  const names = Object.keys(kept).filter((name) => name !== "max_tokens" && native?.names.has(name));
  const missed = Object.keys(params).filter(
    (name) => params[name] !== null && !Object.hasOwn(kept, name) && !NOT_MISSED.has(name),
  );
  const note: z.infer<typeof Note> = {
    ...(native && names.length > 0 && { native: { api: native.api, names } }),
    ...(missed.length > 0 && { not_kept: fieldNames(missed) }),
  };
  return Object.keys(note).length > 0 ? { ...kept, assay: note } : kept;
}

/** A log that was read from Assay keeps its note when it is imported again. */
export function importedParams(params: Params): Params {
  const note = Note.safeParse(params.assay).data;
  return { ...replayedParams(params), ...(note && { assay: note }) };
}

/** The part of a request that a log's `params` stand for, and the names of what they lack. */
export function replayOf({ max_tokens, assay, ...params }: Params = {}) {
  const { native, not_kept = [] } = (assay === undefined ? undefined : Note.safeParse(assay).data) ?? {};
  return {
    params,
    max_tokens: typeof max_tokens === "number" ? max_tokens : undefined,
    native: native && { api: native.api, names: new Set(native.names) },
    notKept: not_kept,
  };
}
