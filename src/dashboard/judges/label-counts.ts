import { useGet } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { count } from "../ui/format.ts";

export const LABELS_PATH = "/v1/criteria/{id}/labels";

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
