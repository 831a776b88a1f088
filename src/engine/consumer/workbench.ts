import { compileAssertions } from "../../core/scoring/assertions.ts";
import type { FinalAnswer } from "../../core/scoring/final-answer.ts";
import { loadCredentials } from "../../gateway/credentials.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { Outcome, Transcript } from "../outcome.ts";
import { persistently } from "../persistently.ts";
import { itemAt, Plan, type Stage } from "../plan.ts";
import { RunFiles } from "../run-files.ts";
import type { Sample } from "../sample.ts";
import { ModelCaller } from "./model-caller.ts";
import type { Shift } from "./shift.ts";

export interface Finished {
  outcome: Outcome;
  transcript: Transcript;
}

/** What a consumer needs at hand to do one stage of one run. */
export interface Workbench {
  plan: Plan;
  files: RunFiles;
  models: ModelCaller;
  piiTerms: string[];
  checkAssertions(answer: FinalAnswer): boolean[];
  sample(index: number): Promise<Sample>;
  answer(report: string, task: number): Promise<string>;
}

export async function openWorkbench(tenant: Tenant, row: RunRow, stage: Stage, shift: Shift): Promise<Workbench> {
  const plan = new Plan(row);
  const { run } = plan;
  const files = new RunFiles(tenant, run);
  const names = plan.lanes.flatMap((lane) => (lane.stage === stage ? lane.route : []));
  const pins = run.model_pins.filter(({ name }) => names.includes(name));
  const [credentials, piiTerms] = await persistently(() =>
    Promise.all([loadCredentials(tenant, pins), files.store.json<string[]>(files.piiTerms)]),
  );
  const read = <T>(path: string) => shift.objects.read<T>(files.store, path);
  const redaction = run.redact_pii ? { terms: piiTerms } : null;
  return {
    plan,
    files,
    piiTerms,
    models: new ModelCaller({ pins, credentials, redaction, connections: shift.connections }),
    checkAssertions: compileAssertions(stage === "generate" ? run.assertions : []),
    async sample(index) {
      const block = plan.blockOf(index);
      return itemAt(await read<Sample[]>(files.samples(block)), index - itemAt(plan.blocks, block).first);
    },
    async answer(report, task) {
      const text = (await read<Record<number, Transcript>>(files.transcripts(report)))[task]?.text;
      if (typeof text !== "string") throw new Error("A recorded answer is missing from its report.");
      return text;
    },
  };
}
