import type { ModelResults, Results, Run, Scorer } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { armName, count, moment } from "../ui/format.ts";
import { Facts, Section } from "../ui/layout.tsx";
import { criterionOf } from "./scores.ts";

/** Whose answers, which samples and whose verdicts: what a reviewer must believe to believe the decision. */
export function Grounds({ run, results }: { run: Run; results: Results }) {
  const redacted = Math.max(...results.per_model.map((arm) => arm.redacted));
  const facts = {
    Samples: samplesOf(run, results),
    Answers: results.per_model.map((arm, position) => answersOf(arm, run.arms[position])).join("\n"),
    Verdicts: run.scorers.map((scorer) => `${scorer.name}: ${verdictsOf(run, scorer)}`).join("\n"),
    Redaction: redacted > 0 && `It changed what a model or a judge was sent in ${counted(redacted, "sample")}.`,
    Reuse: results.reused ? reuseOf(results) : null,
    Retry: run.retry && "An earlier try did not pass, so this one faced a stricter test.",
  };
  return (
    <Section title={run.gate_result ? "What the decision rests on" : "What the results rest on"}>
      <Facts facts={facts} />
    </Section>
  );
}

function samplesOf({ sample_filters, repeats, sample_count: planned }: Run, results: Results): string {
  const { sample_count, whole_dataset, stopped_early } = results;
  const source = sample_filters.dataset_id ? "a dataset" : "the logs";
  return [
    whole_dataset
      ? `${counted(sample_count, "sample")}, covering every case of a dataset.`
      : `${counted(sample_count, "sample")}, drawn at random from ${source}.`,
    repeats > 1 && `Each case was answered ${repeats} times, so they are worth fewer.`,
    stopped_early && `The run stopped early, and left ${count(planned - sample_count)} more untried.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function reuseOf({ per_model, reused = 0 }: Results): string {
  const answers = per_model.reduce((sum, arm) => sum + (arm.reused ?? 0), 0);
  return `${counted(answers, "answer")} and ${counted(reused - answers, "verdict")} were taken from earlier runs. A model may have changed since.`;
}

function answersOf({ model, reported_models }: ModelResults, arm: Run["arms"][number] | undefined): string {
  if (arm?.source.kind !== "model") return `${armName(model)}: supplied. Assay did not see what made them.`;
  const names = Object.keys(reported_models);
  const prompt = arm.source.system_digest ? ", with its own system prompt" : "";
  const provider = names.length > 0 ? ` The provider answered as ${names.join(" and ")}.` : "";
  return `${model}: Assay called ${arm.route.join(", or else ")}${prompt}.${provider}`;
}

function verdictsOf({ gate_result }: Run, scorer: Scorer): string {
  if (scorer.kind === "supplied") return "supplied with the answers. Assay did not check them.";
  if (!("model" in scorer)) return "an exact check, with no judge.";
  const checks = gate_result?.checks.filter(({ score }) => score === scorer.name) ?? [];
  const byPeople = checks.filter(({ basis }) => basis === "spot_check");
  if (byPeople.some(({ actual }) => actual !== null)) return "people's labels on a random sample of these answers.";
  if (byPeople.length > 0) return "people's labels, which are not in yet.";
  const { calibration, trust } = criterionOf(scorer) ?? {};
  if (!calibration || trust !== "trusted") return `the word of ${scorer.model}, which is not a trusted judge.`;
  const { tp, fn, tn, fp, calibrated_at } = calibration;
  const measured = `as measured against ${counted(tp + fn + tn + fp, "label")} on ${moment(calibrated_at)}`;
  if (checks.some(({ basis }) => basis === "judge"))
    return `the word of ${scorer.model}. A threshold takes it as right, with no allowance for its mistakes.`;
  return `${scorer.model}, corrected for its mistakes ${measured}.`;
}
