import { approvalRoutes } from "./approvals.ts";
import { chatRoutes } from "./chat/routes.ts";
import { criterionRoutes, labelRoutes } from "./criteria.ts";
import { datasetRoutes } from "./datasets.ts";
import { evalRoutes } from "./evals.ts";
import { auditRoutes, evidenceRoutes } from "./evidence.ts";
import type { Route } from "./http/route.ts";
import { logRoutes } from "./logs.ts";
import { modelRoutes } from "./models.ts";
import { monitorRoutes } from "./monitors.ts";
import { projectRoutes } from "./projects.ts";
import { reportRoutes } from "./reports.ts";
import { routingPolicyRoutes } from "./routing-policies.ts";
import { spotCheckRoutes } from "./spot-checks.ts";
import { suiteRoutes } from "./suites.ts";
import { templateRoutes } from "./templates.ts";
import { usageRoutes } from "./usage.ts";
import { keyRoutes, workspaceRoutes } from "./workspaces.ts";

/** Every route that needs a key, under its heading in the reference. */
export const routes: Record<string, Route[]> = {
  Workspaces: workspaceRoutes,
  Keys: keyRoutes,
  Projects: projectRoutes,
  Logs: logRoutes,
  Datasets: datasetRoutes,
  Templates: templateRoutes,
  Models: modelRoutes,
  "Routing policies": routingPolicyRoutes,
  Criteria: criterionRoutes,
  Labels: labelRoutes,
  Runs: evalRoutes,
  "Spot checks": spotCheckRoutes,
  Suites: suiteRoutes,
  Reports: reportRoutes,
  Publishing: approvalRoutes,
  Monitors: monitorRoutes,
  Gateway: [...chatRoutes, ...usageRoutes],
  Evidence: evidenceRoutes,
  Audit: auditRoutes,
};
