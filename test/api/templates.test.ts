import { env } from "cloudflare:workers";
import { expect, it } from "vitest";
import { loadTemplateVersion } from "../../src/platform/template-store.ts";
import { tenantOf } from "../../src/platform/tenant.ts";
import { expectError, newWorkspace } from "../support/api.ts";

const PATH = "/v1/templates";
const user = (content) => [{ role: "user", content }];

it("keeps every version with its author", async () => {
  const api = await newWorkspace();
  const author = await api.as("author", ["evals:write"]);
  const created = await api.create(PATH, { id: "tpl_a", name: "Review", prompt: "One {{ x }}" });
  expect(created).toMatchObject({
    version: 1,
    status: "draft",
    published_version: null,
    messages: user("One {{ x }}"),
  });
  const second = await author.create(`${PATH}/tpl_a/versions`, { messages: user("Two") });
  expect(second).toEqual({ ...created, version: 2, messages: user("Two") });
  expect((await api.get(`${PATH}/tpl_a`)).body).toEqual(second);
  expect((await api.get(`${PATH}/tpl_a/versions/1`)).body.messages).toEqual(user("One {{ x }}"));

  const newest = (await api.get(`${PATH}/tpl_a/versions?limit=1`)).body;
  expect(newest.data).toMatchObject([{ version: 2, actor: "author" }]);
  const oldest = (await api.get(`${PATH}/tpl_a/versions?limit=1&cursor=${newest.next_cursor}`)).body;
  expect(oldest).toMatchObject({ data: [{ version: 1 }], next_cursor: null });
  expectError(await api.get(`${PATH}/tpl_a/versions/3`), 404, /no version 3. Its latest is 2/);
  expectError(await api.get(`${PATH}/tpl_a/versions/two`), 400, /version/);
  expectError(await api.post(PATH, { id: "tpl_a", name: "Again", prompt: "x" }), 409, /tpl_a is taken/);
});

it("numbers versions that are added at once", async () => {
  const api = await newWorkspace();
  const { id } = await api.create(PATH, { name: "Review", prompt: "first" });
  const prompts = [..."abcdefgh"];
  const added = await Promise.all(prompts.map((prompt) => api.create(`${PATH}/${id}/versions`, { prompt })));
  expect(added.map(({ version }) => version).sort()).toEqual([2, 3, 4, 5, 6, 7, 8, 9]);
  expect(added.map(({ messages }) => messages)).toEqual(prompts.map(user));
  expect((await api.get(`${PATH}/${id}`)).body.version).toBe(9);
});

it("lists by project, and hides messages from a key without content:read", async () => {
  const api = await newWorkspace();
  await api.create("/v1/projects", { id: "prj_b", name: "B" });
  await api.create(PATH, { name: "A", prompt: "a" });
  await api.create(PATH, { id: "tpl_b", project_id: "prj_b", name: "B", prompt: "b" });
  const ci = await api.as("ci", ["evals:read"]);
  expect((await ci.get(`${PATH}?project_id=prj_b`)).body.data).toMatchObject([{ id: "tpl_b" }]);
  expect((await ci.get(`${PATH}/tpl_b`)).body.messages).toBeNull();
  expect((await ci.get(`${PATH}/tpl_b/versions/1`)).body.messages).toBeNull();
});

it("tells the published version from the latest", async () => {
  const api = await newWorkspace();
  const tenant = tenantOf(env, api.id);
  await api.create(PATH, { id: "tpl_a", name: "A", prompt: "one" });
  await expect(loadTemplateVersion(tenant, "tpl_a", "published")).rejects.toThrow("no published version");
  await env.DB.prepare("update templates set published_version = 1 where workspace_id = ?").bind(api.id).run();
  expect((await api.get(`${PATH}/tpl_a`)).body.status).toBe("published");
  expect(await api.create(`${PATH}/tpl_a/versions`, { prompt: "two" })).toMatchObject({
    status: "draft",
    published_version: 1,
  });
  expect((await loadTemplateVersion(tenant, "tpl_a", "published")).version.messages).toEqual(user("one"));
});

it.each([
  [{}, 400, /either messages or prompt/],
  [{ prompt: "a", messages: user("b") }, 400, /either messages or prompt/],
  [{ prompt: "Hello {{ name" }, 400, /prompt: The template is not valid.*not closed/],
  [{ messages: [...user("a"), ...user("{% include 'x' %}")] }, 400, /messages\[1\].content.*"include" not found/],
  [{ messages: [{ role: "user", contnet: "a" }] }, 400, /Unknown field messages\[0\].contnet/],
  [{ messages: [{ role: "user" }] }, 400, /Must have content/],
  [{ prompt: "a", project_id: "prj_none" }, 404, /no project/],
  [{ prompt: "a".repeat(2 ** 19) }, 413, /over 0.5 MB/],
])("refuses a bad template, and stores nothing (%#)", async (body, status, message) => {
  const api = await newWorkspace();
  expectError(await api.post(PATH, { name: "Bad", ...body }), status, message);
  expect((await api.get(PATH)).body.data).toEqual([]);
});
