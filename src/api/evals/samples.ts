import { withText } from "../../core/proof/sample-text.ts";
import type { ArmLineage, SampleLineage } from "../../core/run/lineage.ts";
import { readBlock } from "../../engine/frozen.ts";
import { Plan } from "../../engine/plan.ts";
import { MAX_SAMPLE_PAGE_BYTES } from "../../platform/limits.ts";
import { type Page, page } from "../../platform/rows.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { RunSample, SampleQuery } from "./schema.ts";

/** A filter that few samples meet ends its page early instead of reading the whole run. */
const MAX_BLOCKS_PER_PAGE = 40;

const passesAssertions = (arm: ArmLineage) => arm.assertions.every(Boolean);
const failedMetrics = ({ metrics }: ArmLineage) =>
  Object.keys(metrics).filter((name) => metrics[name] === (name === "pii_leak"));

function hasFailed(arm: ArmLineage): boolean {
  return (
    arm.verdict === "fail" ||
    arm.error !== null ||
    arm.truncated ||
    !passesAssertions(arm) ||
    failedMetrics(arm).length > 0
  );
}

export const SAMPLE_FILTERS: Record<NonNullable<SampleQuery["filter"]>, (sample: SampleLineage) => boolean> = {
  failures: (sample) => sample.arms.some(hasFailed) || SAMPLE_FILTERS.regressions(sample),
  regressions: ({ arms: [baseline, ...candidates], comparisons }) =>
    comparisons.some(({ outcome }) => outcome === "loss") ||
    (baseline !== undefined && !hasFailed(baseline) && candidates.some(hasFailed)),
  unscored: ({ arms, comparisons }) =>
    arms.some(({ error, metrics }) => error !== null || Object.values(metrics).includes(null)) ||
    comparisons.some(({ outcome }) => outcome === "unscored"),
};

interface Selection {
  limit: number;
  cursor?: number | undefined;
  withContent: boolean;
  keep?: ((sample: SampleLineage) => boolean) | undefined;
}

/** One page of a run's samples. The cursor is the index at which to go on. */
export async function listSamples(
  tenant: Tenant,
  row: RunRow,
  { limit, cursor = 0, withContent, keep }: Selection,
): Promise<Page<RunSample>> {
  const data: RunSample[] = [];
  let bytes = 0;
  const firstBlock = new Plan(row).blockOf(cursor);
  for (const [offset, { first }] of row.blocks.slice(firstBlock).entries()) {
    if (offset === MAX_BLOCKS_PER_PAGE || (!keep && data.length === limit)) return page(data, first);
    const block = await readBlock(tenant, row, firstBlock + offset);
    const wanted = block.lineage.filter((entry) => entry.index >= cursor && (keep?.(entry) ?? true));
    const content = withContent && wanted.length > 0 && data.length < limit ? await block.content() : [];
    for (const entry of wanted) {
      if (data.length === limit || bytes > MAX_SAMPLE_PAGE_BYTES) return page(data, entry.index);
      const line = content[entry.index - first] ?? "null";
      bytes += line.length;
      data.push(line === "null" ? entry : withText(entry, JSON.parse(line)));
    }
  }
  return page(data);
}
