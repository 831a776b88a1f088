// Copies earlier runs' answers and verdicts into a new run's working files. It is done before the run starts, so what
// is reused depends on no fault, retry or later erasure. Earlier runs keep no index: their content is read instead.

import { MB } from "../../core/limits.ts";
import type { Sample } from "../../core/run/sample.ts";
import { storedAnswerOf } from "../../core/run/sample.ts";
import type { RunSpec } from "../../core/run/spec.ts";
import type { Block } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { sampleContent } from "../assemble.ts";
import { finalAnswerOf } from "../consumer/tasks.ts";
import { RunFiles } from "../run-files.ts";
import { itemAt, STAGES, type Stage, TaskGrid } from "../task-grid.ts";
import { callKeys, isCopy, laneKey, type Reused, type ReusedAnswer, resultOf } from "./calls.ts";
import { type EarlierRun, earlierRuns } from "./earlier-runs.ts";

/** The most copied text that is in memory at once, unless one block has more. */
const WINDOW_BYTES = 8 * MB;

/** Where an earlier run has the result of one of the new run's tasks. */
interface Match {
  run: EarlierRun;
  task: number;
  bytes: number;
}

/** Gives the spec with the runs that it copied from, and the blocks with the tasks that need no call. */
export async function copyReused(tenant: Tenant, spec: RunSpec, blocks: Block[], systems: (string | null)[]) {
  const copier = new Copier(tenant, new TaskGrid({ frozen: spec, blocks, took_every_case: false }), systems);
  const earlier = spec.content_kept ? await earlierRuns(tenant, spec) : [];
  // A verdict can be looked for only once its answer is known.
  if (earlier.length > 0) for (const stage of STAGES) await copier.copy(stage, earlier);
  return {
    run: { ...spec, reused_runs: [...copier.usedRuns].sort() },
    blocks: blocks.map((block, number) => ({ ...block, reused: copier.leadingCopies[number] })),
  };
}

class Copier {
  readonly usedRuns = new Set<string>();
  /** By block and lane. */
  readonly leadingCopies: number[][] = [];
  readonly #grid: TaskGrid;
  readonly #files: RunFiles;
  readonly #systems: (string | null)[];

  constructor(tenant: Tenant, grid: TaskGrid, systems: (string | null)[]) {
    this.#grid = grid;
    this.#files = new RunFiles(tenant, grid.run);
    this.#systems = systems;
  }

  async copy(stage: Stage, earlier: EarlierRun[]): Promise<void> {
    const grid = this.#grid;
    const matches = await bestMatches(grid, stage, await this.#wantedCalls(stage), earlier);
    const byBlock = Map.groupBy(matches, ([task]) => grid.blockOf(grid.index(task)));
    let [window, bytes]: [number[], number] = [[], 0];
    for (const block of grid.blocks.keys()) {
      window.push(block);
      for (const [, match] of byBlock.get(block) ?? []) bytes += match.bytes;
      if (bytes < WINDOW_BYTES && block < grid.blocks.length - 1) continue;
      const results = await readMatches(window.flatMap((each) => byBlock.get(each) ?? []));
      for (const each of window) await this.#write(stage, each, results);
      [window, bytes] = [[], 0];
    }
  }

  /** The stage's tasks by the key of their call. The nth task under a key is that call's nth repeat. */
  async #wantedCalls(stage: Stage): Promise<Map<string, number[]>> {
    const [grid, files] = [this.#grid, this.#files];
    const lanes = callingLanes(grid, stage);
    const wanted = new Map<string, number[]>();
    for (const [block, { first }] of lanes.length > 0 ? grid.blocks.entries() : []) {
      const samples = await files.read<Sample[]>(files.samples(block));
      const answers =
        stage === "judge" ? await files.read<Record<number, ReusedAnswer>>(files.reused("generate", block)) : {};
      for (const [offset, sample] of samples.entries()) {
        const transcripts = grid.run.arms.map((arm, lane) => {
          const stored = stage === "judge" ? storedAnswerOf(sample, arm) : undefined;
          return stored && stored.error === undefined
            ? finalAnswerOf(stored, { grid, systems: this.#systems }, sample, lane)
            : answers[grid.task(lane, first + offset)]?.final;
        });
        const content = sampleContent(grid, sample, this.#systems, transcripts);
        for (const { number, keyOf } of lanes) {
          const [key, task] = [keyOf(sample.source_id, content), grid.task(number, first + offset)];
          if (key && !wanted.get(key)?.push(task)) wanted.set(key, [task]);
        }
      }
    }
    return wanted;
  }

  async #write(stage: Stage, block: number, results: Map<number, Reused>): Promise<void> {
    const grid = this.#grid;
    const leading = this.leadingCopies[block] ?? grid.lanes.map(() => 0);
    const byTask: Record<number, Reused> = {};
    for (const [number, lane] of grid.lanes.entries()) {
      for (const [offset, index] of lane.stage === stage ? grid.indexesOf(block).entries() : []) {
        const result = results.get(grid.task(number, index));
        if (!result) continue;
        byTask[grid.task(number, index)] = result;
        this.usedRuns.add(result.from);
        if (leading[number] === offset) leading[number]++;
      }
    }
    this.leadingCopies[block] = leading;
    await this.#files.write(this.#files.reused(stage, block), JSON.stringify(byTask));
  }
}

function callingLanes({ run, lanes }: TaskGrid, stage: Stage) {
  return lanes.flatMap((lane, number) =>
    lane.stage === stage && lane.route.length > 0
      ? { lane, number, shared: laneKey(run, lane), keyOf: callKeys(run, lane) }
      : [],
  );
}

/**
 * Where several runs made a call, the one that made most of that lane's calls wins, and among equals the newest. So a
 * rerun of all the cases replaces their answers, and a rerun of only the failing ones does not.
 */
async function bestMatches(grid: TaskGrid, stage: Stage, wanted: Map<string, number[]>, earlier: EarlierRun[]) {
  const laneKeys = new Set(callingLanes(grid, stage).map(({ shared }) => shared));
  const tasks = [...wanted.values()].flat();
  const mostCalls = callsByLane(grid, tasks);
  const matches = new Map<number, Match>();
  const ranks = new Int32Array(grid.taskCount);
  for (const run of earlier) {
    if (tasks.every((task) => ranks[task] === mostCalls[grid.laneNumber(task)])) break;
    const lanes = callingLanes(run.grid, stage).filter(({ shared }) => laneKeys.has(shared));
    const made = lanes.length > 0 ? await callsMadeBy(run, lanes, wanted) : new Map<number, Match | null>();
    const calls = callsByLane(grid, made.keys());
    for (const [task, match] of made) {
      const rank = itemAt(calls, grid.laneNumber(task));
      if (!match || rank <= (ranks[task] ?? 0)) continue;
      ranks[task] = rank;
      matches.set(task, match);
    }
  }
  return matches;
}

function callsByLane(grid: TaskGrid, tasks: Iterable<number>): number[] {
  const counts = grid.lanes.map(() => 0);
  for (const task of tasks) counts[grid.laneNumber(task)] = itemAt(counts, grid.laneNumber(task)) + 1;
  return counts;
}

/** The wanted tasks whose calls the run made itself, with null for each that failed. */
async function callsMadeBy(run: EarlierRun, lanes: ReturnType<typeof callingLanes>, wanted: Map<string, number[]>) {
  const { grid } = run;
  const made = new Map<number, Match | null>();
  const repeats = new Map<number[], number>();
  for (const block of grid.blocks.keys()) {
    for (const [index, { lineage, content, bytes }] of await run.read(block)) {
      for (const { lane, number, keyOf } of lanes) {
        const tasks = wanted.get(keyOf(lineage.source_id, content) ?? "");
        if (!tasks) continue;
        const repeat = repeats.get(tasks) ?? 0;
        repeats.set(tasks, repeat + 1);
        const task = tasks[repeat];
        if (task === undefined || isCopy(lane, lineage)) continue;
        const match = { run, task: grid.task(number, index), bytes: bytes / grid.run.arms.length };
        made.set(task, resultOf(grid.run, lane, lineage, content) && match);
      }
    }
  }
  return made;
}

/** By the new run's task. Each block of an earlier run is read once. */
async function readMatches(matches: [task: number, Match][]): Promise<Map<number, Reused>> {
  const results = new Map<number, Reused>();
  for (const [{ grid, read }, ofRun] of Map.groupBy(matches, ([, { run }]) => run)) {
    for (const [block, ofBlock] of Map.groupBy(ofRun, ([, { task }]) => grid.blockOf(grid.index(task)))) {
      const samples = await read(block);
      for (const [task, match] of ofBlock) {
        const sample = samples.get(grid.index(match.task));
        const result = sample && resultOf(grid.run, grid.lane(match.task), sample.lineage, sample.content);
        if (result) results.set(task, result);
      }
    }
  }
  return results;
}
