import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { sweepDatasets } from "../../../src/content/datasets.ts";
import { sweepErasedLogs } from "../../../src/content/logs.ts";
import { injected, newTrial, PATIENCE_MS } from "../../support/faults.ts";
import { storedText } from "../../support/storage.ts";

const SECRET = "Only for erasing";

async function runOver(trial, sample_filters) {
  const run = await trial.ended(await trial.api.create("/v1/evals", { ...trial.request, sample_filters }));
  expect(run.status).toBe("DONE");
  return run;
}

/** Each stores the secret and a run's copy of it, and gives the path that erases them. */
const SUBJECTS = {
  async log(trial) {
    const texts = [SECRET, "Kept"];
    const rows = texts.map((content, n) => ({
      request_id: `r${n}`,
      messages: [{ role: "user", content }],
      response: "Yes",
    }));
    await trial.api.create("/v1/logs/import", { rows });
    const labels = [{ request_id: "r0", verdict: "pass", critique: SECRET }];
    await trial.api.create(`/v1/criteria/${trial.request.criterion_id}/labels`, { labels });
    await runOver(trial, {});
    return "/v1/logs/r0";
  },
  async dataset(trial) {
    const { id } = await trial.api.upload([{ input: SECRET }]);
    await runOver(trial, { dataset_id: id });
    return `/v1/evals/datasets/${id}`;
  },
  async run(trial) {
    const { id } = await trial.api.upload([{ input: SECRET }]);
    const run = await runOver(trial, { dataset_id: id });
    const { objects } = await env.CONTENT_GLOBAL.list({ prefix: `${trial.api.id}/datasets/` });
    await env.CONTENT_GLOBAL.delete(objects.map(({ key }) => key));
    return `/v1/evals/${run.id}/content`;
  },
};

const FINISHERS = {
  "a repeated request": async (trial, path) => expect((await trial.api.delete(path)).status).toBe(200),
  async "the next sweep"(trial) {
    await trial.cron();
    await sweepErasedLogs(env);
    await sweepDatasets(env);
  },
};

// One at a time, because the sweeps reach into every workspace.
describe.each(Object.keys(SUBJECTS))(
  "the erasure of a %s that dies after its commit",
  { timeout: PATIENCE_MS },
  (subject) => {
    it.for(Object.keys(FINISHERS))("blocks no run, and is finished by %s", async (finisher, context) => {
      const trial = await newTrial(context, { cases: 1 });
      const path = await SUBJECTS[subject](trial);
      let hasCommitted = false;
      const mend = trial.intercept((operation, proceed) => {
        if (operation.invocation.handler !== "fetch" || (operation.service !== "d1" && operation.service !== "r2"))
          return proceed();
        if (hasCommitted) return Promise.reject(injected());
        hasCommitted = operation.statements?.[0].params.some((value) => /^\w+\.\w*erased$/.test(value)) ?? false;
        return proceed();
      });
      expect((await trial.api.delete(path)).status).toBe(500);
      mend();
      expect(await storedText(trial.api.id)).toContain(SECRET);
      if (subject === "log") expect((await runOver(trial, {})).sample_count).toBe(1);

      await FINISHERS[finisher](trial, path);
      expect(await storedText(trial.api.id)).not.toContain(SECRET);
    });
  },
);
