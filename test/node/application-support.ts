import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import { Applications } from "../../src/cli/applications/applications.ts";
import { Journal } from "../../src/cli/applications/journal.ts";
import { stopPrograms } from "../../src/cli/applications/processes.ts";
import { EvalFile } from "../../src/cli/eval/eval-file.ts";
import { checkCaseFiles } from "../../src/cli/eval/request.ts";
import { jsonl, project } from "./cli-support.ts";

/** Asks one arm as `assay run` does, but with no server. Gives each output by its row's id, which is the input's text. */
export async function ask(arm, cases, { files = {}, ...fields } = {}) {
  const rows = cases.map((each) => (typeof each === "string" ? { id: each, input: each } : each));
  const spec = { dataset: "cases.jsonl", baseline_model: arm, ...fields };
  const { cwd, read } = project({ "eval.yaml": spec, "cases.jsonl": jsonl(rows), ...files });
  onTestFinished(stopPrograms);
  // The progress bar would fill the log.
  const quiet = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => quiet.mockRestore());
  const file = await EvalFile.read(join(cwd, "eval.yaml"));
  const applications = await Applications.load({ file }, (await checkCaseFiles(file)).cases);
  await applications.ask(new Journal(join(cwd, ".assay"), file.path));
  const outputs = Object.fromEntries(applications.cases.rows.map(({ data }) => [data.id, data.outputs?.baseline]));
  return { outputs, read };
}

/** A service on loopback. `reply` gives JSON, or else writes the response itself. */
export async function service(reply) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const raw = await text(request);
    const seen = { method: request.method, url: request.url, headers: request.headers, body: raw && JSON.parse(raw) };
    requests.push(seen);
    const value = await reply(seen, response);
    if (value !== undefined && !response.headersSent) {
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
    }
  });
  return { ...(await listening(server)), requests };
}

/** Stands in front of a server, and keeps all that is sent to it. */
export async function recordingProxy(target) {
  const sent = [];
  const server = createServer((request, response) => {
    const { method, url, headers } = request;
    sent.push(url, JSON.stringify(headers));
    request.on("data", (chunk) => sent.push(chunk));
    request.pipe(
      forward(target + url, { method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
      ),
    );
  });
  return { ...(await listening(server)), sent: () => sent.join("") };
}

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}
