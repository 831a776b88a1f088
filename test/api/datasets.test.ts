import { env } from "cloudflare:workers";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { eraseDataset, sweepDatasets, uploadDataset } from "../../src/content/datasets.ts";
import { loadDataset, readCases } from "../../src/platform/dataset-store.ts";
import { tenantOf } from "../../src/platform/tenant.ts";
import { expectError, newWorkspace } from "../support/api.ts";

const PATH = "/v1/evals/datasets";
const MB = 2 ** 20;

/** Parts in order. The value of `file` is its text. */
function form(parts, filename = "cases.jsonl") {
  const data = new FormData();
  for (const [name, value] of Object.entries(parts))
    data.append(name, name === "file" ? new File([value], filename) : value);
  return data;
}

const numbered = (count) => Array.from({ length: count }, (_, n) => ({ input: `q${n}` }));
const jsonl = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
const megabytes = (count) => jsonl([{ input: "x".repeat(MB / 2) }]).repeat(2 * count);
const stored = async (api, bucket = env.CONTENT_GLOBAL) =>
  (await bucket.list({ prefix: `${api.id}/datasets/` })).objects;
const casesOf = async (api, id) => (await api.get(`${PATH}/${id}/cases`)).body.data;

const PART = '--B\r\nContent-Disposition: form-data; name="file"; filename="a.jsonl"\r\n\r\n';
const MULTIPART = { "content-type": "multipart/form-data; boundary=B" };

function postStream(api, pieces) {
  const body = ReadableStream.from(pieces.map((piece) => Buffer.from(piece)));
  return api.fetch(PATH, { method: "POST", headers: MULTIPART, body });
}

/** An actor whose `binding[method]` is replaced by `fault`, which is given the real call. */
function faulty(api, binding, method, fault) {
  const real = env[binding];
  const broken = new Proxy(real, {
    get: (_, key) => (key === method ? (...args) => fault(() => real[key](...args)) : real[key].bind(real)),
  });
  return { ...tenantOf({ ...env, [binding]: broken }, api.id), actor: "author" };
}
const lost = () => Promise.reject(new Error("storage failed"));
const persisted = (call) => call().then(lost);
const request = (parts) => new Request("http://assay.test", { method: "POST", body: form(parts) });

async function sweepLater(api) {
  await env.DB.prepare("update loose_folders set sweep_at = '2000' where workspace_id = ?").bind(api.id).run();
  await sweepDatasets(env);
}

describe("uploading", () => {
  it("describes the dataset, and shows names from the file only in its reply", async () => {
    const api = await newWorkspace();
    const file = "Question,answer,grade,notes\nWhy?,Because.,Pass,n\n";
    const columns = '{"input": "question", "output": "answer", "label": "grade"}';
    const dataset = await api.create(PATH, form({ file, id: "ds_a", tag: "support", columns }, "März.csv"));
    expect(dataset).toMatchObject({ id: "ds_a", name: "März.csv", tag: "support", region: "global", case_count: 1 });
    expect(dataset).toMatchObject({ fields: ["input", "output", "label"], ignored_fields: ["notes"] });
    expect(await casesOf(api, "ds_a")).toEqual([{ id: "case_1", input: "Why?", output: "Because.", label: "pass" }]);

    const ci = await api.as("ci", ["evals:read"]);
    const { variables, ignored_fields, warnings, ...described } = dataset;
    expect((await ci.get(`${PATH}/ds_a`)).body).toEqual(described);
    expectError(await ci.get(`${PATH}/ds_a/cases`), 403, /content:read/);
    expectError(await api.post(PATH, form({ id: "ds_a", file })), 409, /ds_a is taken/);
  });

  it("takes a table's names, outputs and metadata from columns", async () => {
    const api = await newWorkspace();
    const columns = JSON.stringify({ header: ["input", "a", "b", "topic"], outputs: ["a", "b"], metadata: ["topic"] });
    const { id, fields } = await api.create(PATH, form({ file: "What is 2+2?,4,5,sums", columns }, "a.csv"));
    expect(fields).toEqual(["input", "outputs", "metadata"]);
    expect(await casesOf(api, id)).toEqual([
      { id: "case_1", input: "What is 2+2?", outputs: { a: "4", b: "5" }, metadata: { topic: "sums" } },
    ]);
  });

  it("stores cases only in the project's region, wherever the field is in the form", async () => {
    const api = await newWorkspace();
    await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
    const { id, region } = await api.create(PATH, form({ file: megabytes(2), project_id: "prj_eu" }));
    expect([region, await stored(api)]).toEqual(["eu", []]);
    expect(await stored(api, env.CONTENT_EU)).not.toEqual([]);
    await api.upload(numbered(1));
    expect((await api.get(`${PATH}?project_id=prj_eu`)).body.data.map((it) => it.id)).toEqual([id]);
    expectError(await api.post(PATH, form({ file: megabytes(17), project_id: "prj_eu" })), 400, /region must be known/);
  });

  it("makes ids that no given id has", async () => {
    const api = await newWorkspace();
    const { id } = await api.upload([{ input: "a" }, { id: "case_1", input: "b" }, { id: "case__1", input: "c" }]);
    expect((await casesOf(api, id)).map((it) => it.id)).toEqual(["case___1", "case_1", "case__1"]);
  });

  it("lists faulty lines, and leaves none of the blocks before them", async () => {
    const api = await newWorkspace();
    const response = await api.post(PATH, form({ file: `${megabytes(3)}{"input": 5}\n{"input"\n{"input": "ok"}` }));
    expectError(response, 400, /line 7: input is 5.*\nline 8: Not valid JSON/);
    expect(response.body.error.details.map(({ line }) => line)).toEqual([7, 8]);
    expect([await stored(api), (await api.get(PATH)).body.data]).toEqual([[], []]);
  });

  it("takes a file of over 16 MB only after the other fields", async () => {
    const api = await newWorkspace();
    expectError(await api.post(PATH, form({ file: megabytes(17), tag: "late" })), 400, /tag follows a file/);
    expect(await stored(api)).toEqual([]);
    expect(await api.create(PATH, form({ tag: "early", file: megabytes(17) }))).toMatchObject({ case_count: 34 });
  });

  it("stores no large file before its region is known", async () => {
    const api = await newWorkspace();
    await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
    const late = form({ tag: "early", file: megabytes(17), project_id: "prj_eu" });
    expectError(await api.post(PATH, late), 400, /region must be known first/);
  });

  it("gives an id to one of two uploads that race for it", async () => {
    const api = await newWorkspace();
    const replies = await Promise.all(
      [1, 2].map((n) => api.post(PATH, form({ id: "ds_a", file: jsonl(numbered(n)) }))),
    );
    expect(replies.map(({ status }) => status).sort()).toEqual([201, 409]);
    expect(await stored(api)).toHaveLength(1);
  });

  it.each([
    [{ name: "x" }, 400, /has no file/],
    [{ file: "" }, 400, /no cases/],
    [{ file: "input\na", projet_id: "x" }, 400, /Unknown field projet_id/],
    [{ file: "input\na", project_id: "prj_none" }, 404, /no project/],
    [{ file: "input\na", columns: '{"answer": "output"}' }, 400, /columns: Must be JSON that gives the column/],
    [{ file: "input\na", name: "x".repeat(20_000) }, 400, /over 16 KB/],
    [{ file: "input\na", second: new File(["x"], "b") }, 400, /Unexpected file/],
    [{ file: jsonl([{ input: "é".repeat(MB / 2) }]) }, 413, /line 1: The case is over 1 MB/],
  ])("refuses a bad form (%#)", async (parts, status, message) => {
    expectError(await (await newWorkspace()).post(PATH, form(parts)), status, message);
  });

  it("refuses what is not a whole form", async () => {
    const api = await newWorkspace();
    expectError(await api.post(PATH, { input: "a" }), 400, /multipart/);
    expectError(await api.post(PATH, "x", { "content-type": "multipart/form-data" }), 400, /no boundary/);
    const whole = `${PART}{"input":"a"}\n\r\n--B--`;
    for (let length = 1; length < whole.length; length++) {
      expectError(await api.post(PATH, whole.slice(0, length), MULTIPART), 400, /cut short/);
    }
    expect((await api.post(PATH, whole, MULTIPART)).status).toBe(201);
  });

  it("finds the end of the file wherever the reads split the form", async () => {
    const api = await newWorkspace();
    const tail = '\r\n--B\r\nContent-Disposition: form-data; name="tag"\r\n\r\nlast\r\n--B--\r\n';
    const readsOf128KB = fc.asyncProperty(fc.nat(tail.length), async (overhang) => {
      const row = '{"input":"a"}'.padEnd(128 * 1024 - PART.length - overhang);
      expect(await (await postStream(api, [PART + row + tail])).json()).toMatchObject({ case_count: 1, tag: "last" });
    });
    await fc.assert(readsOf128KB, { seed: 1, numRuns: 25 });
  });

  it("refuses a file of over 95 MB that declared no length", async () => {
    const api = await newWorkspace();
    const response = await postStream(api, [PART, ...Array(96).fill(" ".repeat(MB)), "\r\n--B--"]);
    expect([response.status, (await response.json()).error.message]).toEqual([
      413,
      "The file is over 95 MB. Split it.",
    ]);
  });
});

describe("reading", () => {
  it("pages across blocks, and streams them in order", async () => {
    const api = await newWorkspace();
    const { id } = await api.upload(numbered(4321));
    const expected = numbered(4321).map((row, n) => ({ id: `case_${n + 1}`, ...row }));
    const listed = [];
    for (let cursor = "0"; cursor; ) {
      const { body } = await api.get(`${PATH}/${id}/cases?limit=700&cursor=${cursor}`);
      listed.push(...body.data);
      cursor = body.next_cursor;
    }
    expect(listed).toEqual(expected);
    const tenant = tenantOf(env, api.id);
    expect((await Array.fromAsync(readCases(tenant, await loadDataset(tenant, id)))).flat()).toEqual(expected);
    expect((await api.get(`${PATH}/${id}/cases?cursor=9999`)).body).toMatchObject({ data: [], next_cursor: null });
  });

  it("shortens a page of large cases", async () => {
    const api = await newWorkspace();
    const { id } = await api.create(PATH, form({ file: megabytes(6) }));
    const { body } = await api.get(`${PATH}/${id}/cases`);
    expect([body.data.length, body.next_cursor]).toEqual([8, "8"]);
  });
});

describe("erasing", () => {
  it("removes the cases and frees the id", async () => {
    const api = await newWorkspace();
    await api.upload(numbered(2500), { id: "ds_a" });
    expect((await api.delete(`${PATH}/ds_a`)).body).toEqual({ id: "ds_a", deleted: true });
    expect(await stored(api)).toEqual([]);
    expectError(await api.get(`${PATH}/ds_a`), 404, /no dataset/);
    expectError(await api.delete(`${PATH}/ds_a`), 404, /no dataset/);
    await api.upload([{ input: "new" }], { id: "ds_a" });
    expect(await casesOf(api, "ds_a")).toEqual([{ id: "case_1", input: "new" }]);
  });

  it.each([
    ["a repeated request", async (api) => expect((await api.delete(`${PATH}/ds_a`)).status).toBe(200)],
    ["the sweep", sweepLater],
  ])("is finished after a crash by %s", async (_, finish) => {
    const api = await newWorkspace();
    await api.upload(numbered(1), { id: "ds_a" });
    await expect(eraseDataset(faulty(api, "CONTENT_GLOBAL", "delete", lost), "ds_a")).rejects.toThrow("storage failed");
    expectError(await api.post(PATH, form({ id: "ds_a", file: "input\na" })), 409, /still being erased/);
    await finish(api);
    expect(await stored(api)).toEqual([]);
    await api.upload(numbered(1), { id: "ds_a" });
  });
});

describe("an upload whose storage fails", () => {
  const parts = { id: "ds_a", file: jsonl(numbered(3500)) };

  it.each([
    ["CONTENT_GLOBAL", "put", lost],
    ["CONTENT_GLOBAL", "put", persisted],
    ["DB", "batch", lost],
  ])("leaves nothing (%s.%s, %#)", async (binding, method, fault) => {
    const api = await newWorkspace();
    await expect(uploadDataset(faulty(api, binding, method, fault), request(parts))).rejects.toThrow();
    expect([await stored(api), (await api.get(PATH)).body.data]).toEqual([[], []]);
  });

  it("keeps the blocks of a commit that took effect", async () => {
    const api = await newWorkspace();
    await expect(uploadDataset(faulty(api, "DB", "batch", persisted), request(parts))).rejects.toThrow();
    await sweepLater(api);
    expect((await api.get(`${PATH}/ds_a/cases?cursor=3499`)).body.data).toEqual([{ id: "case_3500", input: "q3499" }]);
  });

  it("leaves to the sweep what it could not remove", async () => {
    const api = await newWorkspace();
    const acting = faulty(api, "CONTENT_GLOBAL", "delete", lost);
    await expect(uploadDataset(acting, request({ file: `${megabytes(2)}oops` }))).rejects.toThrow("line 5");
    expect(await stored(api)).not.toEqual([]);
    await sweepDatasets(env);
    expect(await stored(api)).toEqual([]);
  });

  it("does not commit once the sweep has taken its blocks", async () => {
    const api = await newWorkspace();
    const acting = faulty(api, "DB", "batch", (call) => sweepLater(api).then(call));
    await expect(uploadDataset(acting, request(parts))).rejects.toThrow("over an hour");
    expect([await stored(api), (await api.get(PATH)).body.data]).toEqual([[], []]);
  });
});

it("reads the nulls that exports write for a message's and a tool's unset fields", async () => {
  const api = await newWorkspace();
  const [message, tool] = [{ role: "user", content: "Hi" }, { name: "find" }];
  const { id } = await api.upload([
    {
      input: [{ ...message, tool_call_id: null }],
      tools: [{ type: "function", function: { ...tool, description: null } }],
    },
  ]);
  const [{ input, tools }] = await casesOf(api, id);
  expect([input, tools[0].function]).toEqual([[message], tool]);
});
