import { describe, expect, it } from "vitest";
import { questions } from "../../support/evals.ts";
import {
  BOTH_LIMITS,
  breakAll,
  CAP,
  callOf,
  expectPaidOnce,
  expectUnharmed,
  FAILED_ONCE,
  holdBack,
  injected,
  isCallTo,
  isPutOf,
  newTrial,
  PATIENCE_MS,
  until,
  WRITER,
} from "../../support/faults.ts";

/** Tells the run's first consumer of answers from those that follow it. */
function firstConsumer(trial) {
  let first = null;
  trial.intercept((operation, proceed) => {
    if (operation.method === "queue") first ??= operation.invocation;
    return proceed();
  });
  return ({ invocation }) => invocation === first;
}

describe.concurrent("a consumer", { timeout: PATIENCE_MS }, () => {
  it.for(BOTH_LIMITS)("that dies loses only the calls that it had not reported (%s)", async (limits, context) => {
    const trial = await newTrial(context);
    trial.limits = limits;
    const isFirst = firstConsumer(trial);
    const writers = holdBack(trial, (operation) => isCallTo("writer")(operation) && trial.paid.writer >= 5);
    const run = await trial.start();
    await until(async () => (await trial.progress(run)) === 2 * 5);
    const frozen = holdBack(trial, (operation) => isFirst(operation) && operation.service !== "fetch");
    await until(() => frozen.arrivals > 1);
    writers.isOpen = true;
    await until(() => trial.paid.writer > 5);
    await trial.expireLeases(run);
    await expectUnharmed(context, trial, await trial.ended(run));
    expect(trial.paid.writer).toBeLessThanOrEqual(5 + 2 * (trial.cases - 5));
    expect(trial.paid.judge).toBe(trial.cases);
  });

  it.for(["too late", "in time"])("that comes back %s changes no answer that was recorded", async (when, context) => {
    const trial = await newTrial(context, { cases: CAP });
    const isFirst = firstConsumer(trial);
    const isLoser = (operation) =>
      operation.invocation.handler === "queue" && isFirst(operation) === (when === "too late");
    trial.intercept((operation, proceed) => {
      const [, request] = operation.args;
      if (isCallTo("writer")(operation) && isLoser(operation)) request.body = request.body.replace(WRITER, "writer-p0");
      return proceed();
    });
    const isBatch = ({ method, args }) => method === "sync" && args[0].stage === "generate" && args[0].batch;
    const first = holdBack(trial, (operation) => isBatch(operation) && isFirst(operation));
    const second = holdBack(trial, (operation) => isBatch(operation) && !isFirst(operation));
    const judging = holdBack(trial, ({ method, args }) => method === "sync" && args[0].stage === "judge");
    const run = await trial.start();
    await until(() => first.arrivals > 0);
    await trial.expireLeases(run);
    await until(() => second.arrivals > 0);

    const [winner, loser] = when === "too late" ? [second, first] : [first, second];
    winner.isOpen = true;
    await until(async () => (await trial.progress(run)) === CAP);
    loser.isOpen = true;
    await until(async () => (await trial.usage(run))?.calls === 2 * CAP);
    judging.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
  });

  it("that is out of touch starts no calls, and gives up the tasks that went to another", async (context) => {
    const trial = await newTrial(context);
    trial.isHurried = true;
    const isFirst = firstConsumer(trial);
    const calls = holdBack(trial, (operation) => isCallTo("writer")(operation) && isFirst(operation));
    const successors = holdBack(trial, (operation) => isCallTo("writer")(operation) && !isFirst(operation));
    const run = await trial.start();
    await until(() => calls.arrivals === CAP);
    const syncs = holdBack(trial, (operation) => operation.method === "sync" && isFirst(operation));
    await until(() => syncs.arrivals > 0);
    // Its own timer, which is hurried to 0.8 s, fires before this one.
    await scheduler.wait(1000);
    calls.isOpen = true;
    await until(() => trial.paid.writer >= CAP);
    await trial.expireLeases(run);
    await until(() => successors.arrivals > 0);
    expect(trial.paid.writer).toBe(CAP);

    const [first] = trial.consumers;
    syncs.isOpen = true;
    await until(async () => (await trial.progress(run)) >= CAP);
    successors.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
    await first;
    expect(trial.paid.writer).toBeLessThanOrEqual(trial.cases + CAP);
  });

  it("that cannot store its answers ends the run after a few tries, and what it paid is counted", async (context) => {
    const trial = await newTrial(context, { cases: CAP });
    trial.isHurried = true;
    // As for a run that was adopted, no message of its own is retried.
    trial.route = (messages) => (messages[0].attempts === 1 ? [messages] : []);
    const mend = breakAll(trial, isPutOf("transcripts/"));
    const run = await trial.start();
    const failed = await until(async () => {
      await Promise.all(trial.consumers);
      await trial.tick(run);
      trial.skippedMs += 5000;
      const { body } = await trial.api.get(`/v1/evals/${run.id}`);
      return body.status !== "RUNNING" && body;
    });
    expect(failed).toMatchObject({ status: "ERROR", error: { code: "consumer_failed" } });
    await until(async () => (await trial.usage(run)).calls === trial.paid.writer);
    mend();
    await expectUnharmed(context, trial, await trial.resume(run), FAILED_ONCE);
  });

  it("that is the only one awaits headers on all of a run's slots, and still serves a small run", async (context) => {
    const trial = await newTrial(context, { cases: 100, concurrency: 64 });
    const slow = holdBack(
      trial,
      (operation) => isCallTo("writer")(operation) && !/small/.test(callOf(operation).prompt),
    );
    trial.route = (messages) => (messages[0].queue === "assay-generate" && slow.arrivals > 0 ? [] : [messages]);
    const large = await trial.start();
    await until(() => slow.arrivals === 64);
    const sample_filters = { dataset_id: (await trial.api.upload(questions(4, " small"))).id };
    const small = await trial.api.create("/v1/evals", { ...trial.request, sample_filters });
    expect((await trial.ended(small)).status).toBe("DONE");
    expect(slow.arrivals).toBe(64);
    slow.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(large));
    expect(trial.paid).toEqual({ writer: 104, judge: 104 });
  });

  it.for(["is reset", "cannot connect"])("calls again if a relay %s", async (fault, context) => {
    const trial = await newTrial(context, { concurrency: 12 });
    trial.isHurried = true;
    let faults = 0;
    trial.intercept(({ service, invocation: { object } }, proceed) => {
      if (service !== "fetch" || !object || faults++ >= 2) return proceed();
      return fault === "is reset" ? object.abort() : Promise.reject(injected());
    });
    await expectUnharmed(context, trial, await trial.ended(await trial.start()));
    expect(faults).toBeGreaterThan(0);
  });

  it.for(BOTH_LIMITS)("hands over after four minutes only if its time is limited (%s)", async (limits, context) => {
    const trial = await newTrial(context, { cases: 60 });
    trial.limits = limits;
    const isFirst = firstConsumer(trial);
    const writers = holdBack(trial, isCallTo("writer"));
    let callsOfFirst = 0;
    trial.intercept((operation, proceed) => {
      if (isCallTo("writer")(operation) && isFirst(operation)) callsOfFirst++;
      return proceed();
    });
    const run = await trial.start();
    await until(() => writers.arrivals > 0);
    trial.skippedMs = 4 * 60_000;
    let syncs = 0;
    trial.intercept((operation, proceed) => {
      if (operation.method === "sync" && isFirst(operation)) syncs++;
      return proceed();
    });
    await until(() => syncs >= 2);
    writers.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
    expectPaidOnce(trial);
    expect(callsOfFirst).toBe(limits === "local" ? trial.cases : Math.ceil(1.5 * CAP));
  });
});
