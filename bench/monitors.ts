// Whether a monitor's period costs what its sample does, whatever the traffic: 10,000 logs against 1,000,000.
// The logs are really imported, so that a sample is spread over as many objects as it would be. That takes the time.

import { MAX_IMPORT_ROWS } from "../src/core/limits.ts";
import { medianMs, printTable } from "./support/measure.ts";
import { type Rig, startRig } from "./support/rig.ts";

const ROUNDS = 15;

/** Imports the logs. For each way of scoring, gives the function that runs one period over all of them. */
async function periodsOver({ api, pin }: Rig, logs: number) {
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
  for (let first = 0; first < logs; first += MAX_IMPORT_ROWS) {
    const rows = Array.from({ length: MAX_IMPORT_ROWS }, (_, n) => ({
      messages: [{ role: "user" as const, content: `Where is parcel ${first + n}?` }],
      response: "[[say:pass]]",
    }));
    await api.post("/v1/logs/import", { body: { rows } });
  }
  return periods;
}

await using smallRig = await startRig();
await using largeRig = await startRig();
const [large, small] = [await periodsOver(largeRig, 1_000_000), await periodsOver(smallRig, 10_000)];
const rows = [];
for (const [scoring, inSmall] of small) {
  const [smallMs = 0, largeMs = 0] = await medianMs([inSmall, large.get(scoring) ?? inSmall], ROUNDS);
  rows.push({ scoring, "10,000 logs": smallMs, "1,000,000 logs": largeMs, ratio: largeMs / smallMs });
}
printTable("Median milliseconds for a period of 500 samples, from its end to its decision", rows);
