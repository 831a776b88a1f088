// `assay run` against promptfoo, on an instant HTTP service and an instant Python function.
// Usage: npm run bench -- applications. BENCH_CASES sets another size.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { PACKAGE_ROOT } from "../src/cli/package.ts";
import { printTable, timed } from "./support/measure.ts";
import { installPromptfoo, PROMPTFOO_VERSION, runPromptfoo } from "./support/promptfoo.ts";
import { startRig } from "./support/rig.ts";

const CASES = Number(process.env.BENCH_CASES ?? 5000);
const CONCURRENCY = 16;
const PYTHON_APP = `
def answer(input):
    return "Answer to " + input

def call_api(prompt, options, context):
    return {"output": answer(prompt)}
`;

let served = 0;
const service = createServer(async (request, response) => {
  const { question } = (await json(request)) as { question: string };
  served += 1;
  response
    .writeHead(200, { "content-type": "application/json" })
    .end(JSON.stringify({ answer: `Answer to ${question}` }));
}).listen(0, "127.0.0.1");
await once(service, "listening");
const url = `http://127.0.0.1:${(service.address() as AddressInfo).port}/ask`;
const body = { question: "{{ input }}" };

await installPromptfoo();
await using rig = await startRig();
const app = join(rig.folder, "app.py");
writeFileSync(app, PYTHON_APP);
const ARMS = {
  HTTP: {
    assay: { http: { url, body, answer: "answer" } },
    promptfoo: {
      id: url,
      config: {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
        transformResponse: "json.answer",
      },
    },
  },
  Python: { assay: { python: `${app}:answer` }, promptfoo: { id: `file://${app}` } },
};

const assertion = { type: "contains", value: "Answer to Question" };
const inputs = (count: number) => Array.from({ length: count }, (_, n) => `Question ${n}`);

/** The whole command, with the start of its own server. It exits with 0 only if every case passed. */
async function timeAssay(baseline_model: object, count: number): Promise<number> {
  const cwd = mkdtempSync(join(rig.folder, "assay-"));
  const checks = { assertions: [assertion], gate: { min_assertion_pass_rate: 1 } };
  writeFileSync(
    join(cwd, "eval.yaml"),
    JSON.stringify({ dataset: "cases.csv", baseline_model, concurrency: CONCURRENCY, ...checks }),
  );
  writeFileSync(join(cwd, "cases.csv"), ["input", ...inputs(count)].join("\n"));
  const command = [join(PACKAGE_ROOT, "src/cli/main.ts"), "run"];
  return (
    await timed(() => promisify(execFile)(process.execPath, command, { cwd, env: { ...process.env, ASSAY_URL: "" } }))
  ).seconds;
}

function timePromptfoo(provider: object, count: number): Promise<number> {
  const config = { providers: [provider], defaultTest: { assert: [assertion] } };
  return runPromptfoo(rig, config, inputs(count), { concurrency: CONCURRENCY, mustPass: true });
}

const rows = [];
for (const [name, arm] of Object.entries(ARMS)) {
  const [assayStart, assay, tenfold] = await Array.fromAsync([1, CASES, 10 * CASES], (count) =>
    timeAssay(arm.assay, count),
  );
  const [promptfooStart, promptfoo] = await Array.fromAsync([1, CASES], (count) => timePromptfoo(arm.promptfoo, count));
  rows.push({
    arm: name,
    ...{ Assay: assay, promptfoo, ratio: Number(promptfoo) / Number(assay) },
    "ratio, less 1 case": (Number(promptfoo) - Number(promptfooStart)) / (Number(assay) - Number(assayStart)),
    ...{ "Assay, 1 case": assayStart, "promptfoo, 1 case": promptfooStart, "Assay, 10 × the cases": tenfold },
  });
}
service.close();
if (served !== 12 * CASES + 2) throw new Error(`The service was called ${served} times, not once for each case.`);
printTable(`Seconds for the whole command on ${CASES} cases, against promptfoo ${PROMPTFOO_VERSION}`, rows);
