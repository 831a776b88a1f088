import type { Assay, NewRun, Run } from "../../client/index.ts";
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
    judge_model: [body.judge_model ?? run.judge_model, run.judge_model],
    seed: [body.seed ?? run.seed, run.seed],
    sample_count: [await sampleCountOf(client, body, run), run.sample_count],
    max_output_tokens: [body.max_output_tokens, run.max_output_tokens],
    project_id: [body.project_id, run.project_id],
    gate: [{ ...run.gate, ...body.gate }, run.gate ?? {}],
  };
  const [changed] = Object.entries(pairs).find(([, [now, then]]) => digestOf(now) !== digestOf(then)) ?? [];
  if (changed) throw new Error(`${file.path} and run ${id} differ in their ${changed}. Start a new run.`);
  return client.evals.resume(id, { max_cost_usd: body.max_cost_usd ?? null });
}

/** How many samples the file asks for, of those that there were. Logs come and go, so only the run knows of them. */
async function sampleCountOf(client: Assay, { sample_filters, sample_count }: NewRun, run: Run): Promise<number> {
  if (sample_filters?.dataset_id) {
    const { case_count } = await client.evals.datasets.get(sample_filters.dataset_id);
    return Math.min(sample_count ?? case_count, case_count);
  }
  const tookAll = run.warnings.some(({ code }) => code === "fewer_samples");
  return Math.min(sample_count ?? run.sample_count, tookAll ? run.sample_count : Number.POSITIVE_INFINITY);
}
