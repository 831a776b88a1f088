import { describe, expect, it } from "vitest";
import { samplesOf, unique } from "../../support/evals.ts";
import {
  apart,
  BOTH_LIMITS,
  CAP,
  callOf,
  expectPaidOnce,
  expectProven,
  expectUnharmed,
  FAILED_ONCE,
  holdBack,
  isCallTo,
  JUDGE,
  newTrial,
  PATIENCE_MS,
  until,
  WRITER,
  watchSlots,
} from "../../support/faults.ts";
import { upstream } from "../../support/gateway.ts";

/** Answers in the provider's place whenever `decide(call)` gives a response's status and headers. */
function refuse(trial, decide) {
  return trial.intercept((operation, proceed) => {
    const refusal = operation.service === "fetch" && decide(callOf(operation));
    return refusal ? Promise.resolve(new Response("{}", refusal)) : proceed();
  });
}

/** Sends the calls that `matches` to a server that plays `script` and then says no more. */
async function hang(trial, script, matches) {
  const server = await upstream({ ...script, ending: "hang" });
  trial.intercept((operation, proceed) => {
    if (isCallTo("writer")(operation) && matches(callOf(operation)))
      operation.args[0] = `${server.base_url}/chat/completions`;
    return proceed();
  });
  return server;
}

async function expectOneUnscored(trial, run, error) {
  expect(run.results.per_model[0].unscored).toBe(1);
  const [{ source_id, arms }] = await samplesOf(trial.api, run, "&filter=unscored");
  expect({ source_id, ...arms[0] }).toMatchObject({
    source_id: "q1",
    error,
    verdict: null,
    assertions: [false, false],
  });
  await expectProven(trial, run);
}

async function routeOver(trial, models) {
  const policy = await trial.api.create("/v1/routing_policies", { models });
  await trial.api.patch("/v1/projects/prj_default", { routing_policy_id: policy.id });
}

/** The gate's answer on a check that every answer of the trial's model meets. */
const gateOnAssertions = async (trial, run) =>
  (await trial.api.get(`/v1/evals/${run.id}/gate?min_assertion_pass_rate=1`)).body;
const AUTO = {
  baseline_model: { model: "auto", label: "model" },
  assertions: [{ type: "min_length", value: 1 }],
  gate: { min_assertion_pass_rate: 1 },
};

/** Each makes all of a trial's models share a server that works on one call at a time. */
const ONE_SLOT = {
  "answers 500 to the calls that find it busy"(trial) {
    let isBusy = false;
    trial.intercept((operation, proceed) => {
      if (operation.service !== "fetch") return proceed();
      if (isBusy) return Promise.resolve(new Response("{}", { status: 500 }));
      isBusy = true;
      return scheduler
        .wait(30)
        .then(proceed)
        .finally(() => (isBusy = false));
    });
  },
  "queues them without sending headers"(trial) {
    const queue = [];
    async function serve({ args: [, { signal }] }, proceed) {
      queue.push(signal);
      try {
        while (queue[0] !== signal && !signal.aborted) await scheduler.wait(5);
        await scheduler.wait(200, { signal });
        return await proceed();
      } finally {
        queue.splice(queue.indexOf(signal), 1);
      }
    }
    trial.intercept((operation, proceed) => (operation.service === "fetch" ? serve(operation, proceed) : proceed()));
  },
};

const SILENCES = { "before its headers": { status: null, chunks: [] }, "in mid-answer": { text: "Half", cutAfter: 2 } };

describe.concurrent("a provider", { timeout: PATIENCE_MS }, () => {
  it.for(BOTH_LIMITS)("that fails a fifth of its calls at first changes nothing (%s)", async (limits, context) => {
    const trial = await newTrial(context, { cases: 60, suffix: `-flaky20-${unique()}`, concurrency: 16 });
    trial.limits = limits;
    trial.isHurried = true;
    await expectUnharmed(context, trial, await trial.ended(await trial.start()));
    expect(trial.paid.writer + trial.paid.judge).toBeGreaterThan(130);
  });

  it.for(Object.keys(SILENCES))("that hangs %s is hung up on and called again", async (when, context) => {
    // Enough that some go through a relay.
    const calls = 12;
    const trial = await newTrial(context, { cases: calls, concurrency: calls, pin: { timeout_seconds: 120 } });
    const server = await hang(trial, SILENCES[when], () => trial.paid.writer < calls);
    const retries = holdBack(trial, (operation) => isCallTo("writer")(operation) && trial.paid.writer >= calls);
    const run = await trial.start();
    await until(async () => (await server.requests()).length === calls);
    await until(async () => {
      if ((await server.requests()).every(({ closed }) => closed)) return true;
      if (retries.arrivals === 0) trial.skippedMs += 5000;
    });
    retries.isOpen = true;
    await expectUnharmed(context, trial, await trial.ended(run));
  });

  it("that always hangs on one prompt leaves it unscored after three tries", async (context) => {
    const trial = await newTrial(context, { cases: CAP, pin: { timeout_seconds: 120 } });
    trial.isHurried = true;
    const server = await hang(trial, SILENCES["before its headers"], ({ prompt }) => prompt === "Question 1?");
    const run = await trial.start();
    await until(async () => (await trial.progress(run)) === 2 * (CAP - 1));
    // The consumer must have heard that the judge has left the server, or the first try would not count.
    let syncs = 0;
    trial.intercept((operation, proceed) => {
      if (operation.method === "sync" && operation.args[0].stage === "generate") syncs++;
      return proceed();
    });
    await until(() => syncs >= 2);
    for (const tries of [1, 2, 3]) {
      await until(async () => (await server.requests()).length === tries);
      trial.skippedMs += 120_000;
    }
    await expectOneUnscored(trial, await trial.ended(run), "timeout");
    expect(await server.requests()).toHaveLength(3);
    expect((await trial.usage(run)).unpriced_calls).toBe(3);
  });

  it("that sends no headers does not hold up another model's calls", async (context) => {
    const trial = await newTrial(context, { concurrency: 16, candidate_models: ["other"] });
    await trial.api.pin("other", "writer-p70");
    const silent = holdBack(trial, (operation) => operation.service === "fetch" && callOf(operation).model === WRITER);
    const run = await trial.start();
    await until(async () => (await trial.progress(run)) === 2 * trial.cases);
    silent.isOpen = true;
    await expectProven(trial, await trial.ended(run));
  });

  it.for(["writer", "judge"])(
    "that stays down for the %s ends the run, and a resume pays nothing twice",
    async (role, context) => {
      const trial = await newTrial(context, { cases: 60 });
      trial.isHurried = true;
      const mend = refuse(trial, ({ family }) => family === role && trial.paid[role] >= 5 && { status: 503 });
      const run = await trial.ended(await trial.start());
      expect(run).toMatchObject({ status: "ERROR", results: null, error: { code: "provider_unavailable" } });
      mend();
      await expectUnharmed(context, trial, await trial.resume(run), FAILED_ONCE);
      expectPaidOnce(trial);
    },
  );

  it("that refuses one request is not asked again, and the sample counts against the model", async (context) => {
    const trial = await newTrial(context, { assertions: [{ type: "completed" }, { type: "min_length", value: 1 }] });
    let refusals = 0;
    refuse(trial, ({ prompt }) => prompt === "Question 1?" && ++refusals && { status: 400 });
    const run = await trial.ended(await trial.start());
    await expectOneUnscored(trial, run, "request_rejected");
    expect(refusals).toBe(1);
    expect((await trial.api.get(`/v1/evals/${run.id}/gate?min_assertion_pass_rate=1`)).body.decision).toBe("fail");
  });

  it("that asks for a pause gets it", async (context) => {
    const trial = await newTrial(context);
    const tries = [];
    const pause = { status: 429, headers: { "retry-after": "2" } };
    refuse(trial, ({ prompt }) => prompt === "Question 1?" && tries.push(Date.now()) === 1 && pause);
    await expectUnharmed(context, trial, await trial.ended(await trial.start()));
    expect(tries[1] - tries[0]).toBeGreaterThanOrEqual(2000);
    expectPaidOnce(trial);
  });

  it("that revokes the key ends the run, which resumes with the new key", async (context) => {
    const trial = await newTrial(context, { pin: { api_key: "first-key" } });
    refuse(trial, ({ key }) => key === "first-key" && trial.paid.writer >= 5 && { status: 401 });
    const run = await trial.ended(await trial.start());
    expect(run).toMatchObject({ status: "ERROR", error: { code: "bad_key" } });
    await trial.api.pin("model", "writer-p0", { api_key: "second-key" });
    await expectUnharmed(context, trial, await trial.resume(run), FAILED_ONCE);
    expectPaidOnce(trial);
  });

  it("that is down gives way to its route's next, within each cap, and proves no pass", async (context) => {
    const trial = await newTrial(context, AUTO);
    await trial.api.pin("preferred", "writer-p0");
    await routeOver(trial, ["preferred", "model"]);
    trial.isHurried = true;
    trial.route = apart;
    refuse(trial, ({ model }) => model === "writer-p0" && { status: 503 });
    const peaks = watchSlots(trial, () => scheduler.wait(20));
    const run = await trial.ended(await trial.start());
    await expectProven(trial, run);
    const gate = await gateOnAssertions(trial, run);
    expect(gate.decision).not.toBe("pass");
    expect(JSON.stringify(gate)).toContain("12 fallback answers");
    expectPaidOnce(trial);
    expect(Math.max(peaks["writer-p0"], peaks[WRITER])).toBe(CAP);
  });

  it("that is over its rate limit is waited for, though its route has another model", async (context) => {
    const trial = await newTrial(context, { baseline_model: { model: "auto", label: "model" }, concurrency: 16 });
    await trial.api.pin("strong", "writer-p100");
    await routeOver(trial, ["model", "strong"]);
    let inFlight = 0;
    trial.intercept((operation, proceed) => {
      if (!isCallTo("writer")(operation) || callOf(operation).model !== WRITER) return proceed();
      if (inFlight === 2) return Promise.resolve(new Response("{}", { status: 429 }));
      inFlight++;
      return proceed().finally(() => inFlight--);
    });
    await expectUnharmed(context, trial, await trial.ended(await trial.start()));
    expectPaidOnce(trial);
  });

  it.for([
    [402, false],
    [413, true],
  ])("that answers %i gives way, and the next model's answers can pass: %s", async ([status, canPass], context) => {
    const trial = await newTrial(context, { cases: CAP, ...AUTO });
    await trial.api.pin("preferred", "writer-p0");
    await routeOver(trial, ["preferred", "model"]);
    refuse(trial, ({ model }) => model === "writer-p0" && { status });
    const run = await trial.ended(await trial.start());
    expectPaidOnce(trial);
    const gate = await gateOnAssertions(trial, run);
    expect(gate.decision === "pass", JSON.stringify(gate)).toBe(canPass);
  });

  it.for(Object.keys(ONE_SLOT).flatMap((how) => BOTH_LIMITS.map((limits) => [how, limits])))(
    "with one slot, which %s, scores every sample (%s)",
    async ([how, limits], context) => {
      const trial = await newTrial(context, { concurrency: undefined, pin: { timeout_seconds: 0.7 } });
      await trial.api.pin("judge", JUDGE, { price: { input: 1, output: 2 }, timeout_seconds: 0.7 });
      Object.assign(trial, { limits, isHurried: true });
      ONE_SLOT[how](trial);
      await expectUnharmed(context, trial, await trial.ended(await trial.start()));
    },
  );

  it("that always fails on one prompt leaves only that one unscored", async (context) => {
    const trial = await newTrial(context, {
      cases: 30,
      assertions: [{ type: "completed" }, { type: "min_length", value: 1 }],
    });
    trial.isHurried = true;
    refuse(trial, ({ prompt }) => prompt === "Question 1?" && { status: 500 });
    await expectOneUnscored(trial, await trial.ended(await trial.start()), "unavailable");
  });

  it.for(BOTH_LIMITS)("is hung up on at a cancel, and those calls count as unpriced (%s)", async (limits, context) => {
    const trial = await newTrial(context, { cases: 60, concurrency: 16 });
    trial.limits = limits;
    const server = await hang(trial, SILENCES["before its headers"], () => trial.paid.writer >= 16);
    holdBack(trial, ({ method, args }) => method === "sync" && args[0].stage === "judge");
    const run = await trial.start();
    await until(async () => (await server.requests()).length === 16);
    await trial.api.post(`/v1/evals/${run.id}/cancel`);
    const usage = await until(async () => await trial.usage(run).then((total) => total?.unpriced_calls && total));
    expect(usage).toMatchObject({ calls: 32, unpriced_calls: 16, cost_usd: null });
    expect(usage.priced_cost_usd).toBeGreaterThan(0);
    await until(async () => (await server.requests()).every(({ closed }) => closed));
  });
});
