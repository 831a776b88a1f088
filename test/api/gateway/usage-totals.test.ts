import { env } from "cloudflare:workers";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { usageWrites } from "../../../src/gateway/usage-store.ts";
import { newId } from "../../../src/platform/ids.ts";
import { database } from "../../../src/platform/tenant.ts";
import { newWorkspace } from "../../support/api.ts";

const iso = (time) => new Date(time).toISOString();

/** On and beside the edges of days, hours and minutes. */
const time = fc
  .tuple(fc.nat(3), ...[23, 59, 59_999].map((last) => fc.constantFrom(0, 1, last)))
  .map(([day, hour, minute, ms]) => Date.UTC(2026, 2, 1 + day, hour, minute, 0, ms));
const call = fc.record({
  at: time.map(iso),
  model: fc.constantFrom("a", "b"),
  input_tokens: fc.nat(1000),
  cost_usd: fc.constantFrom(null, 0, 0.25),
});

async function workspaceWithCalls() {
  const api = await newWorkspace();
  const shared = { workspace_id: api.id, project_id: "prj_default", eval_run_id: null, calls: 1, output_tokens: 1 };
  const calls = await fc.sample(call, { seed: 1, numRuns: 400 });
  const rows = calls.map((each) => ({ id: newId("req"), ...shared, ...each }));
  // Two writes overlap, as when one that landed is tried again.
  const db = database(env);
  await Promise.all([rows.slice(0, 300), rows.slice(200)].map((some) => db.batch(usageWrites(db, some))));
  return { api, rows };
}

it("totals exactly the calls in any range, each once", async () => {
  const { api, rows } = await workspaceWithCalls();
  const property = fc.asyncProperty(fc.tuple(time, time), async (bounds) => {
    const [since, until] = bounds.map(iso).sort();
    const inRange = rows.filter(({ at }) => at >= since && at < until);
    const sum = (field) => inRange.reduce((total, row) => total + row[field], 0);
    const { production, by_model } = (await api.get(`/v1/usage?since=${since}&until=${until}`)).body;
    expect(production).toMatchObject({
      calls: inRange.length,
      input_tokens: sum("input_tokens"),
      output_tokens: sum("output_tokens"),
      priced_cost_usd: sum("cost_usd"),
      unpriced_calls: inRange.filter(({ cost_usd }) => cost_usd === null).length,
    });
    for (const { model, calls } of by_model) expect(calls).toBe(inRange.filter((row) => row.model === model).length);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it("reads no single call for whole minutes, out to the last time that can be written", async () => {
  const { api } = await workspaceWithCalls();
  await env.DB.prepare("delete from usage where workspace_id = ?").bind(api.id).run();
  for (const query of ["", "since=2026-02-28T23:59Z", "since=0000-01-01&until=9999-12-31T23:59:59-01:00"]) {
    expect((await api.get(`/v1/usage?${query}`)).body.production.calls).toBe(400);
  }
});
