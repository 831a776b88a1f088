import { randomLcg } from "d3-random";
import { and, asc, eq, gt, gte, lt, lte, type SQL, sql } from "drizzle-orm";
import type { Case } from "../core/cases/schema.ts";
import { sha256Hex } from "../core/digest.ts";
import type { SampleFilters } from "../core/run/spec.ts";
import { instantOf } from "../core/schemas/fields.ts";
import { type DatasetRow, readCases } from "../platform/dataset-store.ts";
import { ApiError } from "../platform/errors.ts";
import { readLogs } from "../platform/log-store.ts";
import { inList, matching, rowExists } from "../platform/rows.ts";
import { datasets, logs } from "../platform/schema/content.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";

const LOGS_PER_QUERY = 1000;
const MIN_PROBES = 2000;
const PROBES_PER_QUERY = 20_000;
/** A prime small enough that products of two residues fit SQLite's integers. */
const MODULUS = 2 ** 31 - 1;

export interface SourceCase extends Case {
  finish_reason?: string | null;
  params?: Record<string, unknown> | undefined;
  /** The judge's prompt, if it has been rendered for this case already. */
  instructions?: string | undefined;
}

/** The cases or logs that a run will use, already chosen. */
export interface Source {
  filters: SampleFilters;
  count: number;
  tags: (string | null)[];
  datasetDigest: string | null;
  /** Whether they are every case of a dataset. */
  isWhole: boolean;
  /** Whether their rubrics are templates. */
  templated: boolean;
  logSeqs: number[];
  /** The run whose content they are, if any. */
  copiedFrom?: string;
  exists: SQL;
  /** All of them, or those at the positions that `wanted` picks. */
  read(wanted?: (position: number) => boolean): AsyncIterable<SourceCase[]>;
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
    isWhole: !chosen,
    templated: dataset.templated,
    logSeqs: [],
    exists: rowExists(datasets, eq(datasets.seq, dataset.seq)),
    async *read(wanted = () => true) {
      let [inFile, position] = [0, 0];
      for await (const cases of readCases(tenant, dataset))
        yield cases.filter(() => (chosen?.has(inFile++) ?? true) && wanted(position++));
    },
  };
}

/** The positions whose seeded hashes are lowest, so a larger sample with the same seed contains a smaller one. */
function choose(count: number, total: number, seed: number): Set<number> {
  const ranked = Array.from({ length: total }, (_, position) => ({ position, rank: seeded(seed, position) }));
  ranked.sort((a, b) => a.rank - b.rank);
  return new Set(ranked.slice(0, count).map(({ position }) => position));
}

export function seeded(seed: number, purpose: string | number): number {
  return Number.parseInt(sha256Hex(`${seed} ${purpose}`).slice(0, 13), 16);
}

/** The logs whose `seq` is above `after` and up to `through`, and how a run's `sample_filters` describes them. */
export interface Arrivals {
  after: number;
  through: number;
  /** Calls that were made before this time are left out. */
  madeSince: string;
  filters?: SampleFilters;
}

function populationOf({ workspaceId }: Tenant, projectId: string, { tag, model }: SampleFilters, arrivals?: Arrivals) {
  return and(
    eq(logs.workspace_id, workspaceId),
    eq(logs.project_id, projectId),
    matching(logs.tag, tag),
    matching(logs.model, model),
    arrivals && and(gt(logs.seq, arrivals.after), lte(logs.seq, arrivals.through)),
    // The plus keeps SQLite from the index by time, in which it would pass over earlier periods' logs.
    arrivals && sql`+${logs.created_at} >= ${arrivals.madeSince}`,
  );
}

/** How large a sample these logs could give. It stops counting at `most`. */
export async function countConversations(
  tenant: Tenant,
  projectId: string,
  filters: SampleFilters,
  arrivals: Arrivals,
  most: number,
): Promise<number> {
  const population = populationOf(tenant, projectId, filters, arrivals);
  const { count } = await tenant.db.get<{ count: number }>(
    sql`select count(*) as count from (select distinct conversation_key from ${logs} where ${population} limit ${most})`,
  );
  return count;
}

/**
 * A seeded uniform sample of logs, with at most one of a conversation. It probes random positions, so that its time
 * follows the sample. A population that takes no longer to read than to probe is read and shuffled.
 */
export async function sampledLogs(
  tenant: Tenant,
  project: ProjectRow,
  requested: SampleFilters,
  limit: number,
  seed: number,
  arrivals?: Arrivals,
): Promise<Source> {
  const { db } = tenant;
  const filters = { ...requested, ...arrivals?.filters };
  const { since, until } = filters;
  const population = populationOf(tenant, project.id, filters, arrivals);
  const eligible = and(
    population,
    since ? gte(logs.created_at, instantOf(since)) : undefined,
    until ? lt(logs.created_at, instantOf(until)) : undefined,
  );
  const random = randomLcg(seeded(seed, "probes") / 2 ** 52);
  /** By conversation, in the order in which they were drawn. */
  const drawn = new Map<number, number>();

  for (let effort = Math.max(MIN_PROBES, 2 * limit); drawn.size < limit; effort *= 4) {
    const isSmall = sql`(select count(*) from (select 1 from ${logs} where ${eligible} limit ${effort})) < ${effort}`;
    const { shuffled, first, last } = await db.get<{ shuffled: string | null; first: number; last: number }>(sql`select
      case when ${isSmall} then (${shuffledLogs(eligible, limit, seed)}) end as shuffled,
      (select min(seq) from ${logs} where ${population}) as first, (select max(seq) from ${logs} where ${population}) as last`);
    if (shuffled !== null) return logSource(tenant, project, filters, JSON.parse(shuffled));

    for (let probed = 0; probed < effort && drawn.size < limit; probed += PROBES_PER_QUERY) {
      const probes = Array.from(
        { length: Math.min(effort, PROBES_PER_QUERY) },
        () => first + Math.floor(random() * (last - first + 1)),
      );
      const hits = await db.all<{ seq: number; conversation: number }>(sql`
        select ${logs.seq} as seq, ${logs.conversation_key} as conversation
        from json_each(${JSON.stringify(probes)}) probe cross join ${logs} not indexed
        where ${logs.seq} = probe.value and ${eligible} order by probe.key`);
      for (const { seq, conversation } of hits)
        if (drawn.size < limit && !drawn.has(conversation)) drawn.set(conversation, seq);
    }
  }
  return logSource(tenant, project, filters, [...drawn.values()]);
}

/** Selects a JSON array of `seq`s. */
function shuffledLogs(eligible: SQL | undefined, limit: number, seed: number): SQL {
  // The keys are pseudo-random already, and the seed reorders them. The factors are inlined because D1 binds floats.
  const [factor, offset] = [1 + (seeded(seed, "factor") % (MODULUS - 1)), seeded(seed, "offset") % MODULUS];
  const rank = sql.raw(`((conversation_key + prompt_key + seq) % ${MODULUS} * ${factor} + ${offset}) % ${MODULUS}`);
  // Beside min(), SQLite takes the other columns from the row that has the minimum.
  return sql`
    with per_conversation as (select seq, min(${rank}) as rank from ${logs} where ${eligible} group by conversation_key)
    select json_group_array(seq) from (select seq from per_conversation order by rank, seq limit ${limit})`;
}

/** These logs, oldest first. `labelOf` gives a person's verdict on each, for a calibration. */
export async function logSource(
  tenant: Tenant,
  project: ProjectRow,
  filters: SampleFilters,
  seqs: number[],
  labelOf?: (seq: number) => Case["label"],
): Promise<Source> {
  const logSeqs = seqs.toSorted((a, b) => a - b);
  const chosen = inList(logs.seq, logSeqs);
  const rowsOf = (wanted: number[]) =>
    tenant.db.select().from(logs).where(inList(logs.seq, wanted)).orderBy(asc(logs.seq));
  // The first rows share the tags' round trip. `exists` finds out if one is erased after it.
  const [tags, firstRows] = await Promise.all([
    tenant.db.selectDistinct({ tag: logs.tag }).from(logs).where(chosen).orderBy(logs.tag),
    rowsOf(logSeqs.slice(0, LOGS_PER_QUERY)),
  ]);
  const known = new Map(firstRows.map((row) => [row.seq, row]));
  const erased = () => new ApiError("conflict", "A sampled log is being erased. Start the run again.");
  return {
    filters,
    count: logSeqs.length,
    tags: tags.map(({ tag }) => tag),
    datasetDigest: null,
    isWhole: false,
    templated: false,
    logSeqs,
    exists: sql`(select count(*) from ${logs} where ${chosen}) = ${logSeqs.length}`,
    async *read(isWanted = () => true) {
      const seqs = logSeqs.filter((_, position) => isWanted(position));
      for (let start = 0; start < seqs.length; start += LOGS_PER_QUERY) {
        const wanted = seqs.slice(start, start + LOGS_PER_QUERY);
        const knownRows = wanted.flatMap((seq) => known.get(seq) ?? []);
        const rows = knownRows.length === wanted.length ? knownRows : await rowsOf(wanted);
        if (rows.length < wanted.length) throw erased();
        for await (const { row, content } of readLogs(tenant, project.region, rows)) {
          if (!content) throw erased();
          const { messages: input, response: output, ...rest } = content;
          yield [{ ...rest, id: row.id, input, output, label: labelOf?.(row.seq) }];
        }
      }
    },
  };
}
