import type { DryRun } from "../core/schemas/runs.ts";
import type { Launch } from "../engine/launch.ts";
import { sharedPrompt } from "../engine/samples.ts";
import { lanesOf } from "../engine/task-grid.ts";
import { samplesRequired } from "./warnings.ts";

// The estimate's assumptions. docs/runs.md states them.
const CHARACTERS_PER_TOKEN = 4;
const TYPICAL_ANSWER_TOKENS = 300;
const VERDICT_TOKENS = 80;
const JUDGE_FRAMING_TOKENS = 150;

const tokensOf = (value: unknown) => JSON.stringify(value ?? "").length / CHARACTERS_PER_TOKEN;

/** Checks every sample as a real start would, and estimates the bill from their lengths. */
export async function dryRun({ run, samples }: Launch): Promise<DryRun> {
  const count = run.sample_count;
  let [promptTokens, referenceTokens, storedTokens] = [0, 0, 0];
  for await (const batch of samples) {
    for (const sample of batch) {
      promptTokens += tokensOf(sharedPrompt(sample)) + tokensOf(sample.tools);
      referenceTokens += tokensOf(sample.rubric) + tokensOf(sample.expected);
      if (sample.stored) storedTokens += tokensOf(sample.stored.message);
    }
  }
  const answerTokens = Math.min(storedTokens || count * TYPICAL_ANSWER_TOKENS, count * run.max_output_tokens);

  let cost = 0;
  const unpriced = new Set<string>();
  for (const lane of lanesOf(run)) {
    const pin = run.model_pins.find(({ name }) => name === lane.route[0]);
    if (pin?.price === null) unpriced.add(pin.name);
    if (!pin?.price) continue;
    const [extraInput, output] =
      lane.kind === "answer"
        ? [count * tokensOf(run.arms[lane.arm]?.system), answerTokens]
        : [
            count * (JUDGE_FRAMING_TOKENS + tokensOf(lane.instructions)) +
              referenceTokens +
              lane.needs.length * answerTokens,
            count * VERDICT_TOKENS,
          ];
    cost += ((promptTokens + extraInput) * pin.price.input + output * pin.price.output) / 1e6;
  }

  const required_samples = samplesRequired(run);
  const null_reasons: DryRun["null_reasons"] = {};
  if (unpriced.size > 0) null_reasons.estimated_cost_usd = `No price is pinned for ${[...unpriced].join(", ")}.`;
  if (required_samples === null) {
    null_reasons.required_samples = "It needs a trusted criterion and a noninferiority_margin above 0 in the gate.";
  }
  return {
    object: "assay.eval.dry_run",
    sample_count: count,
    required_samples,
    estimated_cost_usd: unpriced.size > 0 ? null : cost,
    null_reasons,
    certified: run.certified,
    warnings: run.warnings,
  };
}
