import { index, integer, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { DrawnSample, SpotDraw, SpotOutcome, SpotVerdict } from "../../core/spot/schema.ts";
import type { RecordRef } from "../record-files.ts";
import { json, ownedColumns, ownedIndexes } from "./columns.ts";

export const spotChecks = sqliteTable(
  "spot_checks",
  {
    ...ownedColumns(),
    run_id: text().notNull(),
    suite_id: text(),
    /** Covers `draw` and `outcome`, which hold the digests of the samples and the labels. */
    seal: text().notNull(),
    draw: json<SpotDraw>().notNull(),
    /** Null while it is open. */
    outcome: json<SpotOutcome>(),
    samples: json<DrawnSample[]>().notNull(),
  },
  (table) => [
    ...ownedIndexes("spot_checks", table),
    index("spot_checks_run").on(table.workspace_id, table.run_id),
    index("spot_checks_suite").on(table.workspace_id, table.suite_id),
  ],
);
export type SpotCheckRow = typeof spotChecks.$inferSelect;

export type AnswerPlace = [index: number, arm: number];

/** What a labeller is asked, with its one label. Its text stays in the run's content. */
export const spotItems = sqliteTable(
  "spot_items",
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    spot_check_id: text().notNull(),
    id: text().notNull(),
    /** The drawn answers that are this item. */
    places: json<AnswerPlace[]>().notNull(),
    bytes: integer().notNull(),
    verdict: text().$type<SpotVerdict>(),
    actor: text(),
    critique_ref: json<RecordRef>(),
    dealt_to: text(),
    dealt_until: text(),
  },
  (table) => [
    uniqueIndex("spot_items_id").on(table.spot_check_id, table.id),
    index("spot_items_verdict").on(table.spot_check_id, table.verdict),
  ],
);
export type SpotItemRow = typeof spotItems.$inferSelect;
