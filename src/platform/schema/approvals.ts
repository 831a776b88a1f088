import { index, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { ApprovalDecision, ApprovalRequest, ApprovalStatus } from "../../core/report/approval.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

export const approvals = sqliteTable(
  "approvals",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    template_id: text().notNull(),
    status: text().$type<ApprovalStatus>().notNull(),
    request: json<ApprovalRequest>().notNull(),
    decision: json<ApprovalDecision>(),
  },
  (table) => [
    ...ownedIndexes("approvals", table),
    index("approvals_status").on(table.workspace_id, table.status),
    index("approvals_project").on(table.workspace_id, table.project_id),
    index("approvals_template").on(table.workspace_id, table.template_id),
  ],
);
export type ApprovalRow = typeof approvals.$inferSelect;
