import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inject, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { Assay } from "../../src/client/index.ts";
import { answer } from "../../src/simulator/marks.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { assay, scratchFolder } from "./support.ts";

export const jsonl = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
export const numbered = (count, make) => Array.from({ length: count }, (_, n) => make(n));

/** A new workspace on the real server that all tests share. */
async function ownWorkspace() {
  const { url, rootKey } = inject("server");
  const { key } = await new Assay({ url, apiKey: rootKey }).post("/v1/workspaces", { body: { name: "Test" } });
  return { url, adminKey: key };
}

/** A workspace that keeps content, a simulated model server, and the environment that points the CLI at them. */
export async function sharedServer(open = ownWorkspace) {
  const [server, provider] = await Promise.all([open(), startProvider()]);
  onTestFinished(provider.close);
  const client = new Assay({ url: server.url, apiKey: server.adminKey });
  await client.patch("/v1/workspace", { body: { request_logging: true } });
  const model = (upstream_model) => ({ provider: "openai_compatible", base_url: provider.url, upstream_model });
  return {
    ...{ server, provider, client, model },
    env: { ASSAY_URL: server.url, ASSAY_API_KEY: server.adminKey },
    pin: (name, upstream) => client.put("/v1/models/{name}", { params: { name }, body: model(upstream) }),
    keyWith: async (...scopes) => (await client.post("/v1/keys", { body: { actor: "ci", scopes } })).secret,
  };
}

/** The suite `evs_contracts`, which the model `gpt` passes and `weak` does not. */
export async function addSuite({ client, pin }) {
  await Promise.all([pin("gpt", "echo"), pin("gemini", "echo"), pin("weak", "writer-p50")]);
  const file = new File([jsonl(numbered(5, (n) => ({ input: `clause ${n}`, expected: `clause ${n}` })))], "c.jsonl");
  const { id: dataset_id } = await client.evals.datasets.upload({ file });
  const checks = { metrics: ["exact_match"], promote_if: { exact_match: { min: 0.8 } } };
  await client.evals.suites.create({ id: "evs_contracts", name: "Contracts", dataset_id, models: ["gpt"], ...checks });
}

/** A folder in which to run the CLI. An object is written as YAML. */
export function project(files = {}, env = {}) {
  const cwd = scratchFolder();
  const write = (name, content) =>
    writeFileSync(join(cwd, name), content.constructor === Object ? stringify(content) : content);
  for (const [name, content] of Object.entries(files)) write(name, content);
  const start = (args, moreEnv = {}) => assay(args, { cwd, env: { ...env, ...moreEnv } });
  return {
    ...{ cwd, write, start },
    read: (name) => readFileSync(join(cwd, name), "utf8"),
    run: (...args) => start(args).ended,
    withExample() {
      cpSync(join(PACKAGE_ROOT, "examples/support-desk"), cwd, { recursive: true });
      return this;
    },
  };
}

export const labels = (count = 40) =>
  jsonl(
    numbered(count, (n) => ({ input: `q${n}`, output: answer(n % 2 === 0, `${n}`), label: n % 2 ? "fail" : "pass" })),
  );

/** An eval of 60 cases with a perfect judge, on a shared server. `edit` changes fields of its file. */
export async function evalProject(changes = {}) {
  const shared = await sharedServer();
  const spec = {
    models: { writer: shared.model("writer-p100"), judge: shared.model("judge-tpr100-tnr100") },
    dataset: "cases.jsonl",
    baseline_model: "writer",
    criterion: { judge_prompt: "Is it right?", judge_model: "judge", labels: "labels.jsonl" },
    gate: { min_pass_rate: 0.7 },
    ...changes,
  };
  const cases = jsonl(numbered(60, (n) => ({ input: `Question ${n}` })));
  const folder = project({ "eval.yaml": spec, "cases.jsonl": cases, "labels.jsonl": labels() }, shared.env);
  return { ...shared, ...folder, spec, edit: (fields) => folder.write("eval.yaml", { ...spec, ...fields }) };
}
