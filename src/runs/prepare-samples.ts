import { hash } from "node:crypto";
import { structuredOutput } from "../core/cases/schema.ts";
import type { Message } from "../core/chat.ts";
import { InputError } from "../core/input.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { metricApplies, type Sample, templatesOf } from "../engine/samples.ts";
import { isStored } from "../engine/task-grid.ts";
import { invalid } from "../platform/errors.ts";
import type { Source, SourceCase } from "./sources.ts";

export type Render = (variables: Record<string, unknown>) => Message[];

interface Preparation {
  run: RunSpec;
  source: Source;
  /** By template id. */
  templates: Map<string, Render>;
  isCalibration: boolean;
}

/** Turns cases into samples, refusing any that the run cannot use. It adds to the run's warnings at the end. */
export async function* prepareSamples({
  run,
  source,
  templates,
  isCalibration,
}: Preparation): AsyncGenerator<Iterable<Sample>> {
  const templateIds = templatesOf(run.arms);
  const needsOutput = run.arms.some(isStored);
  const unusedMetrics = new Set(run.metrics);
  const distinctInputs = new Set<string>();

  // Lazy, because a batch of rendered prompts can be far larger than its cases.
  function* samplesOf(cases: SourceCase[]): Generator<Sample> {
    for (const each of cases) {
      const { id, input, tools, expected, rubric } = each;
      distinctInputs.add(hash("sha1", JSON.stringify([input, tools]), "binary"));
      for (const metric of unusedMetrics) if (metricApplies(metric, each)) unusedMetrics.delete(metric);
      const prompts = templateIds.map((template) => promptOf(each, template, templates, isCalibration));
      const stored = needsOutput ? storedReply(each) : undefined;
      yield { source_id: id, prompts, tools, expected, rubric, stored, label: isCalibration ? each.label : undefined };
    }
  }
  for await (const cases of source.read()) yield samplesOf(cases);

  for (const { name } of unusedMetrics) {
    const field = name === "exact_match" ? "expected" : "rubric";
    throw invalid(
      `The metric ${name} applies to no case, because none has ${field}. Add it, or drop the metric.`,
      "metrics",
    );
  }
  const repeats = source.count - distinctInputs.size;
  if (repeats > 0) {
    const message = `${repeats} of the ${source.count} cases repeat an earlier input. Each counts as a sample, so the intervals may be too narrow.`;
    run.warnings.push({ code: "repeated_inputs", message });
  }
}

export function promptOf(
  { id, input }: SourceCase,
  templateId: string | null,
  templates: Map<string, Render>,
  isCalibration: boolean,
): Message[] {
  const render = templateId === null ? undefined : templates.get(templateId);
  if (Array.isArray(input)) {
    if (!render) return input;
    throw invalid(
      `Sample ${id} is a list of messages, which template ${templateId} cannot render. Remove template_id.`,
      "template_id",
    );
  }
  if (!render) {
    if (typeof input === "string") return [{ role: "user", content: input }];
    // A calibration sends nothing to a model but its judge, which can read the variables as they are.
    if (isCalibration) return [{ role: "user", content: JSON.stringify(input) }];
    throw invalid(
      `Case ${id} has variables (${Object.keys(input).join(", ")}) and no template to fill. Add template_id.`,
      "template_id",
    );
  }
  try {
    return render(typeof input === "string" ? { input } : input);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw invalid(`Case ${id} does not fit template ${templateId}. ${error.message}`, "template_id");
  }
}

export function storedReply({ id, output, finish_reason = null }: SourceCase): NonNullable<Sample["stored"]> {
  const answer = output === undefined ? undefined : structuredOutput(output).answer;
  if (answer === undefined)
    throw invalid(`Case ${id} has no output, and this needs a stored answer for every case. Add it.`, "dataset_id");
  return { message: typeof answer === "string" ? { role: "assistant", content: answer } : answer, finish_reason };
}
