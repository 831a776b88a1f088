// Each guide, followed as a reader would. Without ASSAY_URL, every command starts a server of its own.
import { once } from "node:events";
import { createServer } from "node:net";
import { delimiter, dirname, join } from "node:path";
import { parse as parseCsv } from "csv-parse/sync";
import { expect, test, vi } from "vitest";
import { clientPython } from "../../scripts/python.ts";
import { service } from "./application-support.ts";
import { jsonl, numbered, project, sharedServer } from "./cli-support.ts";
import { follow, read } from "./docs-support.ts";

vi.setConfig({ testTimeout: 240_000 });

test("the README's eval tests a service", async () => {
  const { url } = await service(({ body }) => ({ reply: `It is ${body.question.toUpperCase()}.` }));
  const { cwd } = project({ "cases.csv": "input,expected\noslo,Oslo\nrome,Rome\n" });
  // The launcher's tests cover the first two commands.
  const filled = { "npm start": "true", "npm test": "true", "http://localhost:3000": url };
  expect(await follow("../README.md", { cwd, filled })).toContain("Gate: PASS");
});

test("test-a-rag-service, whose checks leave what they share to the gate's last line", async () => {
  const printed = await follow("guides/test-a-rag-service.md");
  expect(printed).toMatch(/\[pass\] The corrected pass rate of "B".*which meets the required 0\.8\.\n/);
  expect(printed).toMatch(/Gate: PASS.*The test assumes.*Draw a spot check/);
});

test("trust-a-judge, whose refusal names the next command", async () => {
  const printed = await follow("guides/trust-a-judge.md");
  expect(printed).toContain("Gate: PASS");
  expect(printed).toMatch(/Gate: REFUSED.*assay label evr_\w+ --out/);
});

test.each(["test-a-prompt", "from-promptfoo"])("%s", async (guide) => {
  expect(await follow(`guides/${guide}.md`)).toContain("Gate: PASS");
});

test("compare-answers", async () => {
  expect(await follow("guides/compare-answers.md")).toContain("Gate: FAIL");
});

test("test-an-agent", async () => {
  const PATH = [dirname(clientPython()), process.env.PATH].join(delimiter);
  expect(await follow("guides/test-an-agent.md", { env: { PATH } })).toContain("1 passed");
});

test("gate-a-pull-request", async () => {
  const { cwd, read: written } = project();
  await follow("guides/gate-a-pull-request.md", { cwd });
  expect(written("junit.xml")).toContain('failures="0"');
});

test("switch-models", async () => {
  const { env, provider } = await sharedServer();
  const answers = parseCsv(read("examples/support-desk/labels.csv"), { columns: true });
  const logs = answers.map(({ input, output }) => ({ messages: [{ role: "user", content: input }], response: output }));
  const { cwd } = project({ "logs.jsonl": jsonl(logs) });
  const filled = {
    // The guide turns to a shared server at this command.
    "curl -f -X PUT": `export ASSAY_URL=${env.ASSAY_URL} ASSAY_API_KEY=${env.ASSAY_API_KEY}; curl -f -X PUT`,
    "http://localhost:11434/v1": provider.url,
    "logs.jsonl": join(cwd, "logs.jsonl"),
  };
  const printed = await follow("guides/switch-models.md", { cwd, filled });
  expect(printed).toMatch(/"content":"Hello".*only the first candidate.*Nothing was run.*Gate: PASS/s);
});

test("monitor-production", async () => {
  const { env, provider } = await sharedServer();
  const logs = numbered(50, (n) => ({ messages: [{ role: "user", content: `Question ${n}` }], response: "Yes." }));
  const { cwd } = project({ "logs.jsonl": jsonl(logs) });
  const filled = { "http://localhost:9000": provider.url };
  expect(await follow("guides/monitor-production.md", { cwd, env, filled })).toMatch(
    /"state":"ok".*"decision":"pass"/s,
  );
});

test("deploy", async () => {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  // deploy.test.ts runs that script, against a stand-in for wrangler.
  const filled = { 8787: String(port), "npm run deploy": "true" };
  expect(await follow("guides/deploy.md", { filled })).toContain('"secret":"assay_sk_');
});
