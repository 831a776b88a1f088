// Whether time and memory stay in step with a run's size: upload, run, list and export at 10,000 and 100,000 cases.

import { openInspector } from "./support/inspector.ts";
import { printTable, timed } from "./support/measure.ts";
import { startRig } from "./support/rig.ts";
import { prepare, workload } from "./support/workload.ts";

async function measure(cases: number) {
  await using rig = await startRig({ inspect: true });
  using inspector = await openInspector(rig.server);
  await (await prepare(rig, workload(2000))).all();
  const steps = await prepare(rig, workload(cases));
  const figures: { step: string; microseconds: number; heapMb: number }[] = [];
  async function step<T>(name: string, work: () => Promise<T>): Promise<T> {
    const working = timed(work);
    const heapMb = await inspector.peakHeapMb(() => working);
    const { seconds, value } = await working;
    figures.push({ step: name, microseconds: (seconds * 1e6) / cases, heapMb });
    return value;
  }

  const dataset = await step("upload", steps.upload);
  const { id } = await step("run", async () => steps.finish(await steps.start(dataset)));
  await step("list", async () => {
    let listed = 0;
    for await (const _ of rig.api.evals.samples(id)) listed++;
    if (listed !== cases) throw new Error(`Only ${listed} samples were listed.`);
  });
  await step("export", async () => {
    const { body } = await rig.api.raw("get", "/v1/evals/{id}/evidence", { params: { id } });
    await body?.pipeTo(new WritableStream());
  });
  return figures;
}

const [small, large] = [await measure(10_000), await measure(100_000)];
printTable(
  "Microseconds a case, and the Worker's peak heap with its garbage",
  large.map(({ step, microseconds, heapMb }, position) => ({
    step,
    "10,000": small[position]?.microseconds,
    "100,000": microseconds,
    ratio: microseconds / (small[position]?.microseconds ?? Number.NaN),
    "heap at 100,000, MB": heapMb,
  })),
);
