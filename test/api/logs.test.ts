import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { storedText } from "../support/storage.ts";

const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const row = (id, extra = {}) => ({ request_id: id, messages: [user(`Ask ${id}`)], response: `Say ${id}`, ...extra });
const numbered = (count, extra = {}) => Array.from({ length: count }, (_, index) => row(`r${index}`, extra));
const loggingWorkspace = () => newWorkspace({ logging: true });
const listed = async (api, query = "") => (await api.get(`/v1/logs?${query}`)).body.data.map(({ id }) => id);

async function keysOf(api) {
  const query = env.DB.prepare("select id, prompt_key, conversation_key from logs where workspace_id = ?");
  return Object.fromEntries((await query.bind(api.id).all()).results.map((log) => [log.id, log]));
}

describe("importing logs", () => {
  it("stores rows as sent, and ignores their extra fields", async () => {
    const api = await loggingWorkspace();
    const tools = [{ type: "function", function: { name: "find_order" } }];
    const full = { model: "gpt", tools, finish_reason: "length", conversation_id: 7, user_agent: "curl" };
    const rows = [
      row("a/b ü?", { ...full, usage: { prompt_tokens: 3, completion_tokens: 4, total_tokens: 7 } }),
      { messages: [user("Grüße 🙂")], response: assistant("你好"), model: null, tools: null, request_id: null },
    ];
    const { imported, request_ids } = await api.create("/v1/logs/import", { tag: "support", rows });
    expect([imported, request_ids]).toEqual([2, ["a/b ü?", expect.stringMatching(/^req_/)]]);
    const [first, second] = await Promise.all(request_ids.map((id) => api.get(`/v1/logs/${encodeURIComponent(id)}`)));
    expect(first.body).toEqual({
      id: "a/b ü?",
      request_id: "a/b ü?",
      object: "assay.log",
      created_at: expect.any(String),
      received_at: first.body.created_at,
      project_id: "prj_default",
      tag: "support",
      model: "gpt",
      conversation_id: "7",
      usage: { input_tokens: 3, output_tokens: 4 },
      messages: [user("Ask a/b ü?")],
      tools,
      params: null,
      metadata: null,
      response: assistant("Say a/b ü?"),
      finish_reason: "length",
    });
    expect(second.body).toMatchObject({ messages: [user("Grüße 🙂")], response: assistant("你好"), model: null });
  });

  it("keeps a row's parameters and metadata, and takes a last assistant message as its response", async () => {
    const api = await loggingWorkspace();
    const params = { max_completion_tokens: 9, temperature: 0, top_p: null, user: "u1", stream: true };
    const rows = [{ request_id: "a", messages: [user("Hi"), assistant("Hello")], params, metadata: { plan: "pro" } }];
    await api.create("/v1/logs/import", { rows });
    const { body } = await api.get("/v1/logs/a");
    expect(body).toMatchObject({ messages: [user("Hi")], response: assistant("Hello"), metadata: { plan: "pro" } });
    expect(body.params).toEqual({ max_tokens: 9, temperature: 0 });
  });

  it("keeps a row's own time, however it is written, and when it arrived", async () => {
    const api = await loggingWorkspace();
    const times = [
      ...["2024-03-01T09:00:00.250Z", "2024-03-01T10:00:00.250123+01:00", "2024-03-01 04:00:00.25-05"],
      ...["2024-03-01 14:30:00,250 +0530", "2024-03-01 09:00:00.250 UTC", "2024-03-01T09:00:00.250000"],
      ...[1709283600.25, 1709283600250, 1709283600250000, "1709283600250000000"],
    ];
    const before = new Date().toISOString();
    await api.create("/v1/logs/import", { rows: times.map((created_at, index) => row(`r${index}`, { created_at })) });
    const { data } = (await api.get("/v1/logs")).body;
    expect(data.map((log) => log.created_at)).toEqual(times.map(() => "2024-03-01T09:00:00.250Z"));
    expect(data.filter((log) => !(log.received_at >= before))).toEqual([]);
  });

  it("takes the time of arrival for a row with no time, or from a fast clock", async () => {
    const api = await loggingWorkspace();
    const rows = [null, "", Date.now() + 60_000].map((created_at, index) => row(`r${index}`, { created_at }));
    await api.create("/v1/logs/import", { rows });
    const { data } = (await api.get("/v1/logs")).body;
    expect(data.map((log) => log.created_at === log.received_at)).toEqual([true, true, true]);
  });

  it("prefers a row's own tag, and gives its earlier turns the same tag and time", async () => {
    const api = await loggingWorkspace();
    const own = { tag: "own", created_at: "2024-03-01", messages: [user("Hi"), assistant("Yes?"), user("Bye")] };
    await api.create("/v1/logs/import", { tag: "x", each_turn: true, rows: [row("a", own), row("b", { tag: "" })] });
    expect(await listed(api, "tag=own&until=2024-03-02")).toEqual(["a", "a_turn1"]);
    expect(await listed(api, "tag=x")).toEqual(["b"]);
  });

  it("is refused while logging is off", async () => {
    const api = await newWorkspace();
    expectError(await api.post("/v1/logs/import", { rows: [row("a")] }), 409, /logging_disabled.*request_logging/);
  });

  it.each([
    [{ rows: [row("a"), { messages: [user("Hi")] }] }, 400, /rows\[1\]\.response is required/],
    [{ rows: [row("a"), row("b", { messages: [] })] }, 400, /rows\[1\]\.messages/],
    [{ rows: [row("a", { response: user("Hi") })] }, 400, /rows\[0\]\.response\.role/],
    [{ rows: [row("a", { response: { choices: [] } })] }, 400, /rows\[0\]\.response\.role/],
    [{ rows: [row("a", { messages: [{ role: "user", text: "Hi" }] })] }, 400, /messages\[0\]: Has no content/],
    [{ rows: [row("a", { response: { role: "assistant", text: "Hi" } })] }, 400, /response: Has no content/],
    [{ rows: [row("..")] }, 400, /request_id.*dots/],
    ...["01/02/2024", "2024-02-30", "2024-03-01T25:00", 20240301, true].map((created_at) => [
      { rows: [row("a", { created_at })] },
      400,
      /rows\[0\]\.created_at.*such as 2026/,
    ]),
    [{ rows: [row("a", { created_at: "2999-01-01" })] }, 400, /created_at.*future/],
    [{ rows: numbered(1001) }, 400, /up to 1000 rows/],
    [{ rows: [row("a")], each_trun: true }, 400, /each_trun/],
    [{ rows: [row("a")], project_id: "prj_none" }, 404, /prj_none/],
  ])("stores nothing of a bad call (%#)", async (body, status, message) => {
    const api = await loggingWorkspace();
    expectError(await api.post("/v1/logs/import", body), status, message);
    expect([await listed(api), await storedText(api.id)]).toEqual([[], ""]);
  });

  it("adds nothing for a repeated id, in one call or a later one", async () => {
    const api = await loggingWorkspace();
    const again = row("a", { response: "Second thoughts" });
    const first = await api.create("/v1/logs/import", { rows: [row("a"), again] });
    expect(first).toEqual({ imported: 1, request_ids: ["a", "a"] });
    const second = await api.create("/v1/logs/import", { rows: [again, row("b")] });
    expect(second).toEqual({ imported: 1, request_ids: ["a", "b"] });
    expect(await storedText(api.id)).not.toContain("Second thoughts");
  });

  it("stores each id's text once when overlapping calls race", async () => {
    const api = await loggingWorkspace();
    const calls = [0, 0, 5, 10, 15].map((start) => ({ rows: numbered(30).slice(start, start + 15) }));
    const results = await Promise.all(calls.map((body) => api.create("/v1/logs/import", body)));
    expect(results.reduce((sum, { imported }) => sum + imported, 0)).toBe(30);
    expect(await listed(api)).toHaveLength(30);
    expect((await storedText(api.id)).match(/Say r\d+/g)).toHaveLength(30);
  });

  it("gives equal prompts one key, whatever the order of their fields, and only within a workspace", async () => {
    const [api, other] = [await loggingWorkspace(), await loggingWorkspace()];
    const rows = [
      row("a", { messages: [{ ...user("Hi"), name: "n", cache: 1 }], conversation_id: "c" }),
      row("b", { messages: [{ cache: 1, name: "n", ...user("Hi") }], tools: [] }),
      row("c", { messages: [user("Hi")], conversation_id: "c0" }),
      row("d", {
        messages: [user("Hi")],
        tools: [{ type: "function", function: { name: "f" } }],
        conversation_id: "c",
      }),
    ];
    for (const each of [api, other]) await each.create("/v1/logs/import", { rows });
    const { a, b, c, d } = await keysOf(api);
    expect([b, c, d].map((log) => log.prompt_key === a.prompt_key)).toEqual([true, false, false]);
    expect(c.prompt_key).not.toBe(d.prompt_key);
    expect([b, c, d].map((log) => log.conversation_key === a.conversation_key)).toEqual([false, false, true]);
    expect(Number.isInteger(a.prompt_key) && a.prompt_key >= 0 && a.prompt_key < 2 ** 52).toBe(true);
    expect((await keysOf(other)).a.prompt_key).not.toBe(a.prompt_key);
  });

  it("keeps a regional project's text in its own bucket, and out of the database", async () => {
    const api = await loggingWorkspace();
    await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
    await api.create("/v1/logs/import", { project_id: "prj_eu", rows: [row("a", { response: "Bleibt hier" })] });
    expect(await storedText(api.id, [env.CONTENT_EU])).toContain("Bleibt hier");
    expect(await storedText(api.id, [env.CONTENT_GLOBAL, env.CONTENT_US])).not.toContain("Bleibt hier");
    expect(JSON.stringify(await env.DB.prepare("select * from logs").all())).not.toMatch(/Bleibt hier|Ask a/);
  });
});

describe("each_turn", () => {
  const call = { role: "assistant", content: null, tool_calls: [{ function: { name: "find", arguments: "{}" } }] };
  const messages = [assistant("Welcome"), user("Where?"), call, { role: "tool", content: "Oslo" }];
  const rows = [row("a", { messages, finish_reason: "length" }), row("b")];

  it("makes a log of every answer, in one conversation", async () => {
    const api = await loggingWorkspace();
    const result = await api.create("/v1/logs/import", { each_turn: true, rows });
    expect(result).toEqual({ imported: 3, request_ids: ["a_turn1", "a", "b"] });
    const turn = { messages: messages.slice(0, 2), response: call, finish_reason: null };
    expect((await api.get("/v1/logs/a_turn1")).body).toMatchObject(turn);
    expect(await listed(api, "conversation_id=a")).toEqual(["a", "a_turn1"]);
    const { a_turn1, a, b } = await keysOf(api);
    expect([a_turn1, b].map((log) => log.conversation_key === a.conversation_key)).toEqual([true, false]);
    expect(await api.create("/v1/logs/import", { each_turn: true, rows })).toEqual({ ...result, imported: 0 });
  });

  it("adds no turns to a row that is already there", async () => {
    const api = await loggingWorkspace();
    await api.create("/v1/logs/import", { rows });
    const again = await api.create("/v1/logs/import", { each_turn: true, rows });
    expect(again).toEqual({ imported: 0, request_ids: ["a", "b"] });
  });

  it("refuses a conversation whose turns would repeat too much", async () => {
    const api = await loggingWorkspace();
    const long = Array.from({ length: 3000 }, () => [user("More"), assistant("Here")]).flat();
    const body = { each_turn: true, rows: [row("a"), row("b", { messages: long })] };
    expectError(await api.post("/v1/logs/import", body), 413, /rows\[1\].*64 MB/);
    expect(await listed(api)).toEqual([]);
  });
});

describe("listing logs", () => {
  it("filters by tag, model and project, across regions", async () => {
    const api = await loggingWorkspace();
    await api.create("/v1/projects", { id: "prj_us", name: "US", region: "us" });
    await api.create("/v1/logs/import", { tag: "x", rows: [row("a", { model: "m" }), row("b")] });
    await api.create("/v1/logs/import", { project_id: "prj_us", rows: [row("c", { model: "m" })] });
    const all = (await api.get("/v1/logs")).body.data;
    expect(all.map((log) => log.response.content)).toEqual(["Say c", "Say b", "Say a"]);
    expect(await listed(api, "tag=x")).toEqual(["b", "a"]);
    expect(await listed(api, "model=m")).toEqual(["c", "a"]);
    expect(await listed(api, "model=m&project_id=prj_us")).toEqual(["c"]);
    expect(await listed(await loggingWorkspace())).toEqual([]);
  });

  it("lists a period by the calls' own times, page by page, even past an erased log", async () => {
    const api = await loggingWorkspace();
    const days = { a: 3, b: 1, c: 2, d: 2, e: 4, f: 2 };
    const rows = Object.entries(days).map(([id, day]) => row(id, { created_at: `2024-03-0${day}` }));
    await api.create("/v1/logs/import", { rows: [row("now"), ...rows] });
    expect(await listed(api)).toEqual(["f", "e", "d", "c", "b", "a", "now"]);
    expect(await listed(api, "since=1h")).toEqual(["now"]);
    expect(await listed(api, "until=2024-03-02&project_id=prj_default")).toEqual(["b"]);
    const period = "since=2024-03-02&until=2024-03-04T01:00:00%2B01:00&limit=2";
    const first = (await api.get(`/v1/logs?${period}`)).body;
    expect(first.data.map(({ id }) => id)).toEqual(["a", "f"]);
    await api.delete("/v1/logs/f");
    const second = (await api.get(`/v1/logs?${period}&cursor=${first.next_cursor}`)).body;
    expect([second.data.map(({ id }) => id), second.next_cursor]).toEqual([["d", "c"], null]);
    expectError(await api.get(`/v1/logs?cursor=${first.next_cursor}`), 400, /same since and until/);
    expectError(await api.get("/v1/logs?since=yesterday"), 400, /since.*7d/);
  });

  it("ends a page of large logs early, and loses none", async () => {
    const api = await loggingWorkspace();
    await api.create("/v1/logs/import", { rows: numbered(5, { response: "x".repeat(2.2 * 2 ** 20) }) });
    const first = (await api.get("/v1/logs")).body;
    expect(first.data.map(({ id }) => id)).toEqual(["r4", "r3", "r2", "r1"]);
    expect(await listed(api, `cursor=${first.next_cursor}`)).toEqual(["r0"]);
  });
});

describe("erasing a log", () => {
  it("removes its text and no other", async () => {
    const api = await loggingWorkspace();
    await api.create("/v1/logs/import", { rows: [row("ä"), row("b"), row("c")] });
    expectError(await (await loggingWorkspace()).delete("/v1/logs/b"), 404, /no log/);
    expect((await api.delete("/v1/logs/b")).body).toEqual({ id: "b", deleted: true });
    expectError(await api.get("/v1/logs/b"), 404, /no log/);
    expectError(await api.delete("/v1/logs/b"), 404, /no log/);
    expect((await storedText(api.id)).match(/(Ask|Say) ./g)).toEqual(["Ask ä", "Say ä", "Ask c", "Say c"]);
    expect((await api.get("/v1/logs")).body.data.map((log) => log.response.content)).toEqual(["Say c", "Say ä"]);
  });

  it("leaves nothing when every log of an import is erased at once", async () => {
    const api = await loggingWorkspace();
    const { request_ids } = await api.create("/v1/logs/import", { rows: numbered(25) });
    const replies = await Promise.all(request_ids.map((id) => api.delete(`/v1/logs/${id}`)));
    expect(replies.map(({ status }) => status)).toEqual(Array(25).fill(200));
    expect(await storedText(api.id)).toBe("");
  });

  it("can be repeated after it stopped between the text and the row", async () => {
    const api = await loggingWorkspace();
    await api.create("/v1/logs/import", { rows: [row("a")] });
    const { objects } = await env.CONTENT_GLOBAL.list({ prefix: `${api.id}/logs/` });
    await env.CONTENT_GLOBAL.delete(objects.map(({ key }) => key));
    expect((await api.get("/v1/logs/a")).body).toMatchObject({ messages: null, response: null });
    expect((await api.delete("/v1/logs/a")).status).toBe(200);
  });
});
