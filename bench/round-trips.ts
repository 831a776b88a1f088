// The round trips to D1 that a request waits for. D1 is in one place, and from another continent each takes about 200 ms.

import { runInWorker } from "./support/in-worker.ts";

await runInWorker("round-trips.ts");
