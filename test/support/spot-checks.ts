import { expect } from "vitest";
import { newWorkspace } from "./api.ts";
import { calibratedCriterion, newCriterion, range, runEval } from "./evals.ts";

/** An answer that is truly `good` or not, and that a simulated judge passes if it is `smooth`. */
export const said = (good, smooth = good, who = "") =>
  `${who}${good ? "Right" : "Wrong"}. [[say:${smooth ? "pass" : "fail"}]]`;
export const truthOf = ({ answer }) => (answer.includes("Right") ? "pass" : "fail");

/** A workspace with logging, and a criterion whose judge is right about nine in ten of its labels. */
export async function judged({ calibrated = true } = {}) {
  const api = await newWorkspace({ logging: true });
  const criterion = await (calibrated ? calibratedCriterion(api, undefined, { labels: 60 }) : newCriterion(api));
  /** Runs stored answers. `outputsOf(n)` gives case n's by arm, the baseline first. */
  function run(count, outputsOf, body = {}, fieldsOf = (_) => ({})) {
    const rows = range(count).map((n) => ({ input: `Question ${n}?`, outputs: outputsOf(n), ...fieldsOf(n) }));
    const [baseline_model, ...candidate_models] = Object.keys(rows[0].outputs).map((stored) => ({ stored }));
    return runEval(api, { baseline_model, candidate_models, criterion_id: criterion.id, ...body }, rows);
  }
  return { api, criterion, run };
}

export const draw = (api, run, body?) => api.create(`/v1/evals/${run.id}/spot_checks`, body);
export const gateOf = async (api, run, query = "") => (await api.get(`/v1/evals/${run.id}/gate?${query}`)).body;

export async function itemsOf(api, { id }) {
  const { status, body, text } = await api.get(`/v1/spot_checks/${id}/items?limit=1000`);
  expect(status, text).toBe(200);
  return body.data;
}

export function label(api, { id }, items, verdictOf = truthOf) {
  const labels = items.map((item) => ({ item_id: item.item_id, verdict: verdictOf(item) }));
  return api.create(`/v1/spot_checks/${id}/labels`, { labels });
}

export const labelAll = async (api, check, verdictOf?) => label(api, check, await itemsOf(api, check), verdictOf);
