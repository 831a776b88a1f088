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
import { datasets, type LogRow, logs } from "../platform/schema/content.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";

const LOGS_PER_QUERY = 1000;
const MIN_PROBES = 2000;
const PROBES_PER_QUERY = 20_000;
/** d3's generator gives multiples of one over this. */
const PROBE_RANGE = 2 ** 32;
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

  // The first draw is repeated in a query for its rows, which reads twice as much but spares a round trip.
  let rows: LogRow[] | undefined = limit > LOGS_PER_QUERY ? [] : undefined;

  for (let effort = Math.max(MIN_PROBES, 2 * limit); drawn.size < limit; effort *= 4) {
    const isSmall = sql`(select count(*) from (select 1 from ${logs} where ${eligible} limit ${effort})) < ${effort}`;
    for (let probed = 0; probed < effort && drawn.size < limit; probed += PROBES_PER_QUERY) {
      const probes = Array.from({ length: Math.min(effort, PROBES_PER_QUERY) }, () => random() * PROBE_RANGE);
      const draw = sql`
        with size as materialized (select ${probed === 0 ? isSmall : sql`0`} as small)
        select small, case when small then (${shuffledLogs(eligible, limit, seed)})
          else (${probedLogs(population, eligible, limit, probes)}) end as hits from size`;
      const ofDraw = sql`${logs.seq} in (select value ->> 0 from (${draw}), json_each(hits))`;
      const [found, firstRows] = await Promise.all([
        db.get<{ small: number; hits: string }>(draw),
        rows ?? db.select().from(logs).where(ofDraw),
      ]);
      rows = firstRows;
      const hits: [seq: number, conversation: number][] = JSON.parse(found.hits);
      if (found.small)
        return logSource(
          tenant,
          project,
          filters,
          hits.map(([seq]) => seq),
          { rows },
        );
      for (const [seq, conversation] of hits)
        if (drawn.size < limit && !drawn.has(conversation)) drawn.set(conversation, seq);
    }
  }
  return logSource(tenant, project, filters, [...drawn.values()], { rows });
}

/** Each of these selects a JSON array of `[seq, conversation_key]`, in the order in which they are drawn. */
const HITS = sql`json_group_array(json_array(seq, conversation_key))`;

function shuffledLogs(eligible: SQL | undefined, limit: number, seed: number): SQL {
  // The keys are pseudo-random already, and the seed reorders them. The factors are inlined because D1 binds floats.
  const [factor, offset] = [1 + (seeded(seed, "factor") % (MODULUS - 1)), seeded(seed, "offset") % MODULUS];
  const rank = sql.raw(`((conversation_key + prompt_key + seq) % ${MODULUS} * ${factor} + ${offset}) % ${MODULUS}`);
  // Beside min(), SQLite takes the other columns from the row that has the minimum.
  return sql`select ${HITS} from (
    select seq, conversation_key, min(${rank}) as rank from ${logs} where ${eligible}
    group by conversation_key order by rank, seq limit ${limit})`;
}

/** A probe is a place between the population's first and last `seq`, out of `PROBE_RANGE`. */
function probedLogs(population: SQL | undefined, eligible: SQL | undefined, limit: number, probes: number[]): SQL {
  const [first, last] = ["min", "max"].map(
    (end) => sql`(select ${sql.raw(end)}(seq) from ${logs} where ${population})`,
  );
  return sql`
    with span as materialized (select ${first} as first, ${last} as last)
    select ${HITS} from (
      select seq, conversation_key, min(probe.key) as turn
      from span cross join json_each(${JSON.stringify(probes)}) probe cross join ${logs} not indexed
      where ${logs.seq} = first + probe.value * (last - first + 1) / ${sql.raw(`${PROBE_RANGE}`)} and ${eligible}
      group by conversation_key order by turn limit ${limit})`;
}

interface LogOptions {
  /** Gives a person's verdict on each, for a calibration. */
  labelOf?: (seq: number) => Case["label"];
  /** Any that were read just now. */
  rows?: LogRow[] | undefined;
}

/** These logs, oldest first. */
export async function logSource(
  tenant: Tenant,
  project: ProjectRow,
  filters: SampleFilters,
  seqs: number[],
  { labelOf, rows: given = [] }: LogOptions = {},
): Promise<Source> {
  const logSeqs = seqs.toSorted((a, b) => a - b);
  const chosen = inList(logs.seq, logSeqs);
  const rowsOf = (wanted: number[]) =>
    tenant.db.select().from(logs).where(inList(logs.seq, wanted)).orderBy(asc(logs.seq));
  // `exists` finds out if a log is erased after its row was read.
  const known = new Map(given.map((row) => [row.seq, row]));
  const isAllKnown = logSeqs.every((seq) => known.has(seq));
  const [tagged, firstRows] = isAllKnown
    ? [logSeqs.flatMap((seq) => known.get(seq) ?? []), []]
    : await Promise.all([
        tenant.db.selectDistinct({ tag: logs.tag }).from(logs).where(chosen),
        rowsOf(logSeqs.slice(0, LOGS_PER_QUERY)),
      ]);
  for (const row of firstRows) known.set(row.seq, row);
  const tags = [...new Set(tagged.map(({ tag }) => tag))];
  const erased = () => new ApiError("conflict", "A sampled log is being erased. Start the run again.");
  return {
    filters,
    count: logSeqs.length,
    tags: tags.sort((a, b) => ((a ?? "") < (b ?? "") ? -1 : 1)),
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
