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
import { sweepPendingRecords } from "./platform/record-files.ts";
import { sweepOverrides } from "./publishing/overrides.ts";
import { sweepDeletedRuns } from "./retention/deleted-runs.ts";
import { applyRetention } from "./retention/expire.ts";

export { AuditLog, ModelRelay, RunCoordinator };

// A relay reports its own failures as replies.
withholdErrorMessages(AuditLog);
withholdErrorMessages(RunCoordinator);

/** Each finishes what a crash may have cut short. */
const CHORES = [
  drainAllOutboxes,
  recoverRuns,
  sweepErasedLogs,
  sweepDatasets,
  sweepPendingRecords,
  saveUnsavedUsage,
  sweepOverrides,
];

export default {
  fetch: app.fetch,
  queue: consume,
  async scheduled(_, env) {
    // A slow webhook would hold up the rest, and only retention can wait.
    for (const chore of [...CHORES, checkDueMonitors, deliverDueAlerts, applyRetention, sweepDeletedRuns])
      await chore(env).catch((error: unknown) => logFault("chore_failed", error));
  },
} satisfies ExportedHandler<Env, TaskMessage>;
