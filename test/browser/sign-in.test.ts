import { expect, test } from "vitest";
import { expectAccessible, expectText, follow, newPage, openDashboard, press, region, visit } from "./page.ts";
import { newWorkspace } from "./workspace.ts";

test("the form refuses an unknown key in the API's words, and signs in with a good one", async () => {
  const { key } = await newWorkspace();
  const page = await newPage({ refusals: [401] });
  await page.goto("/#/datasets");
  await page.getByLabel("API key").fill("assay_sk_unknown");
  await page.keyboard.press("Enter");
  await expectText(page.getByRole("alert"), "This API key is unknown or revoked.");
  await expectAccessible(page);

  await page.getByLabel("API key").fill(` ${key} `);
  await press(page, "Sign in");
  await expectText(page.getByRole("main"), "No datasets yet");
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(key);

  await press(page, "Sign out");
  await page.reload();
  await expectText(page.getByRole("heading"), "Sign in");
});

test("a link signs in, and leaves its key in neither the address nor the tab's history", async () => {
  const [first, second] = [await newWorkspace(), await newWorkspace()];
  await first.upload([{ input: "Only in the first" }]);
  const page = await openDashboard(first.key, "/datasets");
  await expectText(page.getByRole("table"), "cases.json");

  // The page is open already, so this link changes only the fragment.
  await page.goto(`/#key=${second.key}`);
  await expectText(page.getByRole("main"), "No runs yet");
  await follow(page, "Datasets");
  await expectText(page.getByRole("main"), "No datasets yet");
  const history = await page.evaluate(() => navigation.entries().map(({ url }) => url));
  expect(history.length).toBeGreaterThan(2);
  expect(history.join()).not.toContain("key=");
});

test("a key is kept for other tabs only on request", async () => {
  const page = await newPage();
  await page.goto("/");
  await page.getByLabel("API key").fill((await newWorkspace()).key);
  await page.getByLabel("Stay signed in").check();
  await press(page, "Sign in");
  await expectText(page.getByRole("heading"), "Runs");
  const tab = await page.context().newPage();
  await tab.goto("/");
  await press(tab, "Sign out");
  await expectText(page.getByRole("heading"), "Sign in");
});

test("an open tab is signed out when its key is revoked, and keeps nothing", async () => {
  const { api, upload } = await newWorkspace();
  const { id } = await upload([{ input: "A private prompt" }]);
  const key = await api.post("/v1/keys", { body: { actor: "leaver", scopes: ["evals:write"] } });
  const page = await openDashboard(key.secret, `/datasets/${id}`, { refusals: [401] });
  await expectText(region(page, "Cases"), "A private prompt");
  await api.delete("/v1/keys/{id}", { params: { id: key.id } });
  await expect
    .poll(() => page.getByRole("alert").allInnerTexts(), { timeout: 40_000 })
    .toEqual([expect.stringMatching(/revoked/)]);
  expect(await page.content()).not.toContain("A private prompt");
  expect(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).not.toContain(key.secret);
});

test("what a key's scopes forbid is explained, and never requested", async () => {
  const { keyFor, run } = await newWorkspace();
  const { id } = await run({ baseline_model: "__stored__", assertions: [{ type: "json_valid" }] }, [
    { input: "Private", output: "Secret" },
  ]);
  const page = await openDashboard(await keyFor("ci", ["evals:read"]));
  await page.getByRole("button", { name: "New run" }).focus();
  await expectText(page.getByRole("tooltip"), "needs a key with the scope evals:write");
  await page.keyboard.press("Enter");
  expect(await page.getByRole("dialog").count()).toBe(0);

  await visit(page, "/settings/keys");
  await expectText(page.getByRole("tabpanel"), "a key that has the scope admin");
  await visit(page, `/runs/${id}`);
  await page.getByRole("tab", { name: "Samples" }).click();
  await expectText(page.getByRole("tabpanel"), /scope content:read.*Fails json_valid/);
  expect(await page.content()).not.toContain("Secret");

  await page.goto(`/#key=${await keyFor("service", ["inference"])}`);
  await expectText(page.getByRole("main"), "a key that has the scope evals:read");
  await follow(page, "Settings");
  await expectText(region(page, "Models"), "No models yet");
});

test("the API reference renders, and tries a request, with nothing from another origin", async () => {
  const page = await newPage();
  await page.goto("/docs");
  await page.getByText("Check that the server is ready").click();
  await press(page, "Execute");
  await expectText(page.locator(".live-responses-table"), /200.*"status": ?"ok"/);
  await page.locator("#operations-Runs-post_v1_evals .opblock-summary-control").click();
  await expectText(page.getByRole("main"), "baseline_model");
});
