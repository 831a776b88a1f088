// What labellers see of a spot check, and what they send back.

import { and, eq, gt, inArray, isNotNull, isNull, lte, not, or, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { quoted } from "../core/input.ts";
import { DEAL_MS, MAX_PAGE_SIZE, MAX_SAMPLE_PAGE_BYTES } from "../core/limits.ts";
import type { NewSpotLabel, SpotItem } from "../core/schemas/spot-checks.ts";
import { sheetHeader, sheetRows } from "../core/spot/sheet.ts";
import { erasedSamples } from "../engine/erasure.ts";
import { RunFiles } from "../engine/run-files.ts";
import { specOf } from "../engine/run-row.ts";
import { ItemMaker, readContents } from "../engine/spot-draw.ts";
import { ApiError, type ErrorCode } from "../platform/errors.ts";
import { fromNow, now } from "../platform/ids.ts";
import { type RecordRef, readRecords, storeRecords } from "../platform/record-files.ts";
import { firstPage, inList, type Page, type PageQuery, page, rowExists } from "../platform/rows.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { type SpotCheckRow, type SpotItemRow, spotChecks, spotItems } from "../platform/schema/spot-checks.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import {
  contentGuard,
  itemsOf,
  judgedScorer,
  loadSpotCheck,
  requireLogging,
  untilCommitted,
  waitingItemsOf,
} from "./spot-checks.ts";

export interface Checked {
  check: SpotCheckRow;
  run: RunRow;
}

export async function loadForLabelling(tenant: Tenant, id: string): Promise<Checked> {
  const checked = await loadSpotCheck(tenant, id);
  await requireLogging(tenant, checked.run);
  return checked;
}

const scorerOf = ({ check, run }: Checked) => judgedScorer(specOf(run), check.draw.score);

/** The text of the first of the rows: as many as fit in one reply. An erased item is left out. */
async function withText(tenant: Tenant, checked: Checked, rows: SpotItemRow[]) {
  const shown = rows.slice(0, firstPage(rows, MAX_SAMPLE_PAGE_BYTES).length);
  const maker = new ItemMaker(tenant, specOf(checked.run), scorerOf(checked));
  const isErased = await erasedSamples(tenant, checked.run);
  const wanted = shown.flatMap((row) => {
    const place = row.places.find(([index]) => !isErased(index));
    return place ? { row, index: place[0], arm: place[1] } : [];
  });
  const bySample = Map.groupBy(wanted, ({ index }) => index);
  const texts = new Map<SpotItemRow, SpotItem | undefined>();
  for await (const [index, content] of readContents(tenant, checked.run, [...bySample.keys()])) {
    for (const { row, arm } of bySample.get(index) ?? []) texts.set(row, maker.itemOf(content, arm)?.item);
  }
  return { items: shown.flatMap((row) => texts.get(row) ?? []), last: shown.at(-1) };
}

/** The items that await a label. They were stored in random order. */
export async function listItems(
  tenant: Tenant,
  checked: Checked,
  { limit, cursor = 0 }: PageQuery,
): Promise<Page<SpotItem>> {
  const rows = await tenant.db
    .select()
    .from(spotItems)
    .where(and(waitingItemsOf(checked.check.id), gt(spotItems.seq, cursor)))
    .orderBy(spotItems.seq)
    .limit(limit + 1);
  const { items, last } = await withText(tenant, checked, rows.slice(0, limit));
  return page(items, last === rows.at(-1) ? null : last?.seq);
}

/** Items that await a label, which nobody else is then dealt for a while. */
export async function dealItems(context: ActorContext, checked: Checked, limit: number): Promise<SpotItem[]> {
  const { db, actor } = context;
  const isFree = or(isNull(spotItems.dealt_to), eq(spotItems.dealt_to, actor), lte(spotItems.dealt_until, now()));
  const isErased = await erasedSamples(context, checked.run);
  const waiting = waitingItemsOf(checked.check.id);
  const all = checked.run.content === "held" ? [] : await db.select().from(spotItems).where(waiting);
  const erased = all.flatMap(({ seq, places }) => (places.every(([index]) => isErased(index)) ? seq : []));
  const chosen = db
    .select({ seq: spotItems.seq })
    .from(spotItems)
    .where(and(waiting, isFree, not(inList(spotItems.seq, erased))))
    .orderBy(spotItems.seq)
    .limit(limit);
  const deal = { dealt_to: actor, dealt_until: fromNow(DEAL_MS) };
  const rows = await db.update(spotItems).set(deal).where(inArray(spotItems.seq, chosen)).returning();
  rows.sort((a, b) => a.seq - b.seq);
  return (await withText(context, checked, rows)).items;
}

/** Every item that awaits a label, as CSV, a page at a time. */
export async function* sheetOf(tenant: Tenant, checked: Checked): AsyncGenerator<string> {
  yield sheetHeader(scorerOf(checked).kind === "pairwise");
  for (let cursor: string | null = "0"; cursor !== null; ) {
    const found: Page<SpotItem> = await listItems(tenant, checked, { limit: MAX_PAGE_SIZE, cursor: Number(cursor) });
    if (found.data.length > 0) yield sheetRows(found.data);
    cursor = found.next_cursor;
  }
}

/** Refuses the labels if `faultOf` finds fault with any. `details` has them all, with their positions from 1 as lines. */
function refuseAny(
  given: NewSpotLabel[],
  [code, field]: [ErrorCode, keyof NewSpotLabel],
  faultOf: (label: NewSpotLabel) => string | false,
): void {
  const details = given.flatMap((label, position) => {
    const message = faultOf(label);
    return message ? { line: position + 1, message } : [];
  });
  const [first] = details;
  if (!first) return;
  const message = `${first.message} None of this request's labels was stored, and all earlier ones are kept.`;
  throw new ApiError(code, message, `labels[${first.line - 1}].${field}`, details);
}

/** By item id. Null for an item that has none. */
async function critiquesOf(tenant: Tenant, run: RunRow, items: SpotItemRow[]): Promise<Map<string, string | null>> {
  const refs = items.flatMap(({ critique_ref }) => critique_ref ?? []);
  const texts = await readRecords<string>(new RunFiles(tenant, run.frozen).store, refs);
  const byRef = new Map(refs.map((ref, position) => [ref, texts[position]]));
  return new Map(items.map(({ id, critique_ref }) => [id, (critique_ref && byRef.get(critique_ref)) ?? null]));
}

/** The labels that are new. Sending one again changes nothing, and one for an erased item is dropped. */
async function newLabels(tenant: Tenant, checked: Checked, given: NewSpotLabel[]) {
  const { check, run } = checked;
  // Of an item's repeated labels, one with a critique is kept.
  const labels = new Map(
    [...given, ...given.filter(({ critique }) => critique)].map((label) => [label.item_id, label]),
  );
  const found = await tenant.db
    .select()
    .from(spotItems)
    .where(and(itemsOf(check.id), inList(spotItems.id, [...labels.keys()])));
  const items = new Map(found.map((item) => [item.id, item]));
  const allowed = scorerOf(checked).kind === "pairwise" ? ["A", "B", "tie"] : ["pass", "fail"];

  refuseAny(given, ["not_found", "item_id"], ({ item_id }) => {
    return !items.has(item_id) && `Spot check ${check.id} has no item ${quoted(item_id)}. Check the id.`;
  });
  refuseAny(given, ["invalid_request", "verdict"], ({ item_id, verdict }) => {
    if (!allowed.includes(verdict)) return `The label of ${item_id} is ${verdict}. Give one of ${allowed.join(", ")}.`;
    return labels.get(item_id)?.verdict !== verdict && `${item_id} is given two different labels. Keep one.`;
  });
  refuseAny(given, ["conflict", "verdict"], ({ item_id, verdict }) => {
    const isChanged = (items.get(item_id)?.verdict ?? verdict) !== verdict;
    return isChanged && `${item_id} has another label already, and a label is final. Leave it out.`;
  });
  const isErased = await erasedSamples(tenant, run);
  refuseAny(given, ["invalid_request", "critique"], ({ item_id, critique }) => {
    const isSecond = Boolean(critique) && labels.get(item_id)?.critique !== critique;
    return isSecond && `${item_id} is given two different critiques. Join them.`;
  });
  const resent = found.filter(
    ({ id, verdict, places }) => verdict && labels.get(id)?.critique && !places.some(([index]) => isErased(index)),
  );
  const stored = await critiquesOf(tenant, run, resent);
  refuseAny(given, ["conflict", "critique"], ({ item_id, critique }) => {
    const isLate = Boolean(critique) && stored.has(item_id) && stored.get(item_id) !== critique;
    return isLate && `${item_id} has its label already, and a critique is stored only with it. Leave this one out.`;
  });
  const waiting = found.filter(({ verdict, places }) => !verdict && places.some(([index]) => !isErased(index)));
  // A critique may quote any of its item's samples, so it is not kept if one of them has been erased.
  return waiting.map(({ seq, id, places }) => {
    const label = { ...(labels.get(id) as NewSpotLabel), seq };
    return places.some(([index]) => isErased(index)) ? { ...label, critique: null } : label;
  });
}

/** All or nothing. Read the spot check afterwards, which finishes it if these were its last labels. */
export function labelItems(context: ActorContext, id: string, given: NewSpotLabel[]): Promise<void> {
  const { db, actor } = context;
  return untilCommitted(async (conflict) => {
    const checked = await loadSpotCheck(context, id);
    const { check, run } = checked;
    const unerased = await contentGuard(context, run);
    const labels = await newLabels(context, checked, given);
    if (labels.length === 0) return;

    const seqs = labels.map(({ seq }) => seq);
    const critiqued = labels.filter(({ critique }) => critique);
    const save = (refs: RecordRef[], ...alsoWrites: BatchItem<"sqlite">[]) => {
      const refOf = new Map(critiqued.map((label, position) => [label, refs[position]]));
      const tuples = labels.map((label) => [label.seq, label.verdict, refOf.get(label)]);
      const digest = digestOf(labels.map(({ item_id, verdict }) => [item_id, verdict]));
      const isOpen = rowExists(spotChecks, eq(spotChecks.seq, check.seq), isNull(spotChecks.outcome));
      return commit(context, {
        event: { type: "spot_check.labelled", subject: id, data: { count: labels.length, digest } },
        guard: and(
          isOpen,
          unerased,
          not(rowExists(spotItems, inList(spotItems.seq, seqs), isNotNull(spotItems.verdict))),
        ),
        writes: [
          db
            .update(spotItems)
            .set({ verdict: sql`given.value ->> 1`, critique_ref: sql`given.value ->> 2`, actor })
            .from(sql`json_each(${JSON.stringify(tuples)}) given`)
            .where(eq(spotItems.seq, sql`given.value ->> 0`)),
          ...alsoWrites,
        ],
        conflict,
      });
    };
    if (critiqued.length === 0) return save([]);
    // Among the run's content, so that erasing that erases them.
    const folder = `${new RunFiles(context, run.frozen).kept}critiques`;
    await storeRecords(
      context,
      { region: run.frozen.region, folder, records: critiqued.map(({ critique }) => critique) },
      save,
    );
  });
}

/** The labels of a spot check that is done, with the answers that they are of. */
export async function listSpotLabels(tenant: Tenant, id: string, { limit, cursor = 0 }: PageQuery) {
  const [{ check, run }, { request_logging }] = await Promise.all([loadSpotCheck(tenant, id), loadWorkspace(tenant)]);
  if (!check.outcome) {
    throw new ApiError(
      "conflict",
      `Spot check ${id} is open, and its labels are shown only once it is done. Label its items.`,
    );
  }
  const found = await tenant.db
    .select()
    .from(spotItems)
    .where(and(itemsOf(id), isNotNull(spotItems.verdict), gt(spotItems.seq, cursor)))
    .orderBy(spotItems.seq)
    .limit(limit + 1);
  const shown = found.slice(0, limit);
  const critiques = await critiquesOf(tenant, run, request_logging && run.content !== "erased" ? shown : []);
  const data = shown.flatMap(({ id: item_id, verdict, actor, places }) => {
    const answers = places.map(([index, arm]) => ({ index, model: run.frozen.arms[arm]?.label ?? "" }));
    return verdict && actor ? { item_id, verdict, actor, critique: critiques.get(item_id) ?? null, answers } : [];
  });
  return page(data, found.length > limit ? shown.at(-1)?.seq : null);
}
