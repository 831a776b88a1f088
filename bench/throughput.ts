// Assay against promptfoo, on the same cases and the same simulated model server.

import { median, printTable, timed } from "./support/measure.ts";
import { installPromptfoo, PROMPTFOO_VERSION, timePromptfoo } from "./support/promptfoo.ts";
import { type Rig, startRig } from "./support/rig.ts";
import { CALLS_IN_FLIGHT, prepare, type Workload, workload } from "./support/workload.ts";

/** Checks that each case was paid for once within the cap, and gives the seconds that it takes if no slot ever idles. */
function audit({ provider }: Rig, work: Workload, cap: number): number {
  let busyMs = 0;
  for (const model of [work.writer, work.judge]) {
    const { calls = 0, peak = 0, busy_ms = 0 } = provider.stats[model] ?? {};
    if (calls !== work.cases || peak > cap) throw new Error(`${model} had ${calls} calls, ${peak} of them at once.`);
    busyMs += busy_ms;
    delete provider.stats[model];
  }
  return busyMs / 1000 / CALLS_IN_FLIGHT;
}

/** The server is fresh each time, so Assay's time includes its warm-up, as promptfoo's does. */
async function timeAssay(work: Workload): Promise<number> {
  await using rig = await startRig();
  const { seconds } = await timed((await prepare(rig, work)).all);
  audit(rig, work, CALLS_IN_FLIGHT / 2);
  return seconds;
}

/** Assay's time is the median of `rounds`, since one short run is at the mercy of the machine's other work. */
async function race(work: Workload, rounds: number) {
  const times = await Array.fromAsync({ length: rounds }, () => timeAssay(work));
  await using rig = await startRig();
  const promptfoo = await timePromptfoo(rig, work);
  return { cases: work.cases, assay: median(times), promptfoo, ideal: audit(rig, work, CALLS_IN_FLIGHT) };
}

await installPromptfoo();
const instant = await race(workload(5000), 5);
printTable(`An instant model, in cases a second, against promptfoo ${PROMPTFOO_VERSION}`, [
  {
    cases: instant.cases,
    Assay: instant.cases / instant.assay,
    promptfoo: instant.cases / instant.promptfoo,
    ratio: instant.promptfoo / instant.assay,
  },
]);
const { cases, assay, promptfoo, ideal } = await race(workload(2000, "-ms200-skew"), 1);
printTable("Log-normal latency around 200 ms, in seconds", [
  {
    cases,
    "no idle slot": ideal,
    Assay: assay,
    promptfoo,
    "Assay / no idle slot": assay / ideal,
    "Assay / promptfoo": assay / promptfoo,
  },
]);
