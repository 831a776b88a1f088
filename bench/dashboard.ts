// How long a reader waits for the report of a small run and of the largest, in Chromium.

import { chromium } from "playwright-core";
import { installedChromium } from "../test/browser/chromium.ts";
import { median, printTable, timed } from "./support/measure.ts";
import { startRig } from "./support/rig.ts";

const SIZES = [100, 100_000];
const ROUNDS = 21;

await using rig = await startRig();
await rig.api.patch("/v1/workspace", { body: { request_logging: true } });
await using browser = await chromium.launch(installedChromium());
const page = await browser.newPage();
await page.goto(`${rig.server.url}/#key=${rig.server.adminKey}`);

const runs = [];
for (const cases of SIZES)
  runs.push({ cases, id: await storedRun(cases), report: [] as number[], failures: [] as number[] });

for (let round = 0; round < ROUNDS; round++) {
  for (const run of runs) {
    // Leaving the page empties the dashboard's cache of answers.
    await page.goto("about:blank");
    run.report.push(
      await msUntil("[aria-label='Gaps and cost']", () => page.goto(`${rig.server.url}/#/runs/${run.id}`)),
    );
    run.failures.push(await msUntil("article", () => page.getByRole("tab", { name: "Samples" }).click()));
  }
}
printTable(
  "From a page load to the report, and from a click to its failures, in median milliseconds",
  runs.map(({ cases, report, failures }) => ({ cases, report: median(report), failures: median(failures) })),
);
const [smallest = 0, largest = 0] = runs.map(({ report }) => median(report));
console.log(`The largest run's report takes ${(largest / smallest).toFixed(2)} times as long as the smallest's.`);

/** One stored answer in ten fails the assertion. */
async function storedRun(cases: number): Promise<string> {
  const rows = Array.from({ length: cases }, (_, n) =>
    JSON.stringify({ input: `Question ${n}?`, output: n % 10 ? "yes" : "no", metadata: { topic: `topic ${n % 7}` } }),
  );
  const dataset = await rig.api.evals.datasets.upload({ file: new File([rows.join("\n")], "cases.jsonl") });
  const { id } = await rig.api.evals.create({
    baseline_model: "__stored__",
    sample_filters: { dataset_id: dataset.id },
    assertions: [{ type: "contains", value: "yes" }],
    slice_by: ["topic"],
    gate: { min_assertion_pass_rate: 0.8 },
  });
  return (await rig.api.evals.wait(id)).id;
}

async function msUntil(selector: string, act: () => Promise<unknown>): Promise<number> {
  // This looks on every frame, where a locator would back off to half a second.
  const untilShown = `(async () => { while (!document.querySelector("${selector}")) await new Promise(requestAnimationFrame); })()`;
  return 1000 * (await timed(() => act().then(() => page.evaluate(untilShown)))).seconds;
}
