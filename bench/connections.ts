// Runs under Cloudflare's limit on connections, with one consumer on each queue and a model that is slow to begin.

import { runInWorker } from "./support/in-worker.ts";

await runInWorker("connections.ts");
