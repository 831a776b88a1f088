// The finished runs from which a run with `reuse` may copy.

import { and, desc, eq, gte, inArray, isNotNull, lt, max, or, sql } from "drizzle-orm";
import { DAY_MS, MAX_LIST_PAGE_BYTES, REUSE } from "../../core/limits.ts";
import type { SampleContent, SampleLineage } from "../../core/run/lineage.ts";
import type { RunSpec } from "../../core/run/spec.ts";
import { fromNow } from "../../platform/ids.ts";
import { retryStorage } from "../../platform/retry.ts";
import { rowExists } from "../../platform/rows.ts";
import { usage } from "../../platform/schema/models.ts";
import { type RunRow, runs } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { erasedSamples } from "../erasure.ts";
import { RunFiles } from "../run-files.ts";
import { isIntact, RUN_BYTES, specOf } from "../run-row.ts";
import { TaskGrid } from "../task-grid.ts";

export interface KeptSample {
  lineage: SampleLineage;
  content: SampleContent;
  bytes: number;
}

export interface EarlierRun {
  grid: TaskGrid;
  /** A block's samples by index, without those that were erased. */
  read(block: number): Promise<Map<number, KeptSample>>;
}

/** Newest first. Together they hold a bounded multiple of the new run's samples, so that reading them is never its main cost. */
export async function earlierRuns(tenant: Tenant, spec: RunSpec): Promise<EarlierRun[]> {
  let room = Math.min(REUSE.mostSamplesRead, REUSE.leastSamplesRead + REUSE.samplesReadPerSample * spec.sample_count);
  const chosen = (await candidates(tenant, spec)).filter((row) => {
    const size = row.results?.sample_count ?? 0;
    if (size > room || !isIntact(tenant, row) || !mayLend(row, spec)) return false;
    room -= size;
    return true;
  });
  return Promise.all(chosen.sort((a, b) => b.seq - a.seq).map((row) => open(tenant, row)));
}

/**
 * Recent runs that really called one of the run's models. Those over the same dataset come first. None is older than such
 * a run whose content is gone, or erasing the worse of two runs would bring back the answers of the luckier.
 */
async function candidates({ db, workspaceId }: Tenant, spec: RunSpec): Promise<RunRow[]> {
  const recent = db
    .select({ seq: runs.seq })
    .from(runs)
    .where(and(eq(runs.workspace_id, workspaceId), eq(runs.project_id, spec.project_id), eq(runs.purpose, "eval")))
    .orderBy(desc(runs.seq))
    .limit(REUSE.recentRuns);
  const models = JSON.stringify(spec.model_pins.map(({ name }) => name));
  const hasCalled = and(
    inArray(runs.seq, recent),
    gte(runs.created_at, fromNow(-REUSE.days * DAY_MS)),
    or(isNotNull(runs.results), isNotNull(runs.deleted)),
    rowExists(usage, sql`${usage.id} in (select ${runs.id} || ' ' || value from json_each(${models}))`),
  );
  const lastGone = db
    .select({ seq: max(runs.seq) })
    .from(runs)
    .where(and(hasCalled, sql`(${runs.content} = 'erased' or not ${runs.frozen} ->> 'content_kept')`));
  const order = [desc(sql`${runs.frozen} ->> 'dataset_digest' is ${spec.dataset_digest}`), desc(runs.seq)];
  const earlierBytes = sql`total(${RUN_BYTES}) over (order by ${sql.join(order, sql`, `)}) - (${RUN_BYTES})`;
  const found = db
    .select({ seq: runs.seq, earlierBytes: earlierBytes.as("earlier_bytes") })
    .from(runs)
    .where(and(hasCalled, sql`${runs.seq} > coalesce(${lastGone}, 0)`))
    .orderBy(...order)
    .limit(REUSE.runs)
    .as("found");
  // Rows vary in size, so a count alone would not bound the memory.
  const fitting = db.select({ seq: found.seq }).from(found).where(lt(found.earlierBytes, MAX_LIST_PAGE_BYTES));
  return db
    .select()
    .from(runs)
    .where(inArray(runs.seq, fitting))
    .orderBy(...order);
}

/**
 * A retry's answers are a second chance, which only another retry of its plan pays for with the strict level. What 0.1.0
 * kept of an answer is too little to score it again.
 */
function mayLend(row: RunRow, spec: RunSpec): boolean {
  const { retry, plan_digest, dataset_digest } = specOf(row);
  const isAsStrict = retry === null || (spec.retry !== null && plan_digest === spec.plan_digest);
  return "format" in row.frozen && isAsStrict && (dataset_digest === null) === (spec.dataset_digest === null);
}

async function open(tenant: Tenant, row: RunRow): Promise<EarlierRun> {
  const files = new RunFiles(tenant, row.frozen);
  const isErased = await erasedSamples(tenant, row);
  // The run may be erased or deleted at any moment.
  const linesOf = (path: string) =>
    retryStorage(async () => (await (await files.store.get(path))?.text())?.split("\n") ?? []);
  return {
    grid: new TaskGrid(row),
    async read(block) {
      const [entries, contents] = await Promise.all([linesOf(files.lineage(block)), linesOf(files.content(block))]);
      const samples = new Map<number, KeptSample>();
      for (const [offset, entry] of entries.entries()) {
        const [lineage, line = "null"] = [JSON.parse(entry) as SampleLineage, contents[offset]];
        if (line === "null" || isErased(lineage.index)) continue;
        samples.set(lineage.index, { lineage, content: JSON.parse(line), bytes: line.length });
      }
      return samples;
    },
  };
}
