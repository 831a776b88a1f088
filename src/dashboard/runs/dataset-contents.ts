import type { Output } from "../../client/index.ts";
import { useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { STORED_ANSWERS, storedChoice } from "./arm-draft.ts";

const CASES_LOOKED_AT = 50;

/**
 * What a dataset offers a run, or what logs do if `id` is empty. The names within cases are content, so they are
 * taken from its first cases, and only by a key that may read those.
 */
export function useDatasetContents(id: string) {
  const mayRead = useSession().can("content:read");
  const dataset = useGet("/v1/evals/datasets/{id}", id ? { params: { id } } : null);
  const page = useGet(
    "/v1/evals/datasets/{id}/cases",
    id && mayRead ? { params: { id }, query: { limit: CASES_LOOKED_AT } } : null,
  );
  const cases = page.data?.data ?? [];
  const fields = dataset.data?.fields ?? [];
  const keysOf = (objects: (object | undefined)[]) => [...new Set(objects.flatMap((each) => Object.keys(each ?? {})))];
  const outputs = new Map<string, (Output | undefined)[]>();
  if (!id || fields.includes("output"))
    outputs.set(
      STORED_ANSWERS,
      cases.map(({ output }) => output),
    );
  for (const name of keysOf(cases.map((each) => each.outputs)))
    outputs.set(
      storedChoice(name),
      cases.map((each) => each.outputs?.[name]),
    );
  return {
    isLoaded: dataset.isSuccess && !(mayRead && page.isPending),
    isLoading: dataset.isLoading || page.isLoading,
    fields,
    /** The choices of stored answers for an arm. */
    stored: [...outputs.keys()],
    sliceKeys: keysOf(cases.map(({ metadata }) => metadata)),
    /** The scores that came with the answers of these choices. */
    scoresOf: (choices: string[]) => keysOf(choices.flatMap((choice) => outputs.get(choice) ?? []).map(scoresIn)),
  };
}

export type DatasetContents = ReturnType<typeof useDatasetContents>;

const scoresIn = (output: Output | undefined) =>
  typeof output === "object" && !("role" in output) ? output.scores : undefined;
