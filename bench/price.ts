// Cloudflare's list price for a million cases.

import { runInWorker } from "./support/in-worker.ts";

await runInWorker("price.ts");
