import { and, eq } from "drizzle-orm";
import { commit } from "../../audit/commit.ts";
import { erasureOfLog } from "../../engine/erasure.ts";
import { ContentStore } from "../../platform/content-store.ts";
import { loadLog } from "../../platform/log-store.ts";
import { erasePacked } from "../../platform/packs.ts";
import { rowExists } from "../../platform/rows.ts";
import { logs } from "../../platform/schema/logs.ts";
import type { Acting } from "../../platform/tenant.ts";
import { erasureOfLabels } from "../criteria/labels.ts";

/** The row goes last: while it exists, a repeat of the request finds whatever a crash left behind. */
export async function eraseLog(acting: Acting, id: string): Promise<void> {
  const log = await loadLog(acting, id);
  const inRuns = erasureOfLog(acting, log.seq);
  await inRuns.check();
  const inLabels = await erasureOfLabels(acting, log);
  await erasePacked(new ContentStore(acting, log.region), log.content_ref);

  // By `seq`, because the id may meanwhile have been erased and imported again, with text that is still there.
  const thisRow = eq(logs.seq, log.seq);
  await commit(acting, {
    event: { type: "log.erased", subject: id, data: { project_id: log.project_id } },
    guard: and(rowExists(logs, thisRow), inRuns.guard, inLabels.guard),
    writes: [acting.db.delete(logs).where(thisRow), ...inRuns.writes, ...inLabels.writes],
  });
  await inRuns.sweep();
}
