import { expect, test } from "vitest";
import { expectAccessible, expectText, openDashboard, press, region } from "./page.ts";
import { newWorkspace, times } from "./workspace.ts";

test("logs are filtered by tag, time and id, read as text, and erased", async () => {
  const { api, key } = await newWorkspace();
  const rows = times(30, (n) => ({
    ...{ request_id: `a/b ${n}`, tag: n % 2 ? "odd" : "even", created_at: Date.UTC(2024, 0, n + 1, 12) },
    ...{ messages: [{ role: "user", content: `Question ${n}?` }], response: `<img src=x> ${n}` },
    ...{ params: { temperature: 0.5 }, metadata: { topic: "<b>refunds</b>" } },
  }));
  await api.post("/v1/logs/import", { body: { rows } });
  const page = await openDashboard(key, "/logs", { timezoneId: "Asia/Tokyo", refusals: [404] });
  const shown = page.getByRole("table").getByRole("button");
  await press(page, "Show more");
  await expect.poll(() => shown.count()).toBe(30);
  await page.getByLabel("Tag").fill("odd");
  await page.getByLabel("From").fill("2024-01-04T21:00");
  await page.getByLabel("Until").fill("2024-01-08T21:00");
  await expectText(shown, /^Question 5\? Question 3\?$/);

  await page.getByLabel("Request id").fill("a/b 8");
  await expectText(shown, /^Question 8\?$/);
  await shown.click();
  await expectText(region(page, "Transcript"), /Question 8\?.*<img src=x> 8/);
  await expectText(page.getByRole("dialog"), /temperature 0\.5.*topic <b>refunds<\/b>/);
  await expectAccessible(page);
  await press(page, "Erase");
  await press(page.getByRole("dialog", { name: "Erase this log?" }), "Erase");
  await expectText(page.getByRole("main"), "No such logs");
  expect(await Array.fromAsync(api.list("/v1/logs"))).toHaveLength(29);
});
