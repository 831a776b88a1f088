import { beforeAll, describe, expect, it } from "vitest";
import { routes } from "../../src/api/routes.ts";
import { SCOPES } from "../../src/platform/schema/tenancy.ts";
import { client, expectError, newWorkspace } from "../support/api.ts";
import { newCriterion, settled } from "../support/evals.ts";

// Every route is tested from the route list. A new kind of object fails here until `furnish` makes one.

const GRANTS = {
  "evals:read": ["evals:read"],
  "content:read": ["content:read"],
  "evals:write": ["evals:write", "evals:read", "content:read", "label"],
  label: ["label"],
  approve: ["approve", "evals:read", "content:read"],
  inference: ["inference"],
  admin: SCOPES,
};
const ROW_THAT_ONLY_THE_OWNER_HAS = "10";
const CONTENT = "confidential-words";

const monitorOf = (model) => ({
  name: "m",
  every: "1d",
  run: {
    baseline_model: { model, system: CONTENT },
    assertions: [{ type: "completed" }],
    gate: { min_assertion_pass_rate: 0.5 },
  },
});

/** A workspace with one of everything, and each one's id by the path segment that comes before it. */
async function furnish() {
  const api = await newWorkspace({ logging: true });
  await api.pin("owned-model", "echo");
  const idOf = async (path, body?) => (await api.create(path, body)).id;
  const criteria = (await newCriterion(api)).id;
  const datasets = (await api.upload([{ input: CONTENT, expected: "x" }])).id;
  const templates = await idOf("/v1/templates", { name: "t", prompt: `${CONTENT} {{input}}` });
  const rows = [{ request_id: "owned-log", messages: [{ role: "user", content: CONTENT }], response: CONTENT }];
  await api.create("/v1/logs/import", { rows });
  await api.create(`/v1/criteria/${criteria}/labels`, {
    labels: [{ request_id: "owned-log", verdict: "pass", critique: CONTENT }],
  });
  await api.post(`/v1/criteria/${criteria}/calibrate?wait=30`);
  const suite = {
    name: "s",
    template_id: templates,
    dataset_id: datasets,
    metrics: ["exact_match"],
    models: ["owned-model"],
  };
  const suites = await idOf("/v1/evals/suites", suite);
  const evals = (await settled(api, await idOf(`/v1/evals/suites/${suites}/runs`))).id;
  const judged = { baseline_model: "owned-model", criterion_id: criteria, sample_filters: { dataset_id: datasets } };
  const spot_checks = await idOf(`/v1/evals/${await idOf("/v1/evals?wait=30", judged)}/spot_checks`);
  const ids = {
    ...{ criteria, datasets, templates, suites, evals, spot_checks },
    workspaces: api.id,
    runs: evals,
    reports: await idOf(`/v1/evals/runs/${evals}/report`),
    approvals: (await api.post(`/v1/templates/${templates}/publish`)).body.id,
    keys: await idOf("/v1/keys", { actor: "reader", scopes: ["evals:read"] }),
    projects: await idOf("/v1/projects", { name: "p", pii_terms: [CONTENT] }),
    routing_policies: await idOf("/v1/routing_policies", { models: ["owned-model"] }),
    monitors: await idOf("/v1/monitors", monitorOf("owned-model")),
    models: "owned-model",
    logs: "owned-log",
    labels: "owned-log",
  };
  const byScope = Object.fromEntries(
    await Promise.all(SCOPES.map(async (scope) => [scope, await api.as(scope, [scope])])),
  );
  return { api, ids, byScope };
}

/** Valid bodies, so that a 404 comes from the id and a 400 cannot hide a leak. */
const bodies = ({ criteria, datasets, logs, models, projects, routing_policies, templates }) => ({
  "patch /v1/projects/{id}": [{ name: "x" }],
  "post /v1/projects": [
    { name: "x", judge_model: models },
    { name: "x", routing_policy_id: routing_policies },
  ],
  "post /v1/routing_policies": [{ models: [models] }],
  "post /v1/logs/import": [
    { project_id: projects, rows: [{ messages: [{ role: "user", content: "x" }], response: "x" }] },
  ],
  "post /v1/templates": [{ project_id: projects, name: "x", prompt: "x" }],
  "post /v1/templates/{id}/versions": [{ prompt: "x" }],
  "post /v1/criteria": [{ name: "x", judge_prompt: "x", judge_model: models }],
  "post /v1/criteria/{id}/labels": [{ labels: [{ request_id: logs, verdict: "fail" }] }],
  "post /v1/spot_checks/{id}/labels": [{ labels: [{ item_id: "itm_1", verdict: "fail" }] }],
  "post /v1/evals": [
    { baseline_model: "__stored__", criterion_id: criteria },
    { baseline_model: "__stored__", assertions: [{ type: "completed" }], sample_filters: { dataset_id: datasets } },
    { baseline_model: "__stored__", assertions: [{ type: "completed" }], template_id: templates },
  ],
  "post /v1/evals/suites": [{ name: "x", dataset_id: datasets, metrics: ["exact_match"], models: [models] }],
  "post /v1/monitors": [monitorOf(models)],
  "post /v1/chat/completions": [{ model: models, messages: [{ role: "user", content: "x" }] }],
  "post /v1/messages": [{ model: models, max_tokens: 9, messages: [{ role: "user", content: "x" }] }],
  "post /v1/responses": [{ model: models, input: "x" }],
  "post /v1/embeddings": [{ model: models, input: "x" }],
});

let owner: Awaited<ReturnType<typeof furnish>>;
let stranger: Awaited<ReturnType<typeof newWorkspace>>;
beforeAll(async () => {
  [owner, stranger] = await Promise.all([furnish(), newWorkspace({ logging: true })]);
}, 60_000);

const all = Object.values(routes).flat();

describe.each(all.map((route) => [`${route.method} ${route.path}`, route]))("%s", (name, route) => {
  const path = () =>
    route.path
      .replace("{version}", "1")
      .replace(/\/diff$/, `/diff?against=${owner.ids.evals}`)
      .replace("{seq}", ROW_THAT_ONLY_THE_OWNER_HAS)
      .replaceAll(/(\w+)\/{\w+}/g, (_, kind) => {
        expect(owner.ids).toHaveProperty(kind);
        return `${kind}/${owner.ids[kind]}`;
      });
  const call = (api, body?) => api.send(route.method.toUpperCase())(path(), body);

  it("refuses a request without a valid key", async () => {
    expectError(await call(client()), 401, /unauthorized/);
    expectError(await call(client("assay_sk_unknown")), 401, /unauthorized/);
  });

  if (route.scope !== "any")
    it("refuses every key that lacks its scope", async () => {
      for (const scope of SCOPES.filter(
        (scope) => !GRANTS[scope].some((granted) => [route.scope, route.orScope].includes(granted)),
      )) {
        expectError(await call(owner.byScope[scope]), 403, /forbidden/);
      }
    });

  // Every workspace's keys have been refused above.
  if (route.scope === "root") return;

  // A PUT makes the object, and the other routes without an id in their path or body act on the caller's own workspace.
  const namesAnObject = (route.path.includes("{") && route.method !== "put") || name in bodies({});
  if (namesAnObject)
    it("does not know another workspace's objects", async () => {
      for (const body of bodies(owner.ids)[name] ?? [undefined])
        expectError(await call(stranger, body), 404, /not_found/);
    });

  if (route.method === "get" && !namesAnObject)
    it("lists nothing of another workspace", async () => {
      const { status, text } = await call(stranger);
      expect(status).toBe(200);
      for (const id of [owner.api.id, ...Object.values(owner.ids)]) expect(text).not.toContain(id);
    });

  if (route.method === "get" && route.scope === "evals:read")
    it("shows no content to a key for CI", async () => {
      const { status, text } = await call(owner.byScope["evals:read"]);
      expect([200, 409, 412]).toContain(status);
      expect(text).not.toContain(CONTENT);
    });

  if (route.method === "get")
    it("answers as its schema says", async () => {
      const { status, body } = await call(owner.api);
      const schema = route.otherResponses?.[status] ?? route.response;
      if (body && !body.error?.request_id) expect(schema.safeParse(body).error).toBeUndefined();
      expect(status).toBeLessThan(500);
    });
});

it("lets no key that only reads change anything", () => {
  const writers = all.filter(({ method }) => method !== "get");
  expect(writers.filter(({ scope }) => ["any", "evals:read", "content:read"].includes(scope))).toEqual([]);
});
