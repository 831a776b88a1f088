import { expect, test } from "vitest";
import { answer } from "../../src/simulator/marks.ts";
import { numbered, project, sharedServer } from "./cli-support.ts";
import { blocks, shell } from "./docs-support.ts";

/** Runs commands as written, but for the placeholders in `filled`. A reply that is an error fails them. */
function run(commands, options, filled = {}) {
  const script = Object.entries(filled).reduce((text, [from, to]) => text.replaceAll(from, to), commands.join("\n"));
  return shell(`curl() { command curl --fail-with-body "\${@/#--fail-with-body/-s}"; }\n${script}`, options);
}

test.each(["datasets.md", "privacy.md"])("the commands of %s work", async (page) => {
  const { env } = await sharedServer();
  const { cwd } = project({ "cases.csv": "document,focus\nA lease,termination\n" });
  expect(await run(blocks(page, "sh"), { cwd, env })).not.toContain('"error"');
});

test("the commands of gateway.md, gate.md and evidence.md work, one after another", async () => {
  const { client, env, pin } = await sharedServer();
  await Promise.all([pin("gemini", "judge-tpr100-tnr100"), pin("claude", "writer-p100")]);
  const rows = numbered(200, (n) => ({
    request_id: `req_${n}`,
    messages: [{ role: "user", content: `Question ${n}` }],
    response: answer(n % 2 === 0, `${n}`),
  }));
  await client.post("/v1/logs/import", { body: { tag: "support", rows } });
  const labels = rows.map(({ request_id }, n) => ({ request_id, verdict: n % 2 ? "fail" : "pass" }));

  const printed = await run(
    blocks("gateway.md", "sh"),
    { env },
    {
      '[{"request_id": "req_…", "verdict": "pass"}]': JSON.stringify(labels),
      "sk-…": "sk-unused",
      "evr_…": `'"$(api GET /v1/evals | grep -o 'evr_[0-9a-f]*' | sed -n 1p)"'`,
    },
  );
  expect(printed).toContain('"decision":"pass"');

  const [{ id }] = await Array.fromAsync(client.evals.list());
  const options = { cwd: project().cwd, env: { ...env, RUN: id } };
  expect(await run(blocks("gate.md", "sh"), options)).toContain('"check":"min_pass_rate"');
  const { verifier_key } = await client.get("/v1/audit/key");
  expect(await run(blocks("evidence.md", "sh"), options, { "assay/ws_default+d75f1ba9+A…": verifier_key })).toMatch(
    /verified/i,
  );
});
