import { inject } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { answer } from "../../src/simulator/marks.ts";

export const { url, adminKey, providerUrl } = inject("servers");

export const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

/** A new workspace with logging on, and its admin's client. `models` pins names to simulated models. */
export async function newWorkspace(models = {}) {
  const { key } = await new Assay({ url, apiKey: adminKey }).post("/v1/workspaces", { body: { name: "Test" } });
  const api = new Assay({ url, apiKey: key });
  await api.patch("/v1/workspace", { body: { request_logging: true } });
  for (const [name, upstream_model] of Object.entries(models)) {
    const body = {
      provider: "openai_compatible",
      base_url: providerUrl,
      upstream_model,
      price: { input: 1, output: 2 },
    };
    await api.put("/v1/models/{name}", { params: { name }, body });
  }
  const upload = (rows) => api.evals.datasets.upload({ file: new File([JSON.stringify(rows)], "cases.json") });
  const start = async (body, rows) =>
    api.evals.create({ ...body, sample_filters: { dataset_id: (await upload(rows)).id } });
  const newJudge = () => api.criteria.create({ name: "correct", judge_prompt: "Is it right?", judge_model: "judge" });
  return {
    ...{ api, key, upload, start, newJudge },
    keyFor: async (actor, scopes) => (await api.post("/v1/keys", { body: { actor, scopes } })).secret,
    run: async (body, rows) => api.evals.wait((await start(body, rows)).id),
    async calibratedJudge() {
      const { id } = await newJudge();
      const labelled = times(200, (n) => ({
        input: `Labelled ${n}?`,
        output: answer(n % 2 === 0, `labelled ${n}`),
        label: n % 2 ? "fail" : "pass",
      }));
      await api.criteria.calibrate(id, { dataset_id: (await upload(labelled)).id });
      return api.criteria.wait(id);
    },
    importLogs: (responses) =>
      api.post("/v1/logs/import", {
        body: {
          rows: responses.map((response, n) => ({
            request_id: `log_${n}`,
            messages: [{ role: "user", content: `Question ${n}?` }],
            response,
          })),
        },
      }),
  };
}

export const questions = (count) => times(count, (n) => ({ input: `Question ${n}?` }));
