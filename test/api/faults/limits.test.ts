import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { routes } from "../../../src/api/routes.ts";
import { newWorkspace, providerUrl, root } from "../../support/api.ts";
import { invoke } from "../../support/bindings.ts";
import { range } from "../../support/evals.ts";
import { breaches } from "../../support/production-limits.ts";
import { takeBadPlans } from "../../support/query-plans.ts";

const asWorker = (work) => invoke({ handler: "test" }, work);
const query = (sql, ...params) => env.DB.prepare(sql).bind(...params);
const send = (count, bytes) => env.GENERATE.sendBatch(range(count).map(() => ({ body: "x".repeat(bytes) })));

describe("every test in the Worker's runtime", () => {
  it.for(
    Object.entries({
      d1BoundParameters: () => query(`select 1 in (${range(101).fill("?")})`, ...range(101)).all(),
      d1RowBytes: () => query("select ?", "é".repeat(1_000_001)).all(),
      d1StatementBytes: () => query(`select '${"x".repeat(100_000)}'`).all(),
      d1QueriesPerInvocation: () => env.DB.batch(range(1001).map(() => query("select 1"))),
      queueMessagesPerSend: () => send(101, 1),
      queueMessageBytes: () => send(1, 128_001),
      queueBytesPerSend: () => send(3, 100_000),
      connectionsAwaitingHeaders: () => Promise.all(range(7).map(async () => (await fetch(providerUrl)).text())),
    }),
  )("fails past %s", async ([limit, exceed]) => {
    await expect(asWorker(exceed)).rejects.toThrow(limit);
    expect(breaches.splice(0)).toHaveLength(1);
  });

  it("is refused a second write to a key within a second", async () => {
    const put = () => env.CONTENT_GLOBAL.put("written twice", "");
    await expect(asWorker(() => Promise.all([put(), put()]))).rejects.toThrow(/same object/);
  });

  it.for([
    [`select 1 from "runs" where "runs"."finished_at" = 'x'`, /scans a table/],
    [`select 1 from "runs" where "runs"."workspace_id" = 'x' and "runs"."finished_at" = 'x' limit 1`, /whole index/],
    [`select 1 from "runs" where "runs"."workspace_id" = 'x' order by finished_at limit 1`, /whole index/],
  ])("fails on %s", async ([sql, fault]) => {
    await asWorker(() => query(sql).all());
    expect(await takeBadPlans()).toEqual([expect.stringMatching(fault)]);
  });
});

// The plans are checked after the test, as after any other.
it("has an index for each filter of each list", async () => {
  const api = await newWorkspace({ logging: true });
  const lists = Object.values(routes)
    .flat()
    .filter(({ method, path, query }) => method === "get" && !path.includes("{") && query?.shape.cursor);
  expect(lists.length).toBeGreaterThan(10);
  for (const { path, query, scope } of lists) {
    const filters = Object.entries(query.shape).map(([name, field]) => {
      const values = name === "project_id" ? ["prj_default"] : [field.unwrap?.().options?.[0], "1", "7d"];
      return `${name}=${values.find((value) => typeof value === "string" && field.safeParse(value).success)}`;
    });
    const caller = scope === "root" ? root : api;
    for (const filter of filters) expect((await caller.get(`${path}?${filter}`)).status, `${path}?${filter}`).toBe(200);
  }
});
