// What a user waits for beside other work: a warm gate, and a small run behind a large one.

import { setTimeout } from "node:timers/promises";
import { medianMs, printTable, send, timed } from "./support/measure.ts";
import { startRig } from "./support/rig.ts";
import { prepare, workload } from "./support/workload.ts";

await using rig = await startRig();
const { url, adminKey } = rig.server;

const gates = [];
for (const cases of [20, 20_000]) {
  const { id } = await (await prepare(rig, workload(cases))).all();
  const paths = ["/health", `/v1/evals/${id}/gate?min_observed_pass_rate=0.1&min_assertion_pass_rate=1`];
  const requests = paths.map((path) => () => send("GET", url + path, adminKey));
  await medianMs(requests, 5000);
  const [health = 0, gate = 0] = await medianMs(requests, 5000);
  gates.push({ cases, "/health": health, gate, ratio: gate / health });
}
printTable("A warm gate, median milliseconds", gates);

const queued = [];
for (const behaviour of ["", "-ms200-skew"]) {
  const small = await prepare(rig, workload(20, behaviour));
  const large = await prepare(rig, workload(20_000, behaviour));
  const alone = (await timed(small.all)).seconds;
  const { id } = await large.start(await large.upload());
  while ((await rig.api.evals.get(id)).progress.done === 0) await setTimeout(50);
  const behind = (await timed(small.all)).seconds;
  // This throws if the large run has already ended, which would have made the figure meaningless.
  await rig.api.evals.cancel(id);
  queued.push({ model: behaviour ? "200 ms" : "instant", alone, behind, ratio: behind / alone });
}
printTable("A 20-case run alone, and started behind a 20,000-case run, in seconds", queued);
