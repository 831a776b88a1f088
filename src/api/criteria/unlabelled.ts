import { randomInt } from "node:crypto";
import { and, eq, max, min, sql } from "drizzle-orm";
import { inList, matching, rowExists } from "../../platform/rows.ts";
import { type CriterionRow, labels } from "../../platform/schema/criteria.ts";
import { type LogRow, logs } from "../../platform/schema/logs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { isCurrentOf } from "./labels.ts";

const PROBES_PER_LOG = 20;
const MIN_PROBES = 500;

/** Unlabelled logs of the population in random order. Choosing them any other way would bias TPR and TNR. */
export async function unlabelledLogs(
  { db, workspaceId }: Tenant,
  criterion: CriterionRow,
  limit: number,
): Promise<LogRow[]> {
  const inPopulation = and(
    eq(logs.workspace_id, workspaceId),
    eq(logs.project_id, criterion.project_id),
    matching(logs.tag, criterion.population ?? undefined),
  );
  const eligible = and(
    inPopulation,
    sql`not ${rowExists(labels, eq(labels.log_seq, logs.seq), isCurrentOf(criterion))}`,
  );
  const draw = (among?: number[]) => {
    const chosen = db
      .select({ seq: logs.seq })
      .from(logs)
      .where(and(among && inList(logs.seq, among), eligible))
      .orderBy(sql`random()`)
      .limit(limit);
    return db.select().from(logs).where(sql`${logs.seq} in ${chosen}`).orderBy(sql`random()`);
  };

  const [[first], [last]] = await db.batch([
    db
      .select({ seq: min(logs.seq) })
      .from(logs)
      .where(inPopulation),
    db
      .select({ seq: max(logs.seq) })
      .from(logs)
      .where(inPopulation),
  ]);
  if (!first?.seq || !last?.seq) return [];
  // Probing random positions is as uniform as shuffling the population, which only a sparse one then needs.
  const [from, to] = [first.seq, last.seq + 1];
  const probed = await draw(
    Array.from({ length: Math.max(MIN_PROBES, PROBES_PER_LOG * limit) }, () => randomInt(from, to)),
  );
  return probed.length === limit ? probed : draw();
}
