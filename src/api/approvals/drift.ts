import { canonicalJson } from "../../core/digest.ts";
import type { FrozenRun, Metric } from "../../core/run/frozen-run.ts";
import { AUTO, pinIdentity } from "../../core/run/model-pin.ts";
import type { SuiteRow } from "../../platform/schema/suites.ts";
import type { Setup } from "../suites/setup.ts";

/** Everything that a run of the suite would depend on if it started now. */
export interface Today extends Setup {
  suite: SuiteRow;
  redact_pii: boolean;
  /** Of the dataset that now has the suite's `dataset_id`. Erasing the cases leaves their results valid. */
  storedDigest: string | undefined;
}

const differ = (then: unknown, now: unknown) => canonicalJson(then) !== canonicalJson(now);
const sortedNames = (metrics: Metric[]) => metrics.map(({ name }) => name).sort();

/** A clause for each way in which the run is not the test that the suite is today. */
export function driftOf(run: FrozenRun, today: Today): string[] {
  const { suite, storedDigest = suite.dataset_digest } = today;
  const settings: [string, unknown, unknown][] = [
    ["the thresholds have changed", run.promote_if, suite.promote_if],
    ["the dataset has changed", [run.dataset_digest, run.dataset_digest], [suite.dataset_digest, storedDigest]],
    ["the metrics have changed", sortedNames(run.metrics), sortedNames(today.metrics)],
    ["the assertions have changed", run.assertions, suite.assertions],
    ["max_output_tokens has changed", run.max_output_tokens, suite.max_output_tokens],
    ["the project's redact_pii has changed", run.redact_pii, today.redact_pii],
  ];
  return [
    ...settings.flatMap(([clause, then, now]) => (differ(then, now) ? clause : [])),
    ...today.metrics.flatMap((metric) => judgeDrift(run, metric) ?? []),
    ...routeDrift(run, today),
    ...new Set(pinDrift(run, today)),
  ];
}

function judgeDrift(run: FrozenRun, { name, judge_model, criterion: now }: Metric): string | undefined {
  const earlier = run.metrics.find((metric) => metric.name === name);
  if (!earlier) return undefined;
  const then = earlier.criterion;
  if (then?.id !== now?.id) return `${name} is now judged by ${now ? `criterion ${now.id}` : "no criterion"}`;
  if (earlier.judge_model !== judge_model) return `the judge of ${name} is now ${judge_model}`;
  if (!then || !now) return undefined;
  if (then.judge_prompt !== now.judge_prompt) return `the prompt of criterion ${now.id} has changed`;
  if (differ(then.calibration, now.calibration)) return `the calibration of criterion ${now.id} has changed`;
  return then.trust === now.trust ? undefined : `criterion ${now.id} is now ${now.trust}`;
}

function routeDrift(run: FrozenRun, { arms, routing_policy_id }: Today): string[] {
  return arms.flatMap(({ label, route }) => {
    const earlier = run.arms.find((arm) => arm.label === label);
    if (!earlier) return `it left out model ${label}`;
    if (differ(earlier.route, route))
      return `${label} now routes to ${route.join(", ")}, not ${earlier.route.join(", ")}`;
    const hasNewPolicy = label === AUTO && run.routing_policy_id !== routing_policy_id;
    return hasNewPolicy ? `${label} now follows routing policy ${routing_policy_id}` : [];
  });
}

function pinDrift(run: FrozenRun, { model_pins }: Today): string[] {
  return model_pins.flatMap((pin) => {
    const earlier = run.model_pins.find(({ name }) => name === pin.name);
    return earlier && differ(pinIdentity(earlier), pinIdentity(pin)) ? `model ${pin.name} has been re-pinned` : [];
  });
}
