// Whatever befalls the cron or the webhook, each period is run once and each alert arrives.
import { env } from "cloudflare:workers";
import { describe, expect, it, vi } from "vitest";
import { MAX_FAILED_WAKES, MONITORS_PER_MINUTE } from "../../../src/core/limits.ts";
import { recoverRuns } from "../../../src/engine/recovery.ts";
import { newWorkspace } from "../../support/api.ts";
import { allRows } from "../../support/audit.ts";
import { intercept } from "../../support/bindings.ts";
import { calibratedCriterion, range, settled } from "../../support/evals.ts";
import { injected, isCommitOf, PATIENCE_MS, until } from "../../support/faults.ts";
import { FAILING_STRICTLY, newMonitor, PASSING, RUN } from "../../support/monitors.ts";

vi.setConfig({ testTimeout: PATIENCE_MS });

async function monitored(context, fields?) {
  const api = await newWorkspace({ logging: true });
  const quiet = vi.spyOn(console, "error").mockImplementation(() => {});
  context.onTestFinished(() => quiet.mockRestore());
  return { api, monitor: await newMonitor(context, api, fields) };
}

/** Applies `rule` to what the cron does, until the function that it gives is called or the test ends. */
function inCron(context, rule) {
  const stop = intercept((operation, proceed) =>
    operation.invocation.handler === "scheduled" && operation.service !== "worker"
      ? rule(operation, proceed)
      : proceed(),
  );
  context.onTestFinished(stop);
  return stop;
}

const isWrite = ({ service, method, statements }) =>
  statements ? statements.some(({ sql }) => !/^\s*(select|with)/i.test(sql)) : service !== "r2" || method !== "get";

/** Runs the cron each minute until the period has been run, recorded and reported. */
async function minutesUntilIdle(api, monitor) {
  await until(async () => {
    await recoverRuns(env);
    await monitor.cron().catch(() => {});
    const { running, due_at, deliver_at } = await monitor.stored();
    if (running) await api.get(`/v1/evals/${JSON.parse(running).run_id}?wait=1`);
    if (!running && !deliver_at && due_at > new Date().toISOString()) return true;
    await monitor.skip(1);
  });
}

/** Expects one run for each period, and an alert for each in order. A repeated post has the same id and body. */
async function expectEachOnce(api, monitor, states) {
  const periods = await monitor.periods();
  expect(periods.map(({ state, sample_count }) => [state, sample_count])).toEqual(states.map((state) => [state, 40]));
  const runIds = periods.map(({ run_id }) => run_id);
  expect((await api.get("/v1/evals?limit=1000")).body.data.map(({ id }) => id)).toEqual(runIds.toReversed());
  const alerts = [...new Set((await monitor.alerts()).map((alert) => JSON.stringify(alert)))].map(JSON.parse);
  expect(alerts.map(({ data }) => [data.state, data.run_id])).toEqual(states.map((state, n) => [state, runIds[n]]));
  const checked = (await allRows(api)).filter(({ type }) => type === "monitor.checked");
  expect(checked.map(({ data }) => data.run_id)).toEqual(runIds);
}

/** Periods fail and pass by turns, so that each has an alert. Gives the state that this one should end in. */
async function nextPeriod(monitor, number) {
  await monitor.traffic(number % 2 ? PASSING : FAILING_STRICTLY);
  await monitor.skip(60);
  return number % 2 ? "ok" : "alerting";
}

describe("the cron", () => {
  it.for(["fails before", "fails after", "is killed after"])(
    "loses nothing if it %s any write",
    async (way, context) => {
      const { api, monitor } = await monitored(context);
      const states = [];
      // The nth period is struck at its nth write, until one has no such write.
      for (let struck = true; struck; ) {
        let [writes, victim] = [0, null];
        const stop = inCron(context, async (operation, proceed) => {
          if (way === "is killed after" && operation.invocation === victim) throw injected();
          if (!isWrite(operation) || ++writes !== states.length) return proceed();
          victim = operation.invocation;
          if (way !== "fails before") await proceed();
          throw injected();
        });
        states.push(await nextPeriod(monitor, states.length));
        await minutesUntilIdle(api, monitor);
        stop();
        struck = victim !== null;
      }
      expect(states.length).toBeGreaterThan(10);
      await expectEachOnce(api, monitor, states);
    },
  );

  it("runs a period once and posts its alert once, when it is doubled and checks are requested too", async (context) => {
    const { api, monitor } = await monitored(context);
    const states = [];
    for (const number of range(6)) {
      states.push(await nextPeriod(monitor, number));
      const rivals = number < 2 ? [monitor.cron] : [monitor.cron, monitor.check];
      await until(async () => {
        await Promise.all([...rivals, ...rivals, ...rivals].map((rival) => rival()));
        const { running, deliver_at } = await monitor.stored();
        return !running && !deliver_at;
      });
    }
    await expectEachOnce(api, monitor, states);
    expect(await monitor.alerts()).toHaveLength(states.length);
  });

  it.for(["run.started", "monitor.checked"])(
    "changes nothing if it stalls at %s and is overtaken",
    async (type, context) => {
      const { api, monitor } = await monitored(context);
      let [isStalled, isReleased] = [false, false];
      inCron(context, async (operation, proceed) => {
        if (isStalled || !isCommitOf(type)(operation)) return proceed();
        isStalled = true;
        await until(() => isReleased);
        return proceed();
      });
      const states = [await nextPeriod(monitor, 0)];
      const slow = until(() => monitor.cron().then(() => isStalled));
      await until(() => isStalled);
      await minutesUntilIdle(api, monitor);
      states.push(await nextPeriod(monitor, 1));
      await minutesUntilIdle(api, monitor);
      isReleased = true;
      await slow;
      await expectEachOnce(api, monitor, states);
      expect((await monitor.get()).state).toBe("ok");
    },
  );

  it("covers a long stop with one period, and keeps to its schedule", async (context) => {
    const { api, monitor } = await monitored(context);
    await monitor.traffic(FAILING_STRICTLY);
    await monitor.skip(10 * 60 + 30);
    const { next_check_at } = await monitor.get();
    await monitor.cron();
    expect(Date.parse((await monitor.get()).next_check_at) - Date.parse(next_check_at)).toBe(10 * 3_600_000);
    await minutesUntilIdle(api, monitor);
    await expectEachOnce(api, monitor, ["alerting"]);
  });

  it("says that the monitor is broken if storage keeps its run from starting", async (context) => {
    const { monitor } = await monitored(context);
    inCron(context, (operation, proceed) =>
      isCommitOf("run.started")(operation) ? Promise.reject(injected()) : proceed(),
    );
    await nextPeriod(monitor, 0);
    for (const minute of range(MAX_FAILED_WAKES)) {
      expect([minute, (await monitor.get()).state]).toEqual([minute, "unknown"]);
      await monitor.cron();
      await monitor.skip(1);
    }
    expect(await monitor.alertTypes()).toEqual(["monitor.broken"]);
  });

  it("serves more monitors than fit in a minute, within half of Cloudflare's queries", async (context) => {
    const { api, monitor } = await monitored(context);
    const others = await Promise.all(range(MONITORS_PER_MINUTE + 1).map(() => newMonitor(context, api)));
    const all = [monitor, ...others];
    await monitor.traffic(FAILING_STRICTLY);
    await Promise.all(all.map(({ skip }) => skip(60)));
    const queries = new Map();
    inCron(context, ({ invocation, statements = [] }, proceed) => {
      queries.set(invocation, (queries.get(invocation) ?? 0) + statements.length);
      return proceed();
    });
    await until(async () => {
      await monitor.cron();
      return (await Promise.all(all.map(({ alerts }) => alerts()))).every(({ length }) => length === 1);
    });
    expect(Math.max(...queries.values())).toBeLessThan(500);
  });
});

describe("a run in progress", () => {
  async function started(context) {
    const api = await newWorkspace({ logging: true });
    await api.pin("slow", "writer-p100-ms500");
    const run = { ...RUN, baseline_model: "slow" };
    const monitor = await newMonitor(context, api, { run });
    await monitor.traffic(0, 20);
    const { running_run_id } = (await api.post(`${monitor.path}/check`)).body;
    return { api, monitor, run, running_run_id };
  }

  it("holds the next period back, and its pass does not count once the monitor asks more", async (context) => {
    const { api, monitor, run, running_run_id } = await started(context);
    await monitor.traffic(0, 20);
    expect((await api.post(`${monitor.path}/check`)).body.running_run_id).toBe(running_run_id);
    await api.patch(monitor.path, { run: { ...run, gate: { min_assertion_pass_rate: 0.99 } } });
    await settled(api, running_run_id);
    expect((await api.get(`/v1/evals/${running_run_id}/gate`)).body.decision).toBe("pass");
    expect(await monitor.periods()).toMatchObject([{ decision: "underpowered", state: "unknown" }]);
  });

  it("breaks the monitor if it is cancelled", async (context) => {
    const { api, monitor, running_run_id } = await started(context);
    await api.post(`/v1/evals/${running_run_id}/cancel`);
    await monitor.cron();
    expect(await monitor.alerts()).toMatchObject([
      { type: "monitor.broken", text: expect.stringMatching(/cancelled/) },
    ]);
  });

  it("gives no pass from results that were edited in the database", async (context) => {
    const { api, monitor, running_run_id } = await started(context);
    await settled(api, running_run_id);
    await env.DB.prepare("update runs set results = json_set(results, '$.edited', 1) where id = ?")
      .bind(running_run_id)
      .run();
    await monitor.cron();
    expect(await monitor.get()).toMatchObject({ state: "broken", reason: expect.stringMatching(/seal/) });
  });
});

it("a changed judge or a provider that refuses breaks a monitor, which keeps its alert meanwhile", async (context) => {
  const api = await newWorkspace({ logging: true });
  const { id: criterion_id } = await calibratedCriterion(api, "judge-tpr95-tnr95", { labels: 100 });
  const run = { baseline_model: "__stored__", criterion_id, gate: { min_pass_rate: 0.6 } };
  const monitor = await newMonitor(context, api, { run });
  const period = async () => {
    await monitor.traffic(0);
    return monitor.hour();
  };
  const { state, alerting_since } = await period();
  expect(state).toBe("alerting");

  await api.pin("judge", "judge-broke");
  expect(await period()).toMatchObject({ state: "broken", alerting_since, reason: expect.stringMatching(/calibr/) });
  await api.patch(monitor.path, { run: { ...run, gate: { min_observed_pass_rate: 0.6 } } });
  expect(await period()).toMatchObject({ state: "broken", reason: expect.stringMatching(/ended in an error/) });
  expect((await monitor.periods()).map(({ run_id }) => run_id !== null)).toEqual([true, false, true]);
  const [, broken, ...others] = await monitor.alerts();
  expect([broken.text, others]).toEqual([expect.stringMatching(/judge_not_trusted.*alert still stands/), []]);
});

describe("a webhook that is down", () => {
  it("gets every alert, in order, when it is back", async (context) => {
    const { api, monitor } = await monitored(context);
    const states = [];
    for (const [reply, error] of [
      [{ status: 500 }, /answered 500/],
      [{ status: null, ending: "drop" }, /could not be reached/],
      [{ status: null, ending: "hang" }, /did not answer in 15 seconds/],
      [{ status: 404 }, /answered 404/],
    ]) {
      await monitor.receiver.answer(reply);
      states.push(await nextPeriod(monitor, states.length));
      expect((await monitor.hour()).webhook_error).toMatch(error);
    }
    expect(new Set((await monitor.alerts()).map(({ id }) => id)).size).toBe(1);
    await monitor.receiver.answer({ status: 204 });
    await minutesUntilIdle(api, monitor);
    await expectEachOnce(api, monitor, states);
    expect((await monitor.get()).webhook_error).toBeNull();
  });

  it("is left alone for as long as it asks, up to an hour, and after a 410 until it is set again", async (context) => {
    const { api, monitor } = await monitored(context, { every: "1w" });
    const postsAfter = async (minutes) => {
      await monitor.skip(minutes);
      await monitor.cron();
      return (await monitor.alerts()).length;
    };
    await monitor.receiver.answer({ status: 429, headers: { "retry-after": "86400" } });
    await monitor.traffic(FAILING_STRICTLY);
    await monitor.check();
    await until(async () => (await monitor.get()).webhook_error);
    await monitor.receiver.answer({ status: 410 });
    expect([await postsAfter(50), await postsAfter(10), await postsAfter(24 * 60)]).toEqual([1, 2, 2]);

    await monitor.receiver.answer({ status: 200 });
    await api.patch(monitor.path, { webhook_url: monitor.receiver.url });
    await minutesUntilIdle(api, monitor);
    expect(await monitor.alerts()).toHaveLength(3);
    await expectEachOnce(api, monitor, ["alerting"]);
  });
});
