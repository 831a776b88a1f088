import type { NewRun, Run } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import type { Job } from "./inputs.ts";
import type { Models } from "./models.ts";

/** The exit code will speak for the file, so only a run that tests what the file describes is resumed. */
export async function resumeRun({ client, file }: Job, models: Models, id: string, body: NewRun): Promise<Run> {
  const run = await client.evals.get(id);
  models.requireFrozenIn(run);
  const arms = [body.baseline_model, ...(body.candidate_models ?? [])].map((arm) => {
    const {
      model,
      system = null,
      template_id = body.template_id ?? null,
    } = typeof arm === "string" ? { model: arm } : arm;
    return { model, system, template_id };
  });
  const pairs = {
    arms: [arms, run.arms.map(({ model, system, template_id }) => ({ model, system, template_id }))],
    cases: [body.sample_filters, run.sample_filters],
    criterion: [body.criterion_id, run.criterion_id],
    rubric: [body.rubric, run.rubric],
    assertions: [body.assertions, run.assertions],
    gate: [{ ...run.gate, ...body.gate }, run.gate ?? {}],
  };
  const [changed] = Object.entries(pairs).find(([, [now, then]]) => digestOf(now) !== digestOf(then)) ?? [];
  if (changed) throw new Error(`${file.path} and run ${id} differ in their ${changed}. Start a new run.`);
  return client.evals.resume(id, { max_cost_usd: body.max_cost_usd ?? null });
}
