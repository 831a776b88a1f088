import { expect, test } from "vitest";
import { expectAccessible, expectText, follow, openDashboard, press, region, visit } from "./page.ts";
import { newWorkspace } from "./workspace.ts";

/** A template that was published under `evals_required`, after a suite passed it with `model`. */
async function servedBy(model) {
  const workspace = await newWorkspace({ writer: "echo", spare: "echo-spare" });
  const { api } = workspace;
  const project = (body) => api.patch("/v1/projects/{id}", { params: { id: "prj_default" }, body });
  const policy = await api.post("/v1/routing_policies", { body: { models: ["writer"] } });
  await project({ evals_required: true, dual_control: false, routing_policy_id: policy.id });
  const { id } = await api.post("/v1/templates", { body: { name: "Greeting", prompt: "{{ input }}" } });
  const suite = await api.post("/v1/evals/suites", {
    body: {
      ...{
        name: "Polite",
        template_id: id,
        dataset_id: (await workspace.upload([{ input: "hi", expected: "hi" }])).id,
      },
      ...{ models: [model], metrics: ["exact_match"], promote_if: { exact_match: { min: 1 } } },
    },
  });
  const run = await api.evals.wait((await api.post("/v1/evals/suites/{id}/runs", { params: { id: suite.id } })).id);
  const report = await api.post("/v1/evals/runs/{id}/report", { params: { id: run.id } });
  await api.post("/v1/templates/{id}/publish", { params: { id }, body: { report_id: report.id } });
  await project({ dual_control: true });
  return { ...workspace, id, reviewerKey: await workspace.keyFor("reviewer", ["approve"]) };
}

async function request(page) {
  await press(page, "Request approval");
  await press(page.getByRole("dialog"), "Request approval");
  await region(page, "Review").waitFor();
  return new URL(page.url()).hash.slice(1);
}

test("a pin is staged, tested and approved, but not once a colleague has staged another", async () => {
  const { api, key, reviewerKey } = await servedBy("writer");
  const params = { name: "writer" };
  const live = () => api.get("/v1/models/{name}", { params });
  const page = await openDashboard(key, "/settings/models", { refusals: [412] });
  await press(page, "Edit writer");
  await page.getByLabel("Upstream model").fill("echo-next");
  await press(page, "Save");
  await expectText(page.getByRole("alert"), /change what serves Greeting.*Choose “Stage it” above/);
  await page.getByRole("radio", { name: "Stage it" }).check();
  await press(page, "Save");
  await expectText(page.locator("ins"), /^Upstream model: echo-next$/);
  expect(await page.getByRole("button", { name: "Request approval" }).isDisabled()).toBe(true);
  await expectAccessible(page);
  await press(page, "Run it on this change");
  await expectText(region(page, "Going live"), "Polite passed this change");

  const reviewer = await openDashboard(reviewerKey, await request(page), { refusals: [409, 504] });
  await expectText(reviewer.getByRole("main"), /Pass: every threshold.*staged: writer/);
  const { provider, base_url, price } = await live();
  const other = { provider, base_url, price, upstream_model: "echo-other" };
  await api.put("/v1/models/{name}", { params, query: { stage: true }, body: other });
  await press(reviewer, "Approve and make live");
  await expectText(region(reviewer, "Decision"), "Something else has been staged");
  expect((await live()).upstream_model).toBe("echo");

  await press(page, "Withdraw the request");
  await press(page.getByRole("dialog"), "Withdraw the request");
  await expectText(region(page, "Decision"), /^Withdrawn/);
  await visit(page, "/settings/models");
  await follow(page, "A change is staged");
  await press(page, "Run it on this change");
  await expectText(region(page, "Going live"), "Polite passed this change");
  await visit(reviewer, await request(page));
  await expectText(reviewer.locator("ins"), /^Upstream model: echo-other$/);
  await api.put("/v1/models/{name}", { params, body: { ...other, upstream_model: "echo", timeout_seconds: 7 } });
  await press(reviewer, "Approve and make live");
  await expectText(reviewer.locator("del"), "silent for: 7 seconds");
  await press(reviewer, "I have read the new change");
  // The approval takes effect, and its reply is lost.
  await reviewer.route("**/approve", (route) => route.fetch().then(() => route.fulfill({ status: 504 })));
  await press(reviewer, "Approve and make live");
  await expectText(region(reviewer, "Review"), "Approved");
  expect(await live()).toMatchObject({ upstream_model: "echo-other", staged: null });
});

test("a policy that is forced live flags its template until a suite passes", async () => {
  const { key, id } = await servedBy("auto");
  const page = await openDashboard(key, "/settings/routing");
  await press(page, "New policy");
  await page.getByRole("combobox", { name: "Models" }).fill("spare");
  for (const key of ["Enter", "Tab"]) await page.keyboard.press(key);
  await press(page, "Save as a draft");
  await expectText(page.locator("del, ins"), /^writer spare$/);
  await press(page, "Override in an outage");
  await page.getByLabel("Reason").fill("The provider is down");
  await press(page, "Make it live now");
  await region(page, "Production uses this policy").waitFor();

  await visit(page, `/templates/${id}`);
  await expectText(page.getByRole("main"), /admin changed the routing policy by an override.*The provider is down/);
  await press(page, "Run it on version 1");
  await expectText(region(page, "Publishing"), /with auto \(spare\).*Polite passed/);
  await follow(page.getByRole("main"), "Templates");
  await expectText(page.getByRole("table"), "Version 1 Tested");
});
