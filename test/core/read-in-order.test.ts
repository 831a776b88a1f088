import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readInOrder } from "../../src/platform/overlap.ts";

test("results keep their order, and no more are held than asked", async () => {
  let [held, most] = [0, 0];
  const read = (wait) => {
    most = Math.max(most, ++held);
    return sleep(wait, wait);
  };
  const results = [];
  for await (const result of readInOrder([9, 1, 5, 0, 3], 3, read)) {
    results.push(result);
    held--;
  }
  expect([results, most]).toEqual([[9, 1, 5, 0, 3], 3]);
});

test("a failure comes after the results before it", async () => {
  const results = readInOrder([5, 0, 0], 3, (wait) => (wait ? sleep(wait, wait) : Promise.reject(new Error("lost"))));
  expect((await results.next()).value).toBe(5);
  await expect(results.next()).rejects.toThrow("lost");
});
