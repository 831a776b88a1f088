import { Redactor } from "../core/privacy/redactor.ts";
import { promptFor, sharedPrompt } from "../core/run/sample.ts";
import type { DryRun } from "../core/schemas/runs.ts";
import { kindOf } from "../core/scorers/scorers.ts";
import type { Launch } from "../engine/launch.ts";
import { lanesOf } from "../engine/task-grid.ts";
import { samplesRequired } from "./warnings.ts";

// The estimate's assumptions. The description of `estimated_cost_usd` states them.
const CHARACTERS_PER_TOKEN = 4;
const TYPICAL_ANSWER_TOKENS = 300;
const VERDICT_TOKENS = 80;
const JUDGE_FRAMING_TOKENS = 150;

const tokensOf = (value: unknown) => JSON.stringify(value ?? "").length / CHARACTERS_PER_TOKEN;

/** Checks every sample as a real start would, and estimates the bill from their lengths. */
export async function dryRun({ draft, samples, complete, systems, piiTerms }: Launch): Promise<DryRun> {
  const count = draft.sample_count;
  let [promptTokens, referenceTokens, storedTokens, redacted_prompts] = [0, 0, 0, 0];
  for await (const batch of samples) {
    for (const sample of batch) {
      promptTokens += tokensOf(sharedPrompt(sample)) + tokensOf(sample.tools);
      referenceTokens += tokensOf(sample.rubric) + tokensOf(sample.expected);
      const stored = sample.stored ?? Object.values(sample.outputs ?? {})[0];
      if (stored) storedTokens += tokensOf([stored.message, stored.context, stored.steps]);
      if (!draft.redact_pii) continue;
      const redactor = new Redactor(piiTerms);
      const prompts = new Set(draft.arms.map((_, arm) => promptFor(sample, draft.arms, systems, arm)));
      redactor.redactPrompt([...prompts].flat(), sample.tools);
      if (redactor.redactedAnything) redacted_prompts++;
    }
  }
  const run = await complete();
  const answerTokens = Math.min(storedTokens || count * TYPICAL_ANSWER_TOKENS, count * run.max_output_tokens);

  let cost = 0;
  const unpriced = new Set<string>();
  for (const lane of lanesOf(run)) {
    const pin = run.model_pins.find(({ name }) => name === lane.route[0]);
    if (pin?.price === null) unpriced.add(pin.name);
    if (!pin?.price) continue;
    const [extraInput, output] =
      lane.kind === "answer"
        ? [count * tokensOf(systems[lane.arm]), answerTokens]
        : [
            count * (JUDGE_FRAMING_TOKENS + tokensOf(kindOf(lane.scorer).judging?.instructions(lane.scorer))) +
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
    system_digests: run.arms.map(({ source }) => (source.kind === "model" ? source.system_digest : null)),
    redacted_prompts,
    null_reasons,
    certified: run.certified,
    warnings: run.warnings,
  };
}
