import { expect, test } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { expectAccessible, expectText, follow, openDashboard, press, region } from "./page.ts";
import { newWorkspace, providerUrl, url } from "./workspace.ts";

const tab = (page, name) => page.getByRole("tab", { name }).click();

test("editing a model keeps what was not touched, and adding one replaces none", async () => {
  const { api, key } = await newWorkspace();
  const params = { name: "local" };
  const kept = { params: { temperature: 0 }, timeout_seconds: 7 };
  const body = {
    provider: "openai_compatible",
    base_url: providerUrl,
    upstream_model: "echo",
    api_key: "secret",
    ...kept,
  };
  await api.put("/v1/models/{name}", { params, body });
  const page = await openDashboard(key, "/settings");
  await press(page, "Edit local");
  await page.getByLabel("tokens in").fill("0.25");
  await page.getByLabel("tokens out").fill("2");
  await page.getByText("More settings").click();
  await page.getByLabel("read from cache").fill("0.1");
  await page.getByLabel("Ask the provider to stream").uncheck();
  await expectAccessible(page);
  await press(page, "Save");
  await expectText(region(page, "Models"), "$0.25 in, $2.00 out");
  const edited = { price: { cache_read: 0.1 }, stream: false, has_api_key: true };
  expect(await api.get("/v1/models/{name}", { params })).toMatchObject({ ...kept, ...edited });

  await press(page, "Add a model");
  await page.getByLabel("Name").fill("local");
  await page.getByLabel("Upstream model").fill("another");
  await press(page, "Save");
  await expectText(page.getByRole("alert"), "local is taken");
});

test("a model that someone else has just changed is not deleted unseen", async () => {
  const { api, key } = await newWorkspace();
  const pin = (upstream_model) =>
    api.put("/v1/models/{name}", {
      params: { name: "local" },
      body: { provider: "openai_compatible", base_url: providerUrl, upstream_model },
    });
  await pin("echo");
  const page = await openDashboard(key, "/settings");
  await press(page, "Delete local");
  await pin("script-theirs");
  const dialog = page.getByRole("dialog", { name: "Delete local?" });
  await press(dialog, "Delete");
  await expectText(page.getByRole("alert"), "Someone else has just changed this");
  await page.getByText("script-theirs").waitFor();
  await press(dialog, "Delete");
  await dialog.waitFor({ state: "hidden" });
  await expect(api.get("/v1/models/{name}", { params: { name: "local" } })).rejects.toMatchObject({ status: 404 });
});

test("an admin issues and revokes a key, turns logging off, and switches project", async () => {
  const { api, key, upload } = await newWorkspace();
  await upload([{ input: "In the default project" }]);
  const page = await openDashboard(key, "/settings/keys");
  await press(page, "Issue a key");
  await page.getByLabel("Actor").fill("ci");
  await expectAccessible(page);
  await press(page, "Issue the key");
  const issued = new Assay({ url, apiKey: await page.getByLabel("The new key").inputValue() });
  expect((await issued.get("/v1/workspace")).caller).toEqual({ actor: "ci", scopes: ["evals:read"] });
  await press(page, "Close");
  await press(page, "Revoke the key of ci");
  await press(page, "Revoke");
  await expect.poll(async () => (await api.get("/v1/keys")).data.map(({ actor }) => actor)).toEqual(["admin"]);

  await tab(page, "Logging");
  await page.getByRole("switch", { name: "Keep prompts and answers" }).click();
  await expect.poll(async () => (await api.get("/v1/workspace")).request_logging).toBe(false);

  await tab(page, "Projects");
  await press(page, "New project");
  await page.getByLabel("Name").fill("Europe");
  await page.getByLabel("Region").selectOption("eu");
  await press(page, "Save");
  await press(page, "Edit Europe");
  await page.getByLabel("Evals required").check();
  await page.getByLabel("Retention").fill("3");
  await page.getByLabel("erases what is older than 3 days").check();
  await page.getByLabel("Retention").fill("30");
  await press(page, "Save");
  expect(await page.locator("input:invalid").count()).toBe(1);
  await page.getByLabel("erases what is older than 30 days").check();
  await press(page, "Save");
  await expectText(region(page, "Projects"), /Europe \S+ eu On On Off On 30 days/);
  await page.getByRole("combobox", { name: "Project" }).selectOption({ label: "Europe" });
  await follow(page, "Datasets");
  await expectText(page.getByRole("main"), "No datasets in this project");
});
