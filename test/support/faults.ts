// The run that fault tests disturb, and the checks that it came to no harm.
import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect } from "vitest";
import { CONSUMER_LIMITS } from "../../src/core/limits.ts";
import { allRows } from "./audit.ts";
import { verifyOffline } from "./bundles.ts";
import { questions, samplesOf } from "./evals.ts";
import { storedText } from "./storage.ts";
import { newWorld } from "./world.ts";

/** Generous, as the tests of a file run at once and the machine may be busy. */
export const PATIENCE_MS = 240_000;
export const WRITER = "writer-p80";
export const JUDGE = "judge-tpr90-tnr90";
export const CAP = 3;
export const BOTH_LIMITS = Object.keys(CONSUMER_LIMITS);
const PRICE = { input: 1, output: 2 };

/** Asks ever less often, since dozens of tests may be asking at once, and that slows what they wait for. */
export async function until(condition) {
  const deadline = performance.now() + PATIENCE_MS;
  for (let pause = 20; performance.now() < deadline; pause = Math.min(1.5 * pause, 500)) {
    const result = await condition();
    if (result) return result;
    await scheduler.wait(pause);
  }
  throw new Error(`This never came true: ${condition}`);
}

export const injected = () => new Error("An injected fault.");

/** Holds back the operations that `matches`, until `isOpen` is set. It polls, so any invocation can wait at it. */
export function holdBack(world, matches) {
  const gate = { isOpen: false, arrivals: 0 };
  async function hold(proceed) {
    gate.arrivals++;
    while (!gate.isOpen && world.isOpen) await scheduler.wait(25);
    return proceed();
  }
  world.intercept((operation, proceed) => (!gate.isOpen && matches(operation) ? hold(proceed) : proceed()));
  return gate;
}

/** Makes the operations that `matches` fail before they take effect, and gives the function that mends them. */
export function breakAll(world, matches) {
  return world.intercept((operation, proceed) => (matches(operation) ? Promise.reject(injected()) : proceed()));
}

export const isCallTo = (family) => (operation) => operation.service === "fetch" && callOf(operation).family === family;
export const isPutOf = (path) => (operation) =>
  operation.service === "r2" && operation.method === "put" && operation.args[0].includes(path);
export const isCommitOf = (type) => (operation) =>
  operation.service === "d1" && operation.statements[0].params.includes(type);

/** A `route` that gives each message a consumer of its own. */
export const apart = (messages) => messages.map((message) => [message]);

/** A world with a model, a judge and a dataset. */
export async function newTrial(context, { cases = 12, logging = true, suffix = "", pin = {}, ...settings } = {}) {
  const world = await newWorld(context, { logging });
  const { api } = world;
  const [dataset] = await Promise.all([
    api.upload(questions(cases)),
    api.pin("model", WRITER + suffix, { price: PRICE, timeout_seconds: 600, ...pin }),
    api.pin("judge", JUDGE + suffix, { price: PRICE, timeout_seconds: 600 }),
  ]);
  const criterion = await api.create("/v1/criteria", { name: "right", judge_prompt: "Right?", judge_model: "judge" });
  const request = {
    baseline_model: "model",
    criterion_id: criterion.id,
    sample_filters: { dataset_id: dataset.id },
    assertions: [{ type: "completed" }, { type: "contains", value: "[[good" }],
    gate: { min_observed_pass_rate: 0.1 },
    concurrency: CAP,
    ...settings,
  };
  const paid = { writer: 0, judge: 0 };
  world.intercept((operation, proceed) => {
    if (operation.service === "fetch") paid[callOf(operation).family]++;
    return proceed();
  });
  const coordinator = (run) => env.COORDINATOR.getByName(`${api.id}/${run.id}`);
  return Object.assign(world, {
    cases,
    request,
    /** Calls that reached the simulated server, by model. */
    paid,
    coordinator,
    start: () => api.create("/v1/evals", request),
    progress: async (run) => (await api.get(`/v1/evals/${run.id}`)).body.progress.done,
    tick: (run) => runDurableObjectAlarm(coordinator(run)),
    /** Ticks until every silent consumer has lost its lease, and its tasks are announced again. */
    async expireLeases(run) {
      world.skippedMs += 10_000;
      for (let ticks = 0; ticks < 6; ticks++) await until(() => this.tick(run));
    },
    /** What the run's coordinator has stored. */
    coordinatorStorage: (run) =>
      runInDurableObject(coordinator(run), async (_, { storage }) => ({
        tables: storage.sql.exec("select name from sqlite_master where name not glob '_*'").toArray().length,
        keys: [...storage.kv.list()].length,
        alarm: await storage.getAlarm(),
      })),
    usage: async (run) => (await api.get("/v1/usage")).body.by_run.find(({ eval_run_id }) => eval_run_id === run.id),
    /** As a crash or a deployment would. */
    reset: (run) => runInDurableObject(coordinator(run), (_, state) => state.abort()).catch(() => {}),
    ended: (run) =>
      until(async () => {
        const { body } = await api.get(`/v1/evals/${run.id}?wait=10`);
        return body.status !== "RUNNING" && body;
      }),
    async resume(run) {
      expect((await api.post(`/v1/evals/${run.id}/resume`)).status).toBe(200);
      return this.ended(run);
    },
    /** The paths of the run's objects. */
    async files(run) {
      const prefix = `${api.id}/runs/${run.id}/`;
      return (await env.CONTENT_GLOBAL.list({ prefix })).objects.map(({ key }) => key.slice(prefix.length));
    },
    holdsAnswers: async () => (await storedText(api.id)).includes("The answer is 42"),
    /** Runs the cron as if the run's last sweep were due. */
    async sweep(run) {
      await env.DB.prepare(
        "update runs set sweep_at = '2000' where workspace_id = ? and id = ? and sweep_at is not null",
      )
        .bind(api.id, run.id)
        .run();
      await world.cron();
    },
  });
}

/** What a "fetch" operation asks of a model. */
export function callOf({ args: [, { body, headers }] }) {
  const { model, messages } = JSON.parse(body);
  const key = new Headers(headers).get("authorization")?.replace("Bearer ", "");
  return { model, family: model.split("-")[0], prompt: messages.at(-1).content, key };
}

/** Makes each call to a model wait for `delay(operation)`, and notes the most that were in flight, by model. */
export function watchSlots(world, delay) {
  const [inFlight, peaks] = [{}, {}];
  world.intercept((operation, proceed) => {
    if (operation.service !== "fetch") return proceed();
    const { model } = callOf(operation);
    inFlight[model] = (inFlight[model] ?? 0) + 1;
    peaks[model] = Math.max(peaks[model] ?? 0, inFlight[model]);
    return delay(operation)
      .then(proceed)
      .finally(() => inFlight[model]--);
  });
  return peaks;
}

/** All that a run found, without what depends on the clock or on chance. */
async function findings(api, run) {
  const samples = await samplesOf(api, run, "&with_content=true");
  const volatile = (key, value) => (["latency_ms", "content_digest", "case_key"].includes(key) ? undefined : value);
  const text = JSON.stringify({ results: run.results, progress: run.progress, samples }, volatile);
  // A simulated model's faults are part of the name that it reports.
  return JSON.parse(text.replaceAll(/-flaky\d+-\w+/g, ""));
}

const cleanFindings = new Map();

async function findingsWithoutFaults(context, cases, logging) {
  const trial = await newTrial(context, { cases, logging });
  return findings(trial.api, await trial.ended(await trial.start()));
}

/** The run's rows in the audit log, which must verify. */
export async function auditTrail({ api }, run) {
  expect((await api.get("/v1/audit/verify")).body).toMatchObject({ ok: true, problems: [] });
  return (await allRows(api)).filter(({ subject }) => subject === run.id).map(({ type }) => type);
}

/** Expects the results, samples and content of a run without faults, and evidence that verifies. */
export async function expectUnharmed(context, trial, run, trail = ["run.started", "run.finished"]) {
  expect(run, JSON.stringify(run.error)).toMatchObject({ status: "DONE", error: null });
  const kind = `${trial.cases} ${run.content_kept}`;
  if (!cleanFindings.has(kind)) cleanFindings.set(kind, findingsWithoutFaults(context, trial.cases, run.content_kept));
  expect(await findings(trial.api, run)).toEqual(await cleanFindings.get(kind));
  await expectProven(trial, run, trail);
}

export async function expectProven(trial, run, trail = ["run.started", "run.finished"]) {
  expect(await auditTrail(trial, run)).toEqual(trail);
  const { text } = await trial.api.get(`/v1/evals/${run.id}/evidence?with_content=true`);
  expect(await verifyOffline(trial.api, text)).toMatchObject({ verified: true, failures: [] });
}

export function expectPaidOnce({ paid, cases }) {
  expect(paid).toEqual({ writer: cases, judge: cases });
}

export const FAILED_ONCE = ["run.started", "run.failed", "run.resumed", "run.finished"];
export const NO_STORAGE = { tables: 0, keys: 0, alarm: null };
