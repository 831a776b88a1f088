import { eq } from "drizzle-orm";
import { commit } from "../../audit/commit.ts";
import { ContentStore } from "../../platform/content-store.ts";
import { notFound } from "../../platform/errors.ts";
import { loadLog } from "../../platform/log-store.ts";
import { erasePacked } from "../../platform/packs.ts";
import { rowExists } from "../../platform/rows.ts";
import { logs } from "../../platform/schema/logs.ts";
import type { Acting } from "../../platform/tenant.ts";

/** The row goes last: while it exists, a repeat of the request finds whatever a crash left behind. */
export async function eraseLog(acting: Acting, id: string): Promise<void> {
  const log = await loadLog(acting, id);
  await erasePacked(new ContentStore(acting, log.region), log.content_ref);

  // By `seq`, because the id may meanwhile have been erased and imported again, with text that is still there.
  const thisRow = eq(logs.seq, log.seq);
  await commit(acting, {
    event: { type: "log.erased", subject: id, data: { project_id: log.project_id } },
    guard: rowExists(logs, thisRow),
    writes: [acting.db.delete(logs).where(thisRow)],
    conflict: () => notFound("log", id),
  });
}
