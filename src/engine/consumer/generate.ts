import { leaksPii } from "../../core/privacy/leak.ts";
import type { Metric } from "../../core/run/frozen-run.ts";
import { exactMatch } from "../../core/scoring/exact-match.ts";
import { finalAnswer } from "../../core/scoring/final-answer.ts";
import { metricApplies } from "../metrics.ts";
import type { Lane } from "../plan.ts";
import { promptFor, type Sample } from "../sample.ts";
import type { Finished, Workbench } from "./workbench.ts";

/** Gets one arm's answer to one sample, and scores all that needs no judge. */
export async function generate(bench: Workbench, task: number, lane: Lane): Promise<Finished> {
  const { run } = bench.plan;
  const sample = await bench.sample(bench.plan.index(task));
  const { source_id, label, tools, stored } = sample;
  const metrics = run.metrics.filter((metric) => metricApplies(metric, sample));
  const storedReply = lane.route.length === 0 ? stored : undefined;
  const result = storedReply
    ? { reply: storedReply, served_by: null, cost_usd: null, latency_ms: null }
    : await bench.models.call(lane.route, {
        messages: promptFor(sample, run.arms, lane.arm),
        tools,
        max_tokens: run.max_output_tokens,
      });

  if ("failure" in result) {
    const answer = {
      ...{ source_id, label, served_by: null, cost_usd: null, latency_ms: null, truncated: false },
      assertions: run.assertions.map(() => false),
      metrics: Object.fromEntries(metrics.map(({ name }) => [name, null])),
    };
    return { outcome: { task, answer, failure: result.failure }, transcript: { error_detail: result.detail } };
  }

  const { reply, served_by, cost_usd, latency_ms } = result;
  const final = finalAnswer(reply, { hasTools: Boolean(tools?.length), stored: storedReply !== undefined });
  const assertions = bench.checkAssertions(final);
  const scores = metrics.map((metric) => [metric.name, score(metric, final.text, sample, assertions, bench.piiTerms)]);
  const answer = {
    ...{ source_id, label, served_by, cost_usd, latency_ms, assertions },
    truncated: final.truncated,
    metrics: Object.fromEntries(scores),
  };
  return { outcome: { task, answer }, transcript: { text: final.text } };
}

/** Null for a metric that a judge will score. */
function score({ name }: Metric, answer: string, { expected }: Sample, assertions: boolean[], piiTerms: string[]) {
  if (name === "exact_match") return exactMatch(answer, expected);
  if (name === "pii_leak") return leaksPii(answer, expected, piiTerms);
  if (name === "assertions") return assertions.every(Boolean);
  return null;
}
