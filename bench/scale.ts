// Whether time and memory stay in step with a run's size: upload, run, list and export at 10,000 and 100,000 cases.

import { openInspector } from "./support/inspector.ts";
import { printTable, timed } from "./support/measure.ts";
import { type Rig, startRig } from "./support/rig.ts";
import { prepare, workload } from "./support/workload.ts";

type Gauge = (work: () => Promise<unknown>) => Promise<number>;

/** Each step's reading on the gauge. */
async function measure(rig: Rig, cases: number, gauge: Gauge): Promise<Record<string, number>> {
  const { upload, start, finish } = await prepare(rig, workload(cases));
  let [dataset, id] = ["", ""];
  const exporting = (with_content: boolean) => async () => {
    const { body } = await rig.api.raw("get", "/v1/evals/{id}/evidence", { params: { id }, query: { with_content } });
    await body?.pipeTo(new WritableStream());
  };
  return {
    upload: await gauge(async () => (dataset = await upload())),
    run: await gauge(async () => ({ id } = await finish(await start(dataset)))),
    list: await gauge(async () => {
      let listed = 0;
      for await (const _ of rig.api.evals.samples(id)) listed++;
      if (listed !== cases) throw new Error(`Only ${listed} samples were listed.`);
    }),
    export: await gauge(exporting(false)),
    "export with transcripts": await gauge(exporting(true)),
  };
}

await using rig = await startRig({ inspect: true });
const microsecondsEach = (cases: number) =>
  measure(rig, cases, async (work) => ((await timed(work)).seconds * 1e6) / cases);
await microsecondsEach(5000);
const [small, large] = [await microsecondsEach(10_000), await microsecondsEach(100_000)];
using inspector = await openInspector(rig.server);
const heap = await measure(rig, 100_000, inspector.peakHeapMb);
printTable(
  "Microseconds a case, and the Worker's live heap",
  Object.entries(large).map(([step, microseconds]) => ({
    step,
    "10,000": small[step],
    "100,000": microseconds,
    ratio: microseconds / (small[step] ?? Number.NaN),
    "peak heap at 100,000, MB": heap[step],
  })),
);
