// Cloudflare's list price for a million cases. The work is in price/count.ts, which runs inside the Workers runtime.

import { join } from "node:path";
import { startVitest } from "vitest/node";

await startVitest("test", [], { config: join(import.meta.dirname, "price", "vitest.config.ts"), watch: false });
