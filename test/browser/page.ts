import { join } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { chromium } from "playwright-core";
import { expect, inject, onTestFinished } from "vitest";
import { assay, scratchFolder } from "../node/support.ts";
import { url } from "./workspace.ts";

/**
 * A page in a fresh profile. The test fails if it logs an error, asks another origin for anything, or puts a key in
 * a URL. Chromium logs each refused request as an error, so a test lists the statuses that it provokes in `refusals`.
 */
export async function newPage({ refusals = [], ...options } = {}) {
  const browser = await chromium.connect(inject("servers").browserUrl);
  const page = await (await browser.newContext({ baseURL: url, ...options })).newPage();
  page.setDefaultTimeout(20_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    const status = Number(/^Failed to load resource: .* status of (\d+)/.exec(message.text())?.[1]);
    if (message.type() === "error" && !refusals.includes(status)) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== url || request.url().includes("assay_sk_")) faults.push(request.url());
  });
  onTestFinished(async () => {
    await browser.close();
    expect(faults).toEqual([]);
  });
  return page;
}

/** Signs in by link, then goes to `path`. */
export async function openDashboard(key, path = "/runs", options = {}) {
  const page = await newPage(options);
  await page.goto(`/#key=${key}`);
  await page.getByRole("heading", { level: 1 }).waitFor();
  await visit(page, path);
  return page;
}

export const visit = (page, path) => page.goto(`/#${path}`);

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

export const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).click();

/** Chooses from the list of a field that also takes typing. */
export async function pick(page, field, option) {
  await page.getByRole("combobox", { name: field }).click();
  await page.getByRole("option", { name: option, exact: true }).click();
  await page.keyboard.press("Tab");
}

export const region = (scope, name) => scope.getByRole("region", { name, exact: true });

/** Waits for the element's text, with its white space collapsed, to hold a string or match a pattern. */
export const expectText = (locator, expected) =>
  expect.poll(async () => (await locator.allInnerTexts()).join(" ").replace(/\s+/g, " ")).toMatch(expected);

/** No fault by WCAG 2.2 AA that axe can find, and nothing wider than the window. */
export async function expectAccessible(page) {
  await page.waitForFunction(
    () => !document.querySelector(".spinner, [data-loading]") && document.getAnimations().length === 0,
  );
  const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
  const { violations } = await new AxeBuilder({ page }).withTags(tags).setLegacyMode().analyze();
  const faults = violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
  );
  expect(faults, page.url()).toEqual([]);
  const tooWide = await page.$$eval(
    "html, [role=dialog]",
    (all) => all.filter((it) => it.scrollWidth > it.clientWidth).length,
  );
  expect(tooWide, page.url()).toBe(0);
}

/** Presses a button, and gives the path of the file that it saves. */
export async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, name)]);
  const path = join(scratchFolder(), file.suggestedFilename());
  await file.saveAs(path);
  return path;
}

export async function expectVerified(api, path) {
  const { verifier_key } = await api.get("/v1/audit/key");
  const { code, stdout, stderr } = await assay(["verify", path, "--key", verifier_key]).ended;
  expect(stdout, stderr).toMatch(/^Verified/);
  expect(code).toBe(0);
}

/** Labels the next `count` answers of the queue by keyboard, as the simulator marked them. */
export async function labelTruly(page, count) {
  for (let labelled = 0; labelled < count; labelled++) {
    const isGood = (await page.getByRole("article").innerText()).includes("[[good:");
    await page.keyboard.press(isGood ? "p" : "f");
  }
}
