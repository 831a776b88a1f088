// What a staged pin or a routing policy would change, drawn as a template's change is.
import type { ModelPin, RoutingPolicy } from "../../client/index.ts";
import { pinIdentity } from "../../core/run/model-pin.ts";
import { JudgesAffected } from "../judges/judges-affected.tsx";
import { diffTexts } from "../templates/diff-lines.ts";
import { Diff } from "../templates/template-diff.tsx";

export function PinChange({ from, to, api_key_changed }: { from: ModelPin; to: ModelPin; api_key_changed: boolean }) {
  const key = api_key_changed ? ["Provider's key: replaced or removed"] : [];
  return <Diff lines={diffTexts(pinLines(from), [...pinLines(to), ...key])} />;
}

/** The type makes a new field of a pin show here too, so that no change can hide from a reviewer. */
function pinLines({ params, ...pin }: ModelPin): string[] {
  const prices = Object.entries(pin.price ?? {}).map(([kind, usd]) => `${kind.replace("_", " ")} $${usd}`);
  const lines: Record<Exclude<keyof typeof pin, "name">, string> = {
    provider: `Provider: ${pin.provider}`,
    upstream_model: `Upstream model: ${pin.upstream_model}`,
    base_url: `Base URL: ${pin.base_url ?? "the provider's own"}`,
    region: `Region: ${pin.region}`,
    api: `API: ${pin.api ?? "the default"}`,
    stream: `Streams: ${pin.stream === false ? "no" : "yes"}`,
    timeout_seconds: `May be silent for: ${pin.timeout_seconds} seconds`,
    price: `A million tokens: ${prices.join(", ") || "no price"}`,
  };
  const parameters = Object.entries(params).map(
    ([name, value]) => `Parameter ${JSON.stringify(name)}: ${JSON.stringify(value)}`,
  );
  return [...Object.values(lines), ...parameters];
}

type Policy = Pick<RoutingPolicy, "models" | "strategy">;

export const STRATEGIES: Record<Policy["strategy"], string> = { ordered: "In this order", cheapest: "Cheapest first" };

export function PolicyChange({ from, to }: { from: Policy | null; to: Policy }) {
  return <Diff lines={diffTexts(policyLines(from), policyLines(to))} />;
}

const policyLines = (policy: Policy | null) =>
  policy ? [`${STRATEGIES[policy.strategy]}:`, ...policy.models] : ["No policy"];

/** For a change that is still to come. */
export function VoidedJudges({ from, to }: { from: ModelPin; to: ModelPin }) {
  if (JSON.stringify(pinIdentity(from)) === JSON.stringify(pinIdentity(to))) return null;
  return (
    <JudgesAffected
      name={from.name}
      consequence="This change voids the calibration of these judges, and their trust:"
    />
  );
}
