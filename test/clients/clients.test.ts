import { expect, onTestFinished, test } from "vitest";
import { startProvider } from "../../src/simulator/provider.ts";
import { startProcess, testServer } from "../node/support.ts";
import { startWireServer } from "../support/wire-server.ts";
import { LOOPS } from "./install.ts";

// Other makers' clients, against the real server and each wire format of a simulated provider.

const UPSTREAMS = {
  chat: { provider: "openai_compatible" },
  responses: { provider: "openai", api: "responses" },
  claude: { provider: "anthropic" },
  gemini: { provider: "gemini" },
};

// The marks are for the simulated judge, which passes an answer and fails a call.
const ANSWER = "Sunny. [[say:pass]]";
const SCRIPT = {
  reasoning: "Look it up.",
  text: "Checking. [[say:fail]]",
  calls: ["Paris", "Oslo"].map((city) => ({ name: "get_weather", args: { city } })),
  afterTools: { reasoning: "Say so.", text: ANSWER },
};

function environment({ url, adminKey }) {
  return {
    ...{ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_BASE: `${url}/v1`, OPENAI_API_KEY: adminKey },
    ...{
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_URL: url,
      ANTHROPIC_API_KEY: adminKey,
      ANTHROPIC_AUTH_TOKEN: undefined,
    },
    ...{ LANGSMITH_TRACING: "false", LANGCHAIN_TRACING_V2: "false", OPENAI_AGENTS_DISABLE_TRACING: "1" },
  };
}

test.each(Object.keys(LOOPS))("%s's clients complete tool loops, whose logs serve a switch test", async (language) => {
  const [command, script] = LOOPS[language]();
  const [server, wire, simulator] = await Promise.all([testServer(), startWireServer(), startProvider()]);
  onTestFinished(wire.close);
  onTestFinished(simulator.close);
  async function call(method, path, payload?) {
    const { status, body } = await server.call(method, path, payload);
    expect(status, JSON.stringify(body)).toBeLessThan(300);
    return body;
  }
  async function pin(name, settings, reply) {
    const base_url = `${wire.url}/${name}`;
    await fetch(base_url, { method: "PUT", body: JSON.stringify(reply) });
    await call("PUT", `/v1/models/${name}`, { upstream_model: "upstream", base_url, ...settings });
    return async () => (await (await fetch(base_url)).json()).map(({ body }) => JSON.stringify(body));
  }
  await call("PATCH", "/v1/workspace", { request_logging: true });
  const received = {};
  for (const [name, settings] of Object.entries(UPSTREAMS)) received[name] = await pin(name, settings, SCRIPT);

  const program = startProcess(command, [script, ...Object.keys(UPSTREAMS)], { env: environment(server) });
  const { code, stdout, stderr } = await program.ended;
  expect(code, stderr).toBe(0);
  const loops = stdout.trim().split("\n").map(JSON.parse);
  expect(loops.filter(({ error }) => error)).toEqual([]);
  for (const { loop, model, cities, answers } of loops) {
    expect.soft([cities.toSorted(), answers], loop).toEqual([
      ["Oslo", "Oslo", "Paris", "Paris"],
      [ANSWER, ANSWER],
    ]);
    const requests = (await received[model]()).filter((body) => body.includes(loop));
    expect.soft(requests, loop).toHaveLength(4);
    expect.soft(requests.at(-1)?.match(/say:\w+/g), loop).toEqual(["say:fail", "say:pass", "say:fail"]);
    // These clients of Chat Completions drop the fields that they do not know.
    const dropsReasoning = /langchain openai|JavaScript, openai chat/.test(loop);
    if (model !== "chat" && !dropsReasoning) expect.soft(requests[1], loop).toContain('"signed"');
  }

  const judge = { provider: "openai_compatible", base_url: simulator.url, upstream_model: "judge-tpr100-tnr100" };
  await call("PUT", "/v1/models/judge", judge);
  const { id } = await call("POST", "/v1/criteria", {
    name: "answers",
    judge_model: "judge",
    judge_prompt: "Is it answered?",
  });
  const unlabelled = await call("GET", `/v1/criteria/${id}/labels/next?limit=100`);
  const labels = unlabelled.data.map(({ request_id, messages }) => ({
    request_id,
    verdict: messages.at(-1).role === "tool" ? "pass" : "fail",
  }));
  await call("POST", `/v1/criteria/${id}/labels`, { labels });
  await call("POST", `/v1/criteria/${id}/calibrate`);
  await expect
    .poll(async () => (await call("GET", `/v1/criteria/${id}`)).trust, { timeout: 120_000, interval: 500 })
    .toBe("trusted");

  const replayed = await pin("next", UPSTREAMS.claude, { text: ANSWER });
  const run = await call("POST", "/v1/evals", {
    baseline_model: "__stored__",
    candidate_models: ["next"],
    criterion_id: id,
  });
  const gate = async () => (await server.call("GET", `/v1/evals/${run.id}/gate?wait=30`)).status;
  await expect.poll(gate, { timeout: 240_000 }).toBe(200);
  const bodies = await replayed();
  expect(bodies).toHaveLength(4 * loops.length);
  const isFaithful = (body) =>
    body.includes('"max_tokens":321') && body.includes("input_schema") && !body.includes("signed");
  expect(bodies.filter((body) => !isFaithful(body))).toEqual([]);
});
