import { approvalRoutes } from "./approvals/routes.ts";
import { auditRoutes } from "./audit/routes.ts";
import { chatRoutes } from "./chat/routes.ts";
import { labelRoutes } from "./criteria/label-routes.ts";
import { criterionRoutes } from "./criteria/routes.ts";
import { datasetRoutes } from "./datasets/routes.ts";
import { evalRoutes } from "./evals/routes.ts";
import { evidenceRoutes } from "./evidence/routes.ts";
import type { Route } from "./http/route.ts";
import { keyRoutes } from "./keys/routes.ts";
import { logRoutes } from "./logs/routes.ts";
import { modelRoutes } from "./models/routes.ts";
import { projectRoutes } from "./projects/routes.ts";
import { reportRoutes } from "./reports/routes.ts";
import { routingPolicyRoutes } from "./routing-policies/routes.ts";
import { suiteRoutes } from "./suites/routes.ts";
import { templateRoutes } from "./templates/routes.ts";
import { usageRoutes } from "./usage/routes.ts";
import { workspaceRoutes } from "./workspaces/routes.ts";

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
  Suites: suiteRoutes,
  Reports: reportRoutes,
  Publishing: approvalRoutes,
  Gateway: [...chatRoutes, ...usageRoutes],
  Evidence: evidenceRoutes,
  Audit: auditRoutes,
};
