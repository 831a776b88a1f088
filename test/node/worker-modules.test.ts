// The API tests load the Worker's source file by file. These load each module of its bundle, as a deployment does.
import { expect, onTestFinished, test } from "vitest";
import { startWireServer } from "../support/wire-server.ts";
import { sharedServer } from "./cli-support.ts";

test("the bundle holds every schema of the reference", async () => {
  const { server } = await sharedServer();
  expect(await (await fetch(`${server.url}/openapi.json`)).json()).toHaveProperty(["paths", "/v1/evals"]);
});

test.each(["anthropic", "gemini"])("the bundle calls %s, and runs a script on its answer", async (provider) => {
  const [{ client }, wire] = await Promise.all([sharedServer(), startWireServer()]);
  onTestFinished(wire.close);
  const base_url = `${wire.url}/${provider}`;
  await fetch(base_url, { method: "PUT", body: JSON.stringify({ text: "Paris" }) });
  const body = { provider, base_url, upstream_model: "upstream", api_key: "a-key-for-tests" };
  await client.put("/v1/models/{name}", { params: { name: "model" }, body });
  const assertions = [{ type: "javascript", value: "output === 'Paris'" }];
  const { run } = await client.evaluate([{ input: "Capital of France?" }], ["model"], {
    assertions,
    gate: { min_assertion_pass_rate: 1 },
  });
  expect(run.results.per_model[0].assertion_pass_rate).toBe(1);
});
