import { MIN_SHARE_OF_AUTO } from "../limits.ts";
import { named, type RunSpec, routeOf } from "../run/spec.ts";
import type { Tally } from "./tally.ts";

/**
 * The model that each arm's result speaks for. For `auto` that is its first model alone. The gate counts an answer that
 * a fallback gave in an outage as a failure, but not one that it gave because the first model refused the request, so
 * those must be few.
 */
export function testedModels({ arms }: RunSpec, tally: Tally | null): { label: string; name: string }[] {
  return arms.flatMap((arm, position) => {
    const [name, ...fallbacks] = routeOf(arm);
    if (name === undefined) return [];
    const { served_by = {}, incomplete = {} } = tally?.per_model[position] ?? {};
    const counted = Object.values(served_by).reduce((sum, count) => sum + count, 0) - (incomplete.fell_back ?? 0);
    const hasAnswered = fallbacks.length === 0 || (named(served_by, name) ?? 0) / counted >= MIN_SHARE_OF_AUTO;
    return hasAnswered ? { label: arm.label, name } : [];
  });
}
