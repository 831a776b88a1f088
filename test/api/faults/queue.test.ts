import { describe, expect, it } from "vitest";
import { questions, range } from "../../support/evals.ts";
import {
  apart,
  breakAll,
  CAP,
  callOf,
  expectPaidOnce,
  expectUnharmed,
  FAILED_ONCE,
  holdBack,
  isCallTo,
  JUDGE,
  NO_STORAGE,
  newTrial,
  PATIENCE_MS,
  until,
  WRITER,
  watchSlots,
} from "../../support/faults.ts";

const ROUTES = {
  duplicated: () => (messages) => [messages, [...messages, ...messages], messages],
  reordered: () => (messages) =>
    apart(messages.map((message, n) => ({ ...message, dueAt: Date.now() + 100 * (messages.length - n) }))),
  concurrent: () => (messages) => apart([...messages, ...messages]),
  lost(trial) {
    const hasLostSome = new Set();
    return (messages) => {
      if (hasLostSome.has(messages[0].queue)) return [messages];
      hasLostSome.add(messages[0].queue);
      // So that the next tick sends them again.
      trial.skippedMs += 5000;
      return [];
    };
  },
};

describe.concurrent("the queue", { timeout: PATIENCE_MS }, () => {
  it.for(Object.keys(ROUTES))("changes nothing with %s messages", async (kind, context) => {
    const trial = await newTrial(context, { cases: 60 });
    trial.route = ROUTES[kind](trial);
    const peaks = watchSlots(trial, () => scheduler.wait(20));
    const run = await trial.start();
    await expectUnharmed(context, trial, await trial.ended(run));
    expectPaidOnce(trial);
    expect(Math.max(peaks[WRITER], peaks[JUDGE])).toBeLessThanOrEqual(CAP);
  });

  it("leaves nothing behind with messages that come after the run was swept", async (context) => {
    const trial = await newTrial(context);
    const batches = [];
    trial.route = (messages) => {
      batches.push(messages, [{ ...messages[0], queue: "assay-dead-letter" }]);
      return [messages];
    };
    const run = await trial.ended(await trial.start());
    await Promise.all(trial.consumers);
    await trial.sweep(run);
    for (const batch of batches) await trial.deliver(batch);
    expect(await trial.coordinatorStorage(run)).toEqual(NO_STORAGE);
    await expectUnharmed(context, trial, await trial.ended(run));
    expectPaidOnce(trial);
  });

  it("ends a run whose messages are dead-lettered, and it can be resumed", async (context) => {
    const trial = await newTrial(context);
    trial.isHurried = true;
    const mend = breakAll(trial, ({ service, invocation }) => service === "d1" && invocation.handler === "queue");
    const run = await trial.ended(await trial.start());
    expect(run).toMatchObject({ status: "ERROR", error: { code: "dead_letter" } });
    await until(() => trial.consumers.size === 0);
    mend();
    await expectUnharmed(context, trial, await trial.resume(run), FAILED_ONCE);
  });

  it("ignores a dead letter from before a resume", async (context) => {
    const trial = await newTrial(context);
    trial.route = () => [];
    const run = await trial.start();
    const statusAfter = async (resumes) => {
      const body = { workspace_id: trial.api.id, id: run.id, task: 0, resumes };
      await trial.deliver([{ queue: "assay-dead-letter", attempts: 1, body }]);
      await trial.tick(run);
      return (await trial.api.get(`/v1/evals/${run.id}`)).body.status;
    };
    await until(async () => (await statusAfter(0)) === "ERROR");
    await trial.api.post(`/v1/evals/${run.id}/resume`);
    expect([await statusAfter(0), await statusAfter(0)]).toEqual(["RUNNING", "RUNNING"]);
    await until(async () => (await statusAfter(1)) === "ERROR");
  });

  it("ignores a dead letter whose task is leased", async (context) => {
    const trial = await newTrial(context, { cases: CAP });
    const writers = holdBack(trial, isCallTo("writer"));
    let syncs = 0;
    trial.intercept((operation, proceed) => {
      if (operation.method === "sync") syncs++;
      return proceed();
    });
    const run = await trial.start();
    // By then the consumer has been told that there is nothing more to take.
    await until(() => syncs > 2);
    const body = { workspace_id: trial.api.id, id: run.id, task: 0 };
    await trial.deliver([{ queue: "assay-dead-letter", attempts: 1, body }]);
    writers.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
  });

  it("ends a run as stalled if no message ever arrives, and it can be resumed", async (context) => {
    const trial = await newTrial(context);
    trial.route = () => [];
    const run = await trial.start();
    const passMinutes = async (minutes) => {
      for (const _ of range(minutes)) {
        trial.skippedMs += 60_000;
        await trial.tick(run);
      }
      return (await trial.api.get(`/v1/evals/${run.id}`)).body;
    };
    expect((await passMinutes(35)).status).toBe("RUNNING");
    await passMinutes(15);
    expect(await trial.ended(run)).toMatchObject({ status: "ERROR", error: { code: "stalled" } });
    trial.route = (messages) => [messages];
    await expectUnharmed(context, trial, await trial.resume(run), FAILED_ONCE);
  });

  it("lets a busy consumer adopt a new run, however many others need nothing from it", async (context) => {
    const trial = await newTrial(context, { cases: 1 });
    const over = async (rows) => ({
      ...trial.request,
      sample_filters: { dataset_id: (await trial.api.upload(rows)).id },
    });
    trial.route = (messages) => (messages[0].queue === "assay-generate" ? [messages] : []);
    await Promise.all(range(33).map(trial.start));
    await until(() => trial.paid.writer === 33 && trial.consumers.size === 0);
    const slow = holdBack(trial, (operation) => isCallTo("writer")(operation) && /slow/.test(callOf(operation).prompt));
    await trial.api.create("/v1/evals", await over(questions(1, " slow")));
    await until(() => slow.arrivals > 0);
    trial.route = () => [];
    const run = await trial.start();
    await until(async () => (await trial.progress(run)) === 1);
    expect(trial.consumers.size).toBe(1);
  });
});
