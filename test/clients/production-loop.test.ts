import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { blocks, follow, read } from "../node/docs-support.ts";
import { scratchFolder } from "../node/support.ts";

const EXAMPLE = "examples/production-loop";

test("the production loop prints what its README says, with OpenTelemetry's own SDK", async () => {
  const cwd = scratchFolder();
  cpSync(join(PACKAGE_ROOT, EXAMPLE), cwd, { recursive: true });
  await follow(`../${EXAMPLE}/README.md`, { cwd });
  expect(read(`${EXAMPLE}/loop.mjs`)).toContain(blocks("guides/monitor-production.md", "js")[0]);
});
