import { app } from "./api/app.ts";
import type { Env } from "./platform/env.ts";

export { AuditLog } from "./audit/audit-log.ts";
export { RunCoordinator } from "./engine/coordinator.ts";

export default { fetch: app.fetch } satisfies ExportedHandler<Env>;
