import { and, asc, eq, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import type { Case } from "../core/cases/schema.ts";
import { sha256Hex } from "../core/digest.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { type DatasetRow, readCases } from "../platform/dataset-store.ts";
import { ApiError } from "../platform/errors.ts";
import { readLogs } from "../platform/log-store.ts";
import { inList, matching, rowExists } from "../platform/rows.ts";
import { datasets, logs } from "../platform/schema/content.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";

const LOGS_PER_QUERY = 1000;
/** A prime small enough that products of two residues fit SQLite's integers. */
const MODULUS = 2 ** 31 - 1;

export interface SourceCase extends Case {
  finish_reason?: string | null;
}

/** The cases or logs that a run will use, already chosen. */
export interface Source {
  filters: RunSpec["sample_filters"];
  count: number;
  tags: (string | null)[];
  datasetDigest: string | null;
  logSeqs: number[];
  exists: SQL;
  read(): AsyncIterable<SourceCase[]>;
}

/** A seeded uniform sample of a dataset's cases, in the file's order. */
export function datasetSource(tenant: Tenant, dataset: DatasetRow, limit = dataset.case_count, seed = 0): Source {
  const count = Math.min(limit, dataset.case_count);
  const chosen = count < dataset.case_count ? choose(count, dataset.case_count, seed) : null;
  return {
    filters: { dataset_id: dataset.id },
    count,
    tags: [dataset.tag],
    datasetDigest: dataset.digest,
    logSeqs: [],
    exists: rowExists(datasets, eq(datasets.seq, dataset.seq)),
    async *read() {
      let position = 0;
      for await (const cases of readCases(tenant, dataset)) yield cases.filter(() => chosen?.has(position++) ?? true);
    },
  };
}

/** The positions whose seeded hashes are lowest, so a larger sample with the same seed contains a smaller one. */
function choose(count: number, total: number, seed: number): Set<number> {
  const ranked = Array.from({ length: total }, (_, position) => ({ position, rank: seeded(seed, position) }));
  ranked.sort((a, b) => a.rank - b.rank);
  return new Set(ranked.slice(0, count).map(({ position }) => position));
}

function seeded(seed: number, purpose: string | number): number {
  return Number.parseInt(sha256Hex(`${seed} ${purpose}`).slice(0, 13), 16);
}

/** Reorders a column of pseudo-random keys by the seed. The factors are inlined because D1 binds numbers as floats. */
function shuffled(key: SQLiteColumn | SQL, seed: number, purpose: string): SQL {
  const factor = 1 + (seeded(seed, `${purpose} factor`) % (MODULUS - 1));
  const offset = seeded(seed, `${purpose} offset`) % MODULUS;
  return sql`((${key} % ${sql.raw(`${MODULUS}) * ${factor} + ${offset}) % ${MODULUS}`)}`;
}

/** A seeded uniform sample of logs: one per distinct prompt, and of those one per conversation. */
export async function sampledLogs(
  tenant: Tenant,
  project: ProjectRow,
  filters: Source["filters"],
  limit: number,
  seed: number,
): Promise<Source> {
  const eligible = and(
    eq(logs.workspace_id, tenant.workspaceId),
    eq(logs.project_id, project.id),
    matching(logs.tag, filters.tag),
    matching(logs.model, filters.model),
  );
  // Beside min(), SQLite takes the other columns from the row that has the minimum.
  const { seqs } = await tenant.db.get<{ seqs: string }>(sql`
    with per_prompt as (
      select seq, prompt_key, conversation_key, min(${shuffled(logs.conversation_key, seed, "prompt")})
      from ${logs} where ${eligible} group by prompt_key
    ), per_conversation as (
      select seq, conversation_key, min(${shuffled(sql`prompt_key`, seed, "turn")})
      from per_prompt group by conversation_key
    )
    select json_group_array(seq) as seqs from (
      select seq from per_conversation order by ${shuffled(sql`conversation_key`, seed, "sample")}, seq limit ${limit}
    )`);
  return logSource(tenant, project, filters, JSON.parse(seqs));
}

/** These logs, oldest first. `labelOf` gives a person's verdict on each, for a calibration. */
export async function logSource(
  tenant: Tenant,
  project: ProjectRow,
  filters: Source["filters"],
  seqs: number[],
  labelOf?: (seq: number) => Case["label"],
): Promise<Source> {
  const logSeqs = seqs.toSorted((a, b) => a - b);
  const chosen = inList(logs.seq, logSeqs);
  const tags = await tenant.db.selectDistinct({ tag: logs.tag }).from(logs).where(chosen).orderBy(logs.tag);
  const erased = () => new ApiError("conflict", "A sampled log is being erased. Start the run again.");
  return {
    filters,
    count: logSeqs.length,
    tags: tags.map(({ tag }) => tag),
    datasetDigest: null,
    logSeqs,
    exists: sql`(select count(*) from ${logs} where ${chosen}) = ${logSeqs.length}`,
    async *read() {
      for (let start = 0; start < logSeqs.length; start += LOGS_PER_QUERY) {
        const wanted = logSeqs.slice(start, start + LOGS_PER_QUERY);
        const rows = await tenant.db.select().from(logs).where(inList(logs.seq, wanted)).orderBy(asc(logs.seq));
        if (rows.length < wanted.length) throw erased();
        for await (const { row, content } of readLogs(tenant, project.region, rows)) {
          if (!content) throw erased();
          const { messages, tools, response, finish_reason } = content;
          yield [{ id: row.id, input: messages, tools, output: response, finish_reason, label: labelOf?.(row.seq) }];
        }
      }
    },
  };
}
