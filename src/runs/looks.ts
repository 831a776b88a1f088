// Orders a run's cases so that it can stop early: each look sees a uniform sample of the groups, and whole groups only.

import type { SampleBuilder } from "./build-samples.ts";
import type { Source } from "./sources.ts";
import { seeded } from "./sources.ts";

const FIRST_LOOK = 50;
/** A later look would save too little to be worth its share of false passes. */
const LAST_LOOK_SHARE = 0.75;

/**
 * `groups` has the group of each case, in the source's order. Gives the source with the cases of the first look first,
 * and the number of samples at each look.
 */
export function inLookOrder(
  source: Source,
  groups: number[],
  repeats: number,
  seed: number,
): { source: Source; looks: number[] } {
  const members = Map.groupBy(groups.keys(), (position) => groups[position] as number);
  const ranked = [...members].map(([group, positions]) => ({ positions, rank: seeded(seed, `look ${group}`) }));
  ranked.sort((a, b) => a.rank - b.rank);

  const looks: number[] = [];
  const stages = new Uint8Array(groups.length);
  let [samples, next] = [0, FIRST_LOOK];
  for (const { positions } of ranked) {
    for (const position of positions) stages[position] = looks.length;
    samples += positions.length * repeats;
    if (samples < next || samples > LAST_LOOK_SHARE * groups.length * repeats) continue;
    looks.push(samples);
    while (next <= samples) next *= 2;
  }

  // The order inside a stage does not matter, so the source is read once for each instead of being held in memory.
  const order = Array.from(
    { length: looks.length + 1 },
    (_, stage) => (position: number) => stages[position] === stage,
  );
  async function* read() {
    for (const isInStage of order) yield* source.read(isInStage);
  }
  const logSeqs = order.flatMap((isInStage) => source.logSeqs.filter((_, position) => isInStage(position)));
  return { source: { ...source, read, logSeqs }, looks };
}

/** The group of each case. Logs are each their own. */
export async function groupsOf(source: Source, builder: SampleBuilder): Promise<number[]> {
  if (source.datasetDigest === null) return source.logSeqs.map((_, position) => position);
  const groups: number[] = [];
  for await (const batch of builder.samples()) for (const { group } of batch) groups.push(group ?? groups.length);
  return groups;
}
