import { app } from "./api/app.ts";
import { AuditLog, drainAllOutboxes } from "./audit/audit-log.ts";
import { sweepDatasets } from "./content/datasets.ts";
import { sweepErasedLogs } from "./content/logs.ts";
import { ModelRelay } from "./engine/consumer/connections.ts";
import { consume } from "./engine/consumer/consume.ts";
import { RunCoordinator } from "./engine/coordinator/coordinator.ts";
import type { TaskMessage } from "./engine/protocol.ts";
import { recoverRuns } from "./engine/recovery.ts";
import { saveUnsavedUsage } from "./gateway/call-records.ts";
import { checkDueMonitors } from "./monitors/periods.ts";
import { deliverDueAlerts } from "./monitors/webhooks.ts";
import type { Env } from "./platform/env.ts";
import { logFault, withholdErrorMessages } from "./platform/errors.ts";
import { QueryBudget } from "./platform/query-budget.ts";
import { sweepPendingRecords } from "./platform/record-files.ts";
import { sweepOverrides } from "./publishing/overrides.ts";
import { sweepDeletedRuns } from "./retention/deleted-runs.ts";
import { applyRetention } from "./retention/expire.ts";

export { AuditLog, ModelRelay, RunCoordinator };

// A relay reports its own failures as replies.
withholdErrorMessages(AuditLog);
withholdErrorMessages(RunCoordinator);

/** The cron's work, in order. A backlog of an earlier job slows the later ones. */
const CHORES = [
  // These finish what a crash may have cut short.
  drainAllOutboxes,
  recoverRuns,
  sweepErasedLogs,
  sweepDatasets,
  sweepPendingRecords,
  saveUnsavedUsage,
  // A slow webhook holds up what follows it, which can all wait.
  checkDueMonitors,
  deliverDueAlerts,
  applyRetention,
  sweepDeletedRuns,
  // Last, because a template with many suites may need more queries than are left.
  sweepOverrides,
];

export default {
  fetch: app.fetch,
  queue: consume,
  async scheduled(_, env) {
    const budget = new QueryBudget(env);
    for (const chore of CHORES)
      await chore(budget.nextShare()).catch((error: unknown) => logFault("chore_failed", error));
  },
} satisfies ExportedHandler<Env, TaskMessage>;
