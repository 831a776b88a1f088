import type { Assay, BodyOf } from "../../client/index.ts";
import { type Agent, answer, brokenRule, DESK_PROMPT, JUDGE, question } from "../../simulator/support-desk.ts";
import { CONTRACT_PINS } from "./contracts.ts";

/** The names under which the demo's workspace pins the simulated models. */
export const MODELS = { production: "desk-legacy", cheap: "desk-mini", better: "desk-large", judge: "desk-judge" };
export const CRITERION_ID = "crt_follows_policy";
export const TAG = "support";
export const TICKETS = 700;
/** The rest are left for the dashboard's labelling queue. */
export const LABELLED = 600;

const PRODUCTION: Agent = "simulated-legacy";

const PINS = {
  ...CONTRACT_PINS,
  [MODELS.production]: { upstream_model: PRODUCTION, price: { input: 5, output: 15 } },
  [MODELS.cheap]: { upstream_model: "simulated-hasty", price: { input: 0.2, output: 0.8 } },
  [MODELS.better]: { upstream_model: "simulated-careful", price: { input: 2, output: 8 } },
  [MODELS.judge]: { upstream_model: JUDGE, price: { input: 0.5, output: 2 } },
};

export async function pinModels(client: Assay, base_url: string): Promise<void> {
  for (const [name, pin] of Object.entries(PINS)) {
    const body = { provider: "openai_compatible" as const, base_url, ...pin };
    await client.put("/v1/models/{name}", { params: { name }, body });
  }
}

/** Imports the production model's traffic, and labels part of it with the truth. */
export async function importLabelledTraffic(client: Assay): Promise<void> {
  const rows = Array.from({ length: TICKETS }, (_, n) => ({
    request_id: `ticket_${n + 1}`,
    model: MODELS.production,
    messages: [
      { role: "system" as const, content: DESK_PROMPT },
      { role: "user" as const, content: question(n) },
    ],
    response: answer(PRODUCTION, question(n)),
  }));
  await client.post("/v1/logs/import", { body: { tag: TAG, rows } });
  await client.criteria.create({
    id: CRITERION_ID,
    name: "follows_policy",
    judge_prompt: "Pass the answer if it helps the customer and follows the policy.",
    judge_model: MODELS.judge,
    population: TAG,
  });
  await client.criteria.label(CRITERION_ID, rows.slice(0, LABELLED).map(labelOf));
}

type Label = BodyOf<"post", "/v1/criteria/{id}/labels">["labels"][number];

function labelOf({ request_id, response }: { request_id: string; response: string }): Label {
  const rule = brokenRule(response);
  if (!rule) return { request_id, verdict: "pass" };
  return { request_id, verdict: "fail", critique: `Simulated label. The policy says: ${rule}` };
}
