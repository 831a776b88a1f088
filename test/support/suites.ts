import { env } from "cloudflare:workers";
import { expect, onTestFinished, vi } from "vitest";
import { raw } from "../../src/simulator/marks.ts";
import { newWorkspace, providerUrl } from "./api.ts";
import { range } from "./evals.ts";

/** A prompt to which the model `script` gives this answer, and which a simulated judge passes if that is "yes". */
export const reply = (content) =>
  raw(JSON.stringify({ message: { content }, finish_reason: "stop", verdict: content === "yes" ? "pass" : "fail" }));

/** Ten cases, of which the model `script` gets the first `right` right when the template's last word is `{{ good }}`. */
export const suiteCases = (right = 9) =>
  range(10).map((n) => ({
    id: `case_${n}`,
    input: { good: `${n}: ${reply(n < right ? "yes" : "no")}`, bad: `${n}: ${reply("no")}` },
    expected: "yes",
  }));

export const GOOD = { prompt: "Answer. {{ good }}" };
export const BAD = { prompt: "Answer. {{ bad }}" };

/** Runs a suite to its end. */
export async function runSuite(api, id, body?) {
  const run = await api.create(`/v1/evals/suites/${id}/runs?wait=30`, body);
  expect(run.status, JSON.stringify(run)).not.toBe("running");
  return run;
}

export const reportOf = (api, run) => api.create(`/v1/evals/runs/${run.id}/report`);

/**
 * A workspace whose default project has `evals_required`, with the template `tpl_t` by `author` and the suite `evs_s`,
 * which version 1 passes.
 */
export async function controlledProject({ project = {}, suite = {}, cases = suiteCases(), logging = false } = {}) {
  const admin = await newWorkspace({ logging });
  const [author, reviewer] = await Promise.all([
    admin.as("author", ["evals:write", "inference"]),
    admin.as("reviewer", ["approve"]),
    admin.pin("gpt", "script"),
    admin.pin("gemini", "script-other"),
    admin.pin("judge", "judge-tpr100-tnr100"),
    admin.upload(cases, { id: "ds_d" }),
  ]);
  await admin.create("/v1/routing_policies", { id: "rtp_p", models: ["gpt", "gemini"] });
  await admin.patch("/v1/projects/prj_default", { evals_required: true, routing_policy_id: "rtp_p", ...project });
  await author.create("/v1/templates", { id: "tpl_t", name: "Template", ...GOOD });
  const settings = {
    name: "Suite",
    template_id: "tpl_t",
    dataset_id: "ds_d",
    metrics: ["exact_match", "pii_leak"],
    models: ["gpt", "gemini"],
    promote_if: { exact_match: { min: 0.8 }, pii_leak: { max: 0 } },
    ...suite,
  };
  await author.create("/v1/evals/suites", { id: "evs_s", ...settings });
  const publish = (body?, as = author) => as.post("/v1/templates/tpl_t/publish", body);
  return {
    ...{ admin, author, reviewer, settings, publish },
    /** Runs a suite and gives its report. */
    report: async (body?, id = "evs_s") => reportOf(author, await runSuite(author, id, body)),
    /** Asks to publish, and gives the pending approval. */
    async request(body?, as = author) {
      const response = await publish(body, as);
      expect(response.status, response.text).toBe(202);
      return response.body;
    },
    approve: (approval, as = reviewer, body?) => as.post(`/v1/approvals/${approval.id}/approve`, body),
    published: async () => (await admin.get("/v1/templates/tpl_t")).body.published_version,
  };
}

export const PROJECT = "/v1/projects/prj_default";
export const pinOf = (upstream_model, extra = {}) => ({
  provider: "openai_compatible",
  base_url: providerUrl,
  upstream_model,
  ...extra,
});

/** What each of the gateway's APIs needs beside a model and a template. */
export const CALLS = { "/v1/chat/completions": {}, "/v1/responses": {}, "/v1/messages": { max_tokens: 99 } };

/** A `controlledProject` whose version 1 is published. `prepare` is given the admin before the suite runs. */
export async function servedTemplate({ prepare = undefined, ...options } = {}) {
  const setup = await controlledProject(options);
  const { admin, author } = setup;
  await prepare?.(admin);
  const asked = await setup.publish({ report_id: (await setup.report()).id });
  const done = asked.status === 202 ? await setup.approve(asked.body) : asked;
  expect(done.status, done.text).toBe(200);
  return {
    ...setup,
    serving: async () => (await admin.get("/v1/templates/tpl_t")).body.serving,
    ask: (model, path = "/v1/chat/completions") =>
      author.post(path, { ...CALLS[path], model, template_id: "tpl_t", variables: { good: reply("yes") } }),
    async stage(name, upstream, extra?) {
      const response = await admin.put(`/v1/models/${name}?stage=true`, pinOf(upstream, extra));
      expect(response.status, response.text).toBe(200);
      return response.body;
    },
    promote: (name, report?) => admin.post(`/v1/models/${name}/promote`, { report_id: report?.id }),
  };
}

/** Makes the change just before the next commit reaches the database. */
export function beforeNextCommit(change) {
  const spy = vi.spyOn(env.DB, "batch").mockImplementationOnce(async (statements) => {
    spy.mockRestore();
    await change();
    return env.DB.batch(statements);
  });
  onTestFinished(() => spy.mockRestore());
}
