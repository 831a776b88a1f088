import { useGet } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { count } from "../ui/format.ts";

export const LABELS_PATH = "/v1/criteria/{id}/labels";

/** A judge's current labels in words. Undefined until they are known, and for a key that may not read them. */
export function useLabelCounts(id: string): string | undefined {
  const request = useSession().can("content:read") ? { params: { id }, query: { limit: 1 } } : null;
  const counts = useGet(LABELS_PATH, request).data?.counts;
  return counts && `${count(counts.pass)} pass, ${count(counts.fail)} fail`;
}
