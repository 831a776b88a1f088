// Whether a monitor's period costs what its sample does, whatever the traffic: 10,000 logs against 1,000,000.
// The logs are really imported, so that a sample is spread over as many objects as it would be. That takes the time.

import { medianMs, printTable } from "./support/measure.ts";
import { type Rig, startRig } from "./support/rig.ts";

const ROUNDS = 15;

/** Imports the logs. For each way of scoring, gives the function that runs one period over all of them. */
async function periodsOver({ api, pin }: Rig, imports: number, rowsEach: number) {
  await api.patch("/v1/workspace", { body: { request_logging: true } });
  const criterion = await api.criteria.create({
    name: "right",
    judge_prompt: "Right?",
    judge_model: await pin("judge"),
  });
  const scorings = {
    "a judge that answers at once": { criterion_id: criterion.id, gate: { min_observed_pass_rate: 0.9 } },
    "assertions alone": { assertions: [{ type: "completed" as const }], gate: { min_assertion_pass_rate: 0.9 } },
  };
  const periods = new Map<string, () => Promise<void>>();
  for (const [name, scoring] of Object.entries(scorings)) {
    const body = { name, every: "1w", run: { baseline_model: "__stored__", sample_count: 500, ...scoring } };
    // A monitor reads each log once, so every round has its own.
    const monitors = await Promise.all(Array.from({ length: ROUNDS }, () => api.monitors.create(body)));
    periods.set(name, async () => {
      const { state, reason } = await api.monitors.check(monitors.pop()?.id ?? "");
      if (state !== "ok") throw new Error(reason);
    });
  }
  for (let first = 0; first < imports * rowsEach; first += rowsEach) {
    const rows = Array.from({ length: rowsEach }, (_, n) => ({
      messages: [{ role: "user" as const, content: `Where is parcel ${first + n}?` }],
      response: "[[say:pass]]",
    }));
    await api.post("/v1/logs/import", { body: { rows } });
  }
  return periods;
}

await using largeRig = await startRig();
await using spreadRig = await startRig();
await using packedRig = await startRig();
// A sample takes one read for each object that it touches, and each import is an object. An exporter sends on a timer,
// so light traffic comes in small batches. Ten full imports are the cheapest that 10,000 logs can be.
const [large, spread, packed] = await Promise.all([
  periodsOver(largeRig, 1000, 1000),
  periodsOver(spreadRig, 1000, 10),
  periodsOver(packedRig, 10, 1000),
]);
const rows = [];
for (const [scoring, inLarge] of large) {
  const works = [inLarge, spread.get(scoring) ?? inLarge, packed.get(scoring) ?? inLarge];
  const [largeMs = 0, spreadMs = 0, packedMs = 0] = await medianMs(works, ROUNDS);
  for (const [batches, ms] of Object.entries({ "1,000 batches": spreadMs, "10 batches": packedMs }))
    rows.push({ scoring, "10,000 logs in": batches, ms, "1,000,000 logs, ms": largeMs, ratio: largeMs / ms });
}
printTable("The median period of 500 samples, from its end to its decision", rows);
