import { evictDurableObject } from "cloudflare:test";
import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { labelledAnswers, samplesOf } from "../../support/evals.ts";
import {
  apart,
  auditTrail,
  breakAll,
  CAP,
  callOf,
  expectPaidOnce,
  expectUnharmed,
  FAILED_ONCE,
  holdBack,
  injected,
  isCallTo,
  isCommitOf,
  isPutOf,
  NO_STORAGE,
  newTrial,
  PATIENCE_MS,
  until,
  WRITER,
  watchSlots,
} from "../../support/faults.ts";

const cancel = (trial, run) => trial.api.post(`/v1/evals/${run.id}/cancel`);

/** Makes the first such write report a failure, and gives the function that lets it land after all. */
function landLate(trial, matches) {
  let write = null;
  trial.intercept((operation, proceed) => {
    if (write || !matches(operation)) return proceed();
    write = proceed;
    return Promise.reject(injected());
  });
  return () => write();
}

describe.concurrent("a coordinator", { timeout: PATIENCE_MS }, () => {
  it.for(["evicted", "reset"])("that is %s in mid-run carries on", async (how, context) => {
    const trial = await newTrial(context);
    const judges = holdBack(trial, (operation) => isCallTo("judge")(operation) && trial.paid.judge >= 4);
    const run = await trial.start();
    await until(() => judges.arrivals > 0 && trial.paid.writer === trial.cases);
    await (how === "reset" ? trial.reset(run) : evictDurableObject(trial.coordinator(run)));
    judges.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
    expectPaidOnce(trial);
  });

  it("that has restarted grants no slot until it knows who holds them", async (context) => {
    const trial = await newTrial(context, { cases: 60 });
    trial.route = apart;
    const writers = holdBack(trial, isCallTo("writer"));
    const callers = new Set();
    const peaks = watchSlots(trial, async ({ invocation }) => callers.add(invocation));
    const run = await trial.start();
    await until(() => writers.arrivals === CAP);
    const holders = holdBack(trial, ({ method, invocation }) => method === "sync" && callers.has(invocation));
    await until(() => holders.arrivals === callers.size);
    await trial.reset(run);
    await trial.progress(run);
    // However slow the machine, the coordinator has only just started.
    trial.skippedMs = -60_000;
    let syncs = 0;
    trial.intercept((operation, proceed) => {
      if (operation.method === "RunCoordinator.sync") syncs++;
      return proceed();
    });
    await until(() => syncs >= 6);
    holders.isOpen = writers.isOpen = true;
    await until(() => holders.arrivals > 0 && trial.paid.writer > CAP);
    trial.skippedMs = 0;
    await expectUnharmed(context, trial, await trial.ended(run));
    expect(peaks[WRITER]).toBe(CAP);
  });

  it.for(["content/0", "content/1", "lineage/1", "claim"])(
    "that is reset after freezing %s ends the run",
    async (path, context) => {
      const trial = await newTrial(context, { max_output_tokens: 200_000 });
      let isReset = false;
      trial.intercept((operation, proceed) => {
        if (isReset || !isPutOf(path)(operation)) return proceed();
        return proceed().then(() => {
          isReset = true;
          operation.invocation.object.abort();
        });
      });
      const run = await trial.start();
      await until(() => isReset);
      await trial.cron();
      await expectUnharmed(context, trial, await trial.ended(run));
      expectPaidOnce(trial);
    },
  );

  it("stores a block's content as soon as it is done, and again after a failure has deleted it", async (context) => {
    const trial = await newTrial(context, { max_output_tokens: 200_000 });
    const isLast = (operation) => isCallTo("writer")(operation) && callOf(operation).prompt === "Question 11?";
    let isRefused = false;
    const refusal = () => until(() => isRefused).then(() => new Response("{}", { status: 401 }));
    const mend = trial.intercept((operation, proceed) => (isLast(operation) ? refusal() : proceed()));
    const stored = async () => (await trial.files(run)).filter((path) => path.startsWith("content/"));
    const run = await trial.start();
    await until(async () => (await stored()).length > 0);
    expect(await stored()).toEqual(["content/0.jsonl"]);
    isRefused = true;
    expect((await trial.ended(run)).status).toBe("ERROR");
    await until(async () => (await stored()).length === 0);
    mend();
    await expectUnharmed(context, trial, await trial.resume(run), FAILED_ONCE);
  });

  it("writes the same claim again, in case the write that closed the run lands late", async (context) => {
    const trial = await newTrial(context);
    const land = landLate(trial, isCommitOf("run.finished"));
    let tries = 0;
    const second = holdBack(trial, (operation) => isCommitOf("run.finished")(operation) && ++tries === 2);
    const run = await trial.start();
    await until(() => second.arrivals > 0);
    await land();
    second.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
  });

  it("does not take a day with the server off for a stall", async (context) => {
    const trial = await newTrial(context);
    trial.route = () => [];
    const run = await trial.start();
    await trial.reset(run);
    trial.skippedMs = 86_400_000;
    await trial.cron();
    await until(() => trial.tick(run));
    trial.route = (messages) => [messages];
    trial.skippedMs += 10_000;
    await expectUnharmed(context, trial, await trial.ended(run));
  });

  it("that never heard of the start is woken by the cron", async (context) => {
    const trial = await newTrial(context);
    const mend = breakAll(trial, ({ method }) => method === "wake");
    const run = await trial.start();
    mend();
    expect(trial.paid.writer).toBe(0);
    await trial.cron();
    await expectUnharmed(context, trial, await trial.ended(run));
  });

  it("that lost its alarm gets another from the cron", async (context) => {
    const trial = await newTrial(context);
    const mend = trial.intercept(({ method }, proceed) => (method === "setAlarm" ? Promise.resolve() : proceed()));
    const run = await trial.start();
    await until(async () => (await trial.progress(run)) === 2 * trial.cases && trial.consumers.size === 0);
    mend();
    trial.skippedMs = 60_000;
    await trial.cron();
    await expectUnharmed(context, trial, await trial.ended(run));
  });
});

describe.concurrent("a creation", { timeout: PATIENCE_MS }, () => {
  it("that is cut short has its files deleted by the alarm, even if the alarm's first try fails", async (context) => {
    const trial = await newTrial(context);
    const [run, dead] = [{}, new Set()];
    breakAll(trial, (operation) => {
      if (operation.method === "expect") run.id = operation.args[0].id;
      if (isCommitOf("run.started")(operation)) dead.add(operation.invocation);
      return dead.has(operation.invocation);
    });
    expect((await trial.api.post("/v1/evals", trial.request)).status).toBe(500);
    expect(await trial.files(run)).toContain("work/samples/0.json");
    const mend = breakAll(trial, ({ service }) => service === "d1");
    await trial.tick(run);
    mend();
    await trial.tick(run);
    await until(async () => (await trial.files(run)).length === 0);
    expect(await trial.coordinatorStorage(run)).toEqual(NO_STORAGE);
    expect(await auditTrail(trial, run)).toEqual([]);
  });

  it("of a calibration that races another is refused", async (context) => {
    const trial = await newTrial(context);
    const dataset_id = (await trial.api.upload(labelledAnswers(4))).id;
    holdBack(trial, isCallTo("judge"));
    const commits = holdBack(trial, isCommitOf("run.started"));
    const calibrate = () => trial.api.post(`/v1/criteria/${trial.request.criterion_id}/calibrate`, { dataset_id });
    const both = Promise.all([calibrate(), calibrate()]);
    await until(() => commits.arrivals === 2);
    commits.isOpen = true;
    const [accepted, refused] = (await both).toSorted((a, b) => a.status - b.status);
    expectError(refused, 409, /already calibrating/);
    await cancel(trial, { id: accepted.body.calibration_run_id });
  });

  it("ends as ERROR if its row lands after its files were deleted", async (context) => {
    const trial = await newTrial(context);
    const land = landLate(trial, isCommitOf("run.started"));
    expect((await trial.api.post("/v1/evals", trial.request)).status).toBe(500);
    await land();
    await trial.cron();
    const run = await trial.ended((await trial.api.get("/v1/evals")).body.data[0]);
    expect(run).toMatchObject({ status: "ERROR", error: { code: "dead_letter" } });
  });
});

describe.concurrent("a run's end", { timeout: PATIENCE_MS }, () => {
  it("is a cancel that beats the finish, which leaves no claim", async (context) => {
    const trial = await newTrial(context);
    const finish = holdBack(trial, isCommitOf("run.finished"));
    const run = await trial.start();
    await until(() => finish.arrivals > 0);
    expect((await cancel(trial, run)).body.status).toBe("CANCELLED");
    finish.isOpen = true;
    await until(async () => (await trial.usage(run))?.calls === 2 * trial.cases);
    expect(await trial.ended(run)).toMatchObject({ status: "CANCELLED", results: null });
    expect(await auditTrail(trial, run)).toEqual(["run.started", "run.cancelled"]);
    expect((await trial.api.get(`/v1/evals/${run.id}/gate`)).body.decision).toBe("refused");
    expect((await trial.files(run)).filter((path) => !path.startsWith("work/"))).toEqual([]);
  });

  it("is a finish that beats the cancel", async (context) => {
    const trial = await newTrial(context);
    const [writers, late] = [holdBack(trial, isCallTo("writer")), holdBack(trial, isCommitOf("run.cancelled"))];
    const run = await trial.start();
    const cancelling = cancel(trial, run);
    await until(() => late.arrivals > 0);
    writers.isOpen = true;
    const done = await trial.ended(run);
    late.isOpen = true;
    expectError(await cancelling, 409, /already ended/);
    await expectUnharmed(context, trial, done);
  });

  it.for(["content/", "transcripts/"])("deletes %s that is written after an erasure", async (path, context) => {
    const trial = await newTrial(context, { max_output_tokens: 200_000 });
    const put = holdBack(trial, isPutOf(path));
    let isWritten = false;
    trial.intercept((operation, proceed) =>
      isPutOf(path)(operation) ? proceed().then(() => (isWritten = true)) : proceed(),
    );
    const run = await trial.start();
    await until(() => put.arrivals > 0);
    await cancel(trial, run);
    expect((await trial.api.delete(`/v1/evals/${run.id}/content`)).status).toBe(200);
    put.isOpen = true;
    await until(async () => isWritten && !(await trial.holdsAnswers()));
    expect(await trial.files(run)).toEqual([]);
  });

  it("keeps the answers that are reported after a cancel", async (context) => {
    const trial = await newTrial(context);
    const put = holdBack(trial, isPutOf("transcripts/"));
    const run = await trial.start();
    await until(() => put.arrivals > 0);
    await cancel(trial, run);
    put.isOpen = true;
    await Promise.all(trial.consumers);
    expect((await samplesOf(trial.api, run, "&with_content=true"))?.[0].arms[0].answer).toMatch(/The answer is 42/);
  });

  it("does not break a list of samples that began before it", async (context) => {
    const trial = await newTrial(context);
    const judges = holdBack(trial, isCallTo("judge"));
    const run = await trial.start();
    await until(async () => (await trial.progress(run)) === trial.cases);
    const read = holdBack(trial, ({ service, invocation }) => service === "r2" && invocation.handler === "fetch");
    const listing = samplesOf(trial.api, run, "&with_content=true");
    await until(() => read.arrivals > 0);
    judges.isOpen = true;
    await until(async () => !(await trial.files(run)).includes("work/samples/0.json"));
    read.isOpen = true;
    expect((await listing)?.map(({ arms }) => arms[0].answer.slice(0, 10))).toEqual(
      Array(trial.cases).fill("The answer"),
    );
  });
});
