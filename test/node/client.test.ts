import { expect, test } from "vitest";
import { ApiError, Assay, AssayError, ConnectionError } from "../../src/client/index.ts";
import { addSuite, jsonl, numbered, sharedServer } from "./cli-support.ts";
import { testServer } from "./support.ts";

async function runBody({ client, pin }, upstream = "echo") {
  await pin("model", upstream);
  const file = new File([jsonl(numbered(7, (n) => ({ input: `Case ${n}` })))], "cases.jsonl");
  const { id: dataset_id } = await client.evals.datasets.upload({ file });
  return { baseline_model: "model", sample_filters: { dataset_id }, assertions: [{ type: "contains", value: "1" }] };
}

/** A client whose requests are answered by `replies` in turn. */
function scripted(...replies) {
  const requests = [];
  const fetch = async (url, init) => {
    requests.push({ url, ...init });
    return replies.shift()(init);
  };
  return { requests, client: new Assay({ url: "http://127.0.0.1/v1/", apiKey: "key", fetch, timeoutMs: 200 }) };
}
const refusal = (status, code) => () =>
  Response.json({ error: { code, message: "No." } }, { status, headers: { "retry-after": "0.001" } });
const ok = () => Response.json({ id: "x" });

test("it runs an eval, pages its samples, and gives a failed gate as a result", async () => {
  const shared = await sharedServer();
  const { evals } = shared.client;
  const { id } = await evals.create(await runBody(shared, "echo-ms300"));
  expect(await evals.gate(id, { min_assertion_pass_rate: 1 })).toMatchObject({ pass: false, decision: "fail" });
  expect(await evals.gateText(id, "junit", { min_assertion_pass_rate: 1 })).toContain('failures="1"');
  const samples = await Array.fromAsync(evals.samples(id, { limit: 3, with_content: true }));
  expect(samples.map(({ arms }) => arms[0].answer)).toEqual(numbered(7, (n) => `Case ${n}`));
  expect((await evals.evidence(id)).attestation.ok).toBe(true);
});

test("it runs a suite and makes its report", async () => {
  const shared = await sharedServer();
  await addSuite(shared);
  const { runs, reports } = shared.client.evals;
  const { id } = await runs.create({ suite_id: "evs_contracts", models: ["gpt", "weak"] });
  expect((await runs.wait(id)).scores).toEqual({ gpt: { exact_match: 1 }, weak: { exact_match: 0 } });
  const report = await reports.create(id);
  expect(report.passed).toBe(false);
  expect(Buffer.from(await reports.pdf(report.id)).toString("latin1", 0, 5)).toBe("%PDF-");
});

test("a start whose reply is lost is sent again, and makes one run", async () => {
  const shared = await sharedServer();
  let tries = 0;
  async function losingFirstReply(...request) {
    const response = await fetch(...request);
    if (++tries === 1) throw new TypeError("fetch failed");
    return response;
  }
  const client = new Assay({ url: shared.server.url, apiKey: shared.server.adminKey, fetch: losingFirstReply });
  const { id } = await client.evals.create(await runBody(shared));
  expect(tries).toBe(2);
  expect(await Array.fromAsync(client.evals.list(), (run) => run.id)).toEqual([id]);
});

test("a signal ends a wait and leaves the run going", async () => {
  const shared = await sharedServer();
  const { evals } = shared.client;
  const { id } = await evals.create(await runBody(shared, "echo-ms50000"));
  await expect(evals.wait(id, { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({ name: "TimeoutError" });
  expect((await evals.cancel(id)).status).toBe("CANCELLED");
  expect(await evals.delete(id)).toEqual({ id, deleted: true });
});

test("a refusal is an ApiError, and a server that is down is one line", async () => {
  const { url, adminKey, close } = await testServer();
  const client = new Assay({ url, apiKey: adminKey, maxRetries: 0 });
  const error = await client.evals.datasets
    .upload({ file: new File(['{"input":"a"}\n{oops}'], "c.jsonl") })
    .catch((it) => it);
  expect(error).toBeInstanceOf(ApiError);
  expect(error).toMatchObject({ status: 400, code: "invalid_request", param: "file", details: [{ line: 2 }] });
  expect(error.requestId).toMatch(/^req_/);

  await close();
  const down = await client.get("/v1/workspace").catch((it) => it);
  expect(down).toBeInstanceOf(ConnectionError);
  expect(down.message).toMatch(/^Assay did not answer at http:\S+ \(\w+\)\. [^\n]+$/);
});

test.each([
  ["a read after a 502", "get", () => new Response("<h1>Bad gateway</h1>", { status: 502 }), 2],
  ["a read after a timeout", "get", ({ signal }) => new Promise((_, no) => signal.addEventListener("abort", no)), 2],
  ["a write after a 429", "post", refusal(429, "rate_limited"), 2],
  ["no write after a 500", "post", refusal(500, "internal_error"), 1],
  ["no write after a lost connection", "post", () => Promise.reject(new TypeError("fetch failed")), 1],
  ["no read after a 404", "get", refusal(404, "not_found"), 1],
])("it repeats %s", async (_, method, firstReply, tries) => {
  const { client, requests } = scripted(firstReply, ok);
  const [{ status }] = await Promise.allSettled([client[method]("/v1/keys")]);
  expect([requests.length, status]).toEqual([tries, tries === 2 ? "fulfilled" : "rejected"]);
});

test.each([
  [() => new Response("<html>Sign in</html>"), /answered with 200, but not as Assay does/],
  [() => Response.json({ message: "Forbidden" }, { status: 403 }), /answered with 403, but not as Assay does/],
  [() => new Response(null, { status: 301, headers: { location: "/login" } }), /a redirect to \/login/],
])("another server's answer is no gate result (%#)", async (reply, message) => {
  await expect(scripted(reply).client.evals.gate("evr_1")).rejects.toThrow(message);
});

test("an id stays inside its part of the path", async () => {
  const { client, requests } = scripted(ok);
  await client.evals.get("a/../b?c#d");
  expect(requests[0].url).toBe("http://127.0.0.1/v1/evals/a%2F..%2Fb%3Fc%23d");
  for (const id of ["", "..", undefined]) await expect(client.evals.get(id)).rejects.toThrow(AssayError);
});

test.each([
  [{ url: "localhost:8787" }, /ASSAY_URL/],
  [{ url: "http://user:secret@localhost" }, /ASSAY_URL/],
  [{ apiKey: "" }, /ASSAY_API_KEY/],
  [{ apiKey: "secret\nmore" }, /API key holds/],
])("the settings %j are refused without being quoted", (options, message) => {
  const make = () => new Assay({ apiKey: "key", ...options });
  expect(make).toThrow(message);
  expect(make).not.toThrow(/secret/);
});
