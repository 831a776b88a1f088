// Cloudflare keeps what a Worker prints, and the message of each error that leaves an invocation or breaks off a reply.
import { expect, it, vi } from "vitest";
import { questions } from "../../support/evals.ts";
import { newTrial, PATIENCE_MS } from "../../support/faults.ts";

const [CONTENT, PROVIDER_KEY] = ["confidential words", "the-providers-key"];

/** The same for each time that one line of code reaches one kind of thing. */
function siteOf({ service, method, args, statements, invocation }) {
  const target = statements?.[0].sql ?? (service === "r2" ? String(args[0]).replace(/[\w-]*\d[\w-]*/g, "") : "");
  return [invocation.handler, service, method, target].join(" ");
}

it("keeps content and secrets out of the log, wherever a library fails and quotes them", {
  timeout: PATIENCE_MS,
}, async (context) => {
  const trial = await newTrial(context, { cases: 2, pin: { api_key: PROVIDER_KEY } });
  const { api } = trial;
  const sample_filters = { dataset_id: (await api.upload(questions(2, ` ${CONTENT}`))).id };
  const start = () => api.post("/v1/evals?wait=30", { ...trial.request, sample_filters });
  const run = (await start()).body;
  expect(run.status).toBe("DONE");

  const logged: string[] = [];
  for (const level of ["debug", "log", "info", "warn", "error"]) {
    const spy = vi.spyOn(console, level).mockImplementation((...line) => logged.push(line.join(" ")));
    context.onTestFinished(() => spy.mockRestore());
  }
  const escaped = new Set();
  function keep(source, error) {
    escaped.add(source);
    logged.push(`${error} ${error.stack} ${error.cause} ${JSON.stringify(error)}`);
  }
  const readWhole = async (reply) =>
    new Response(await reply.arrayBuffer().catch((error) => keep("reply", error)), reply);

  const failedSites = new Set();
  trial.isHurried = true;
  trial.intercept((operation, proceed) => {
    const { service, method } = operation;
    if (service === "worker") {
      return Promise.resolve(proceed()).then(method === "fetch" ? readWhole : undefined, (error) => {
        keep(method.split(".")[0], error);
        throw error;
      });
    }
    if (!["d1", "r2", "fetch"].includes(service) || failedSites.has(siteOf(operation))) return proceed();
    failedSites.add(siteOf(operation));
    return Promise.reject(new Error(`Failed on ${CONTENT}\n    at ${PROVIDER_KEY} ${api.key}`));
  });

  const chat = { model: "model", messages: [{ role: "user", content: CONTENT }] };
  const read = (path) => async () => (await api.fetch(path)).arrayBuffer();
  const requests = [
    read(`/v1/evals/${run.id}/samples?with_content=true&format=csv`),
    read(`/v1/evals/${run.id}/evidence?with_content=true`),
    () => api.post("/v1/chat/completions", chat),
    () => api.post("/v1/chat/completions", { ...chat, stream: true }),
    read("/v1/logs"),
    start,
    async () => api.post(`/v1/evals/${(await trial.start()).id}/cancel`),
    read("/v1/audit"),
  ];
  for (const request of requests) {
    for (let before = -1; before < failedSites.size; await request()) before = failedSites.size;
  }

  expect([...escaped]).toEqual(expect.arrayContaining(["reply", "AuditLog", "RunCoordinator"]));
  expect(logged.join("\n")).toContain("request_failed");
  for (const secret of [CONTENT, PROVIDER_KEY, api.key])
    expect(logged.filter((line) => line.includes(secret))).toEqual([]);
});
