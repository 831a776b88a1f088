import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { sharedServer } from "./cli-support.ts";
import { follow } from "./docs-support.ts";

test("the guide publishes a template, and promotes another model under it", async () => {
  const { env, provider, client } = await sharedServer();
  const filled = { "http://127.0.0.1:8788/v1": provider.url, "examples/": join(PACKAGE_ROOT, "examples/") };
  await follow("guides/publish.md", { env, filled });
  const template = await client.get("/v1/templates/{id}", { params: { id: "tpl_contract_summary" } });
  expect(template.serving).toMatchObject({ status: "tested", models: ["writer"] });
  const model = await client.get("/v1/models/{name}", { params: { name: "writer" } });
  expect(model).toMatchObject({ upstream_model: "simulated-reviewer-small", staged: null });
}, 240_000);
