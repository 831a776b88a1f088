import { join } from "node:path";
import { PACKAGE_ROOT } from "../src/cli/package.ts";

export const WRANGLER_TOML = join(PACKAGE_ROOT, "wrangler.toml");

/** Stops wrangler from calling home. Its banner is what checks for updates. */
export const QUIET_WRANGLER = {
  WRANGLER_HIDE_BANNER: "true",
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_WRITE_LOGS: "false",
};
