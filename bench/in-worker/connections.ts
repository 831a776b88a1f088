import { expect, it } from "vitest";
import { questions } from "../../test/support/evals.ts";
import { callOf, newTrial, until, watchSlots } from "../../test/support/faults.ts";

const [CASES, CONCURRENCY, HEADERS_MS] = [3200, 64, 2000];

/** Cloudflare adds no consumer while a batch is being processed. */
function withoutAutoscaling(trial) {
  const [deliver, last] = [trial.deliver.bind(trial), {}];
  trial.deliver = (messages) => {
    const [{ queue }] = messages;
    last[queue] = Promise.resolve(last[queue]).then(() => deliver(messages));
  };
}

it("times a large run, and a small one behind it", async (context) => {
  const trial = await newTrial(context, { cases: CASES, concurrency: CONCURRENCY });
  const sample_filters = { dataset_id: (await trial.api.upload(questions(4, " small"))).id };
  let smallCalledAt = 0;
  withoutAutoscaling(trial);
  watchSlots(trial, (operation) => {
    if (callOf(operation).prompt.includes("small")) smallCalledAt ||= Date.now();
    return scheduler.wait(HEADERS_MS);
  });

  const startedAt = Date.now();
  const large = await trial.start();
  await until(() => trial.paid.judge >= 3 * CONCURRENCY);
  const smallStartedAt = Date.now();
  await trial.ended(await trial.api.create("/v1/evals", { ...trial.request, sample_filters }));
  expect((await trial.ended(large)).status).toBe("DONE");
  const seconds = (Date.now() - startedAt) / 1000;
  expect(trial.paid).toEqual({ writer: CASES + 4, judge: CASES + 4 });

  const [rate, ideal] = [CASES / seconds, CONCURRENCY / (HEADERS_MS / 1000)];
  const lines = [
    `${CASES} judged cases at concurrency ${CONCURRENCY}, with headers after ${HEADERS_MS} ms`,
    `Cases a second, from start to results: ${rate.toFixed(1)} of ${ideal}, a ratio of ${(rate / ideal).toFixed(3)}`,
    `A 4-case run's wait for its first call: ${((smallCalledAt - smallStartedAt) / 1000).toFixed(2)} s`,
  ];
  console.log(lines.join("\n"));
});
