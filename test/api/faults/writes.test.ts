// Fails each write of a run's life, before and after it takes effect, and each read that the engine makes.
//
// Nothing lists them. A run fails the first operation that it meets that no earlier run has failed in that way, and
// runs are started until one meets none.
import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import {
  auditTrail,
  expectPaidOnce,
  expectUnharmed,
  FAILED_ONCE,
  holdBack,
  injected,
  isCallTo,
  NO_STORAGE,
  newTrial,
  PATIENCE_MS,
  until,
} from "../../support/faults.ts";

/** The answers are allowed to be so long that a block holds only 11. */
const TWO_BLOCKS = { cases: 12, max_output_tokens: 200_000 };
const RUNS_AT_ONCE = 6;

const after = async (_, proceed) => {
  await proceed();
  throw injected();
};
const WAYS = { before: () => Promise.reject(injected()), after };
// A Durable Object's write throws if SQLite refuses it. If it fails on its way to the disk, the object is reset.
const STORAGE_WAYS = {
  before() {
    throw injected();
  },
  "reset before": ({ invocation }) => invocation.object.abort(),
  "reset after"({ invocation: { object } }, proceed) {
    const result = proceed();
    object.storage.sync().then(() => object.abort());
    return result;
  },
};

function waysToFail({ service, method, statements, invocation }) {
  const isRead = statements?.every(({ sql }) => /^\s*select/i.test(sql)) ?? ["get", "head", "list"].includes(method);
  if (service === "worker" || service === "fetch") return {};
  if (service === "storage") return isRead ? {} : STORAGE_WAYS;
  if (!isRead) return WAYS;
  return /^(queue|RunCoordinator)/.test(invocation.handler) ? { before: WAYS.before } : {};
}

/** The same in every run for the same step of its life. */
function nameOf({ service, method, args: [first], statements, invocation: { handler, input } }) {
  const key = [first, first?.prefix, first?.[0]].find((each) => typeof each === "string") ?? "";
  const target = statements?.map(({ sql }) => sql).join("; ") ?? key.replace(/(ws|evr)_\w+|[\w-]{16,}/g, "*");
  const stage = input?.queue ?? input?.stage ?? "";
  return `${handler} ${stage}: ${service} ${method} ${target}${first?.batch ? "with a batch" : ""}`;
}

const tried = new Set();

/** Fails one operation in a way that is new. `fault` gives which, once it has met one. */
function failSomethingNew(trial) {
  let fault = null;
  const stop = trial.intercept((operation, proceed) => {
    for (const [way, fail] of fault ? [] : Object.entries(waysToFail(operation))) {
      const name = `${nameOf(operation)} (${way})`;
      if (tried.has(name)) continue;
      tried.add(name);
      fault = name;
      return fail(operation, proceed);
    }
    return proceed();
  });
  return { stop, fault: () => fault };
}

/** Repeats a request that met a server error, as a client would. */
const insist = (request) => until(async () => await request().then((response) => response.status < 500 && response));

async function start({ api, request }) {
  const headers = { "idempotency-key": crypto.randomUUID() };
  return (await insist(() => api.post("/v1/evals", request, headers))).body;
}

/** The coordinator deletes the working files itself. The last sweep is for those that come later. */
async function sweep(trial, run) {
  await until(async () => !(await trial.files(run)).some((path) => path.startsWith("work/")));
  await until(async () => run.status !== "DONE" || (await trial.coordinatorStorage(run)).alarm === null);
  const sweepAt = env.DB.prepare("select sweep_at from runs where workspace_id = ? and id = ?").bind(
    trial.api.id,
    run.id,
  );
  while (await sweepAt.first("sweep_at")) await trial.sweep(run);
}

const FROZEN = ["claim.json", "lineage/0.jsonl", "lineage/1.jsonl"];
const KEPT = [...FROZEN, "content/0.jsonl", "content/1.jsonl"].sort();

async function expectFinished(context, trial, run, fault, trail?) {
  await expectUnharmed(context, trial, run, trail);
  expect(await trial.files(run)).toEqual(run.content_kept ? KEPT : FROZEN);
  expect(await trial.coordinatorStorage(run)).toEqual(NO_STORAGE);
  // After a reset, a consumer on a busy machine may be too late to claim its tasks again.
  if (!fault?.includes("reset")) expectPaidOnce(trial);
  expect((await trial.usage(run)).calls).toBeGreaterThanOrEqual(2 * trial.cases);
}

const finishes = async (trial) => trial.ended(await start(trial));

const LIVES = {
  "finishes and keeps its content": { logging: true, live: finishes, check: expectFinished },
  "finishes and does not keep its content": { logging: false, live: finishes, check: expectFinished },
  "fails and is resumed": {
    logging: true,
    async live(trial) {
      const mend = trial.intercept((operation, proceed) =>
        isCallTo("judge")(operation) ? Promise.resolve(new Response("", { status: 401 })) : proceed(),
      );
      const run = await finishes(trial);
      expect(run.error.code).toBe("bad_key");
      await Promise.all(trial.consumers);
      mend();
      await insist(() => trial.api.post(`/v1/evals/${run.id}/resume`));
      return trial.ended(run);
    },
    check: (context, trial, run, fault) => expectFinished(context, trial, run, fault, FAILED_ONCE),
  },
  "is cancelled": {
    logging: false,
    async live(trial) {
      const judges = holdBack(trial, isCallTo("judge"));
      const run = await start(trial);
      await until(async () => (await trial.progress(run)) === trial.cases);
      await insist(() => trial.api.post(`/v1/evals/${run.id}/cancel`));
      judges.isOpen = true;
      await until(async () => (await trial.usage(run))?.calls >= trial.cases);
      return trial.ended(run);
    },
    async check(_, trial, run) {
      expect(run).toMatchObject({ status: "CANCELLED", results: null });
      expect(await auditTrail(trial, run)).toEqual(["run.started", "run.cancelled"]);
      expect(await trial.files(run)).toEqual([]);
    },
  },
};

describe.concurrent("whichever operation fails", { timeout: 2 * PATIENCE_MS }, () => {
  it.for(Object.entries(LIVES))("a run %s", async ([, { logging, live, check }], context) => {
    async function liveUntilNothingIsNew() {
      const trial = await newTrial(context, { logging, ...TWO_BLOCKS });
      for (let lives = 1; ; lives++) {
        Object.assign(trial.paid, { writer: 0, judge: 0 });
        const { stop, fault } = failSomethingNew(trial);
        try {
          const run = await live(trial);
          await Promise.all(trial.consumers);
          await sweep(trial, run);
          stop();
          await check(context, trial, run, fault());
          const { delimitedPrefixes } = await env.CONTENT_GLOBAL.list({
            prefix: `${trial.api.id}/runs/`,
            delimiter: "/",
          });
          expect(delimitedPrefixes.length).toBe(run.status === "DONE" ? lives : 0);
        } catch (cause) {
          throw new Error(`After a fault in ${fault()}`, { cause });
        }
        if (!fault()) return;
      }
    }
    await Promise.all(Array.from({ length: RUNS_AT_ONCE }, liveUntilNothingIsNew));
    for (const write of [
      "d1 query insert",
      "r2 put",
      "r2 delete",
      "queue sendBatch",
      "rpc sync",
      "storage exec insert",
    ])
      expect(
        [...tried].filter((name) => name.includes(write) && name.endsWith("after)")),
        write,
      ).not.toEqual([]);
  });
});
