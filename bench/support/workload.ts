import type { Run } from "../../src/client/index.ts";
import type { Rig } from "./rig.ts";

// The work that is timed: a case is one generation, two assertions and one judge call.

export const CALLS_IN_FLIGHT = 64;
export const CHECKS = { contains: "answer", pattern: "is \\d+", rubric: "The answer is correct and complete." };

export interface Workload {
  cases: number;
  writer: string;
  judge: string;
}

/** `behaviour` is a suffix of the simulated models' names, such as `-ms200-skew`. */
export function workload(cases: number, behaviour = ""): Workload {
  return { cases, writer: `writer-p80${behaviour}`, judge: `judge-tpr90-tnr90${behaviour}` };
}

export function promptsOf({ cases }: Workload): string[] {
  const context = "The parcel left the depot on time, but the courier found nobody at home and took it back. ";
  return Array.from({ length: cases }, (_, n) => `${context.repeat(1 + (n % 4))}What should customer ${n} do now?`);
}

/** Pins the models and makes the criterion, and gives the steps that are timed. Content is kept, as promptfoo keeps it. */
export async function prepare({ api, pin }: Rig, work: Workload) {
  await api.patch("/v1/workspace", { body: { request_logging: true } });
  const baseline_model = await pin(work.writer);
  const criterion = await api.criteria.create({
    name: "correct",
    judge_prompt: CHECKS.rubric,
    judge_model: await pin(work.judge),
  });
  const file = new Blob([
    promptsOf(work)
      .map((input) => JSON.stringify({ input }))
      .join("\n"),
  ]);

  const upload = async () => (await api.evals.datasets.upload({ file, filename: "cases.jsonl" })).id;
  const start = (dataset_id: string) =>
    api.evals.create({
      baseline_model,
      criterion_id: criterion.id,
      sample_filters: { dataset_id },
      assertions: [
        { type: "contains", value: CHECKS.contains },
        { type: "regex_match", value: CHECKS.pattern },
      ],
      concurrency: CALLS_IN_FLIGHT / 2,
    });
  async function finish({ id }: Run): Promise<Run> {
    const run = await api.evals.wait(id);
    const arm = run.results?.per_model[0];
    if (arm?.unscored === 0 && arm.assertion_pass_rate === 1) return run;
    throw new Error(`The run did not score every case: ${JSON.stringify(run.error ?? arm)}`);
  }
  return { upload, start, finish, all: async () => finish(await start(await upload())) };
}
