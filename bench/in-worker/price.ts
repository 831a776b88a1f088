// Cloudflare's list price for a million cases, from the operations of real runs.
import { env } from "cloudflare:workers";
import { expect, it } from "vitest";
import { CHECKPOINT_DELAY_MS } from "../../src/core/limits.ts";
import { newTrial, watchSlots } from "../../test/support/faults.ts";
import { promptsOf } from "../support/workload.ts";
import { OBJECT_GB, OPERATIONS_PER_MESSAGE, PER_MILLION } from "./prices.ts";

/** CPU time cannot be read from within a Worker. This is several times what a case takes under `assay serve`. */
const CPU_MS_PER_CASE = 10;
/** An object that has nothing to do is taken to be billed until it is evicted. */
const EVICTION_SECONDS = 10;

/** The slow model sends its headers after half a second, as a hosted one might, and streams for about a second. */
const SLOW = "-ms1000-skew";
const HEADERS_MS = 500;
const SCENARIOS = [
  { model: "instant", suffix: "", cases: 5000, concurrency: 32 },
  { model: "1.5 s", suffix: SLOW, cases: 2000, concurrency: 32 },
  { model: "1.5 s", suffix: SLOW, cases: 1000, concurrency: 16 },
  { model: "1.5 s", suffix: SLOW, cases: 100, concurrency: 16 },
  { model: "1.5 s", suffix: SLOW, cases: 200, concurrency: 4 },
].flatMap((scenario) => [true, false].map((logging) => ({ ...scenario, logging })));

function startCounting(world) {
  const counts = Object.fromEntries(Object.keys(PER_MILLION).map((name) => [name, 0]));
  const cursors = [];
  const relaysAwakeSince = new Map();
  const stop = world.intercept(({ service, method, args, invocation }, proceed) => {
    if (service === "worker") counts[invocation.object ? "object requests" : "Worker requests"]++;
    const { id } = invocation.object ?? {};
    if (id && !id.name && !relaysAwakeSince.has(String(id))) relaysAwakeSince.set(String(id), Date.now());
    if (service === "queue") counts["queue operations"] += OPERATIONS_PER_MESSAGE * args[0].length;
    if (service === "r2" && method !== "delete")
      counts[["put", "list"].includes(method) ? "R2 class A" : "R2 class B"]++;
    if (service === "storage" && method !== "exec")
      counts[method === "get" ? "object rows read" : "object rows written"]++;
    const result = proceed();
    if (method === "exec") cursors.push(result);
    if (service !== "d1") return result;
    return result.then((answer) => {
      for (const { meta } of [answer].flat()) {
        counts["D1 rows read"] += meta.rows_read;
        counts["D1 rows written"] += meta.rows_written;
      }
      return answer;
    });
  });
  return (endedAt) => {
    stop();
    // At most: a relay is taken to be billed from its first call to the end of the run.
    for (const since of relaysAwakeSince.values()) counts["object GB-s"] += (OBJECT_GB * (endedAt - since)) / 1000;
    for (const { rowsRead, rowsWritten } of cursors) {
      counts["object rows read"] += rowsRead;
      // Deleting the run's storage is billed like writing it.
      counts["object rows written"] += 2 * rowsWritten;
    }
    return counts;
  };
}

async function storedKb({ id }) {
  const { objects, truncated } = await env.CONTENT_GLOBAL.list({ prefix: `${id}/` });
  expect(truncated).toBe(false);
  return objects.reduce((sum, { size }) => sum + size, 0) / 1000;
}

/** From the upload to the last sweep, with a client that waits for the run and asks the gate. */
async function operationsOf(context, { model: _, cases, ...settings }) {
  const trial = await newTrial(context, { cases: 1, ...settings });
  const { api } = trial;
  if (settings.suffix === SLOW) watchSlots(trial, () => scheduler.wait(HEADERS_MS));
  const rows = promptsOf({ cases }).map((input) => ({ input }));
  const [startedAt, stopCounting] = [Date.now(), startCounting(trial)];
  const cron = setInterval(() => trial.cron(), 60_000);
  const { id } = await api.create("/v1/evals", {
    ...trial.request,
    sample_filters: { dataset_id: (await api.upload(rows)).id },
  });
  const run = await trial.ended({ id });
  const seconds = (Date.now() - startedAt) / 1000;
  clearInterval(cron);
  expect((await api.get(`/v1/evals/${id}/gate`)).status).toBe(200);
  await scheduler.wait(CHECKPOINT_DELAY_MS + 1000);
  await trial.sweep(run);
  expect(trial.paid).toEqual({ writer: cases, judge: cases });
  const counts = stopCounting(startedAt + 1000 * seconds);
  return {
    ...counts,
    "Worker CPU ms": CPU_MS_PER_CASE * cases,
    // The coordinator throughout, and the audit log at the start and at the end.
    "object GB-s": counts["object GB-s"] + OBJECT_GB * (seconds + 3 * EVICTION_SECONDS),
    "R2 KB-months": await storedKb(api),
    seconds,
  };
}

it("prices a million cases", async (context) => {
  const measure = (scenario) => operationsOf(context, scenario);
  // Slow runs mostly wait, so they share the time. An instant one would slow the others down.
  const counted = [];
  for (const scenario of SCENARIOS.filter(({ suffix }) => suffix !== SLOW)) counted.push(await measure(scenario));
  counted.push(...(await Promise.all(SCENARIOS.filter(({ suffix }) => suffix === SLOW).map(measure))));

  const row = (name, cell, width = 9) =>
    name.padEnd(28) + SCENARIOS.map((each, n) => String(cell(each, counted[n])).padStart(width)).join("");
  const dollars = (name, { cases }, counts) => (counts[name] * PER_MILLION[name]) / cases;
  const names = Object.keys(PER_MILLION);
  const lines = [
    row("Model's latency", ({ model }) => model),
    row("Cases in a run", ({ cases }) => cases),
    row("Calls in flight per model", ({ concurrency }) => concurrency),
    row("Content kept", ({ logging }) => (logging ? "yes" : "no")),
    row("Seconds", (_, { seconds }) => seconds.toFixed(0)),
    "\nFor 1,000 cases",
    ...names.map((name) => row(name, ({ cases }, counts) => ((1000 * counts[name]) / cases).toFixed(1))),
    "\nUSD for a million cases",
    ...names.map((name) => row(name, (...of) => dollars(name, ...of).toFixed(2))),
    row("Total", (...of) => names.reduce((sum, name) => sum + dollars(name, ...of), 0).toFixed(2)),
  ];
  console.log(lines.join("\n"));
});
