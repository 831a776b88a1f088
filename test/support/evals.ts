import { expect } from "vitest";
import { answer, raw } from "../../src/simulator/marks.ts";
import { providerUrl } from "./api.ts";

export const range = (count) => Array.from({ length: count }, (_, index) => index);

/** Letters only, so that redaction leaves it alone. Makes a prompt or a simulated model's name one test's own. */
export const unique = () => crypto.randomUUID().replace(/[\d-]/g, (digit) => "ghijklmnop"[digit] ?? "");

export const questions = (count, salt = "") =>
  range(count).map((n) => ({ id: `q${n}`, input: `Question ${n}${salt}?` }));

/** A prompt that makes the model `script` reply with this message. */
export const scripted = (message, finish_reason = "stop") =>
  raw(JSON.stringify({ message: typeof message === "string" ? { content: message } : message, finish_reason }));

export const providerStats = async (model) => (await (await fetch(providerUrl)).json()).stats[model];
export const providerSaw = async (model) =>
  (await (await fetch(providerUrl)).json()).seen.filter((body) => body.model === model);

export async function settled(api, id) {
  const { body, text } = await api.get(`/v1/evals/${id}?wait=30`);
  expect(body.status, text).not.toBe("RUNNING");
  return body;
}

/** Starts a run, over `rows` if they are given, and waits for it to end. */
export async function runEval(api, body, rows?) {
  const sample_filters = rows ? { dataset_id: (await api.upload(rows)).id } : undefined;
  return settled(api, (await api.create("/v1/evals", { sample_filters, ...body })).id);
}

export const samplesOf = async (api, run, query = "") =>
  (await api.get(`/v1/evals/${run.id}/samples?limit=1000${query}`)).body.data;

export async function newCriterion(api, upstream = "judge-tpr90-tnr90", extra = {}) {
  await api.pin("judge", upstream);
  return api.create("/v1/criteria", {
    name: "correct",
    judge_prompt: "Is the answer right?",
    judge_model: "judge",
    ...extra,
  });
}

/** Simulated answers with their true labels, half of them good. */
export const labelledAnswers = (count) =>
  range(count).map((n) => ({
    input: `Labelled ${n}?`,
    output: answer(n % 2 === 0, `labelled ${n}`),
    label: n % 2 === 0 ? "pass" : "fail",
  }));

export async function calibratedCriterion(
  api,
  upstream = "judge-tpr90-tnr90",
  { labels = 200, tag = undefined, ...extra } = {},
) {
  const { id } = await newCriterion(api, upstream, extra);
  const dataset = await api.upload(labelledAnswers(labels), {
    ...(tag && { tag }),
    ...(extra.project_id && { project_id: extra.project_id }),
  });
  const response = await api.post(`/v1/criteria/${id}/calibrate?wait=30`, { dataset_id: dataset.id });
  expect(response.body.calibrating, response.text).toBe(false);
  return response.body;
}
