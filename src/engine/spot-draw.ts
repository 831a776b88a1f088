// Draws a spot check from a finished run, and finds what each of its items shows. A run that requires one draws it in
// the commit that ends the run, so there is no moment at which it is missing.

import { randomBytes } from "node:crypto";
import type { BatchItem } from "drizzle-orm/batch";
import type { AuditEvent } from "../audit/commit.ts";
import { canonicalJson, digestOf } from "../core/digest.ts";
import type { AnswerContent, SampleContent } from "../core/run/lineage.ts";
import { named, type RunSpec } from "../core/run/spec.ts";
import type { SpotItem } from "../core/schemas/spot-checks.ts";
import { kindOf, type Scorer } from "../core/scorers/scorers.ts";
import { coveredArms, sizeOf } from "../core/spot/plan.ts";
import { drawIndexes, judgedScorers, positionOf, type SpotSummary, type TalliedRun } from "../core/spot/sample.ts";
import { type DrawnAnswer, type DrawnSample, drawnEventId, type SpotDraw } from "../core/spot/schema.ts";
import { newId, now } from "../platform/ids.ts";
import { readInOrder } from "../platform/overlap.ts";
import { retryStorage } from "../platform/retry.ts";
import { insertRows } from "../platform/rows.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { type AnswerPlace, type SpotCheckRow, spotChecks, spotItems } from "../platform/schema/spot-checks.ts";
import { seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";
import { erasedSamples } from "./erasure.ts";
import { RunFiles } from "./run-files.ts";
import { itemAt, TaskGrid } from "./task-grid.ts";

/** A block of long answers takes 8 MB. */
const CONTENT_BLOCKS_AT_ONCE = 3;

export function sealSpotCheck(tenant: Tenant, { id, draw, outcome }: Pick<SpotCheckRow, "id" | "draw" | "outcome">) {
  return seal(tenant.env, `spot check ${tenant.workspaceId} ${id}`, JSON.stringify([draw, outcome]));
}

/** The text of those of the samples that still have it, a block at a time. */
export async function* readContents(
  tenant: Tenant,
  run: RunRow,
  indexes: number[],
): AsyncGenerator<[index: number, SampleContent]> {
  const [files, grid] = [new RunFiles(tenant, run.frozen), new TaskGrid(run)];
  const isErased = await erasedSamples(tenant, run);
  const held = [...new Set(indexes)].filter((index) => !isErased(index));
  async function read([block, wanted]: [number, number[]]) {
    const text = await retryStorage(async () => (await files.store.get(files.content(block)))?.text());
    const lines = text?.split("\n") ?? [];
    return wanted.map((index) => [index, lines[index - itemAt(grid.blocks, block).first] ?? "null"] as const);
  }
  const byBlock = Map.groupBy(held, (index) => grid.blockOf(index));
  for await (const lines of readInOrder(byBlock, CONTENT_BLOCKS_AT_ONCE, read)) {
    for (const [index, line] of lines) {
      const content: SampleContent | null = JSON.parse(line);
      if (content) yield [index, content];
    }
  }
}

/** Makes the items of one score of one run. */
export class ItemMaker {
  readonly arms: number[];
  readonly #scorer: Scorer;
  readonly #digest: (value: unknown) => string;

  constructor({ env, workspaceId }: Tenant, spec: RunSpec, scorer: Scorer) {
    this.arms = coveredArms(spec, scorer);
    this.#scorer = scorer;
    this.#digest = (value) => seal(env, `item ${workspaceId} ${spec.id} ${scorer.name}`, canonicalJson(value));
  }

  /**
   * Null if an answer that it needs failed. The id is a keyed digest of the text, so equal answers to one prompt are
   * one item, in every round, and an order by id is random.
   */
  itemOf(content: SampleContent, arm: number): { item: SpotItem; shown_as?: DrawnAnswer["shown_as"] } | null {
    const scorer = this.#scorer;
    const question = {
      criterion: named(content.instructions, scorer.name) ?? kindOf(scorer).judging?.instructions(scorer) ?? null,
      prompt: this.#promptOf(content),
      tools: content.tools ?? undefined,
      rubric: content.rubric ?? undefined,
      expected: content.reference ?? undefined,
    };
    const withId = (text: Omit<SpotItem, "item_id">) => ({
      item_id: `itm_${this.#digest(text).slice(0, 20)}`,
      ...text,
    });
    const [own, baseline] = [arm, 0].map((each) => answerOf(itemAt(content.arms, each)));
    if (scorer.kind !== "pairwise") return own ? { item: withId({ ...question, ...own }) } : null;
    if (arm === 0 || !own || !baseline) return null;

    const [ownRank, baselineRank] = [this.#digest([question, own]), this.#digest([question, baseline])];
    const [a, b] = ownRank < baselineRank ? [own, baseline] : [baseline, own];
    const item = withId({
      ...question,
      ...{ answer_a: a.answer, context_a: a.context, steps_a: a.steps },
      ...{ answer_b: b.answer, context_b: b.context, steps_b: b.steps },
    });
    return { item, shown_as: ownRank === baselineRank ? "both" : a === own ? "A" : "B" };
  }

  /** A prompt that only one arm was sent would tell the labeller whose answer this is. */
  #promptOf({ prompt, arms }: SampleContent) {
    const sent = this.arms.map((arm) => arms[arm]?.prompt ?? prompt);
    return new Set(sent.map((each) => canonicalJson(each))).size === 1 ? itemAt(sent, 0) : prompt;
  }
}

const answerOf = ({ answer, context, steps }: AnswerContent) => (answer === null ? null : { answer, context, steps });

/** What must be committed together. `summaries` are the run's, with this spot check among them. */
export interface Draw {
  events: AuditEvent[];
  writes: BatchItem<"sqlite">[];
  summaries: SpotSummary[];
}

export interface DrawRequest {
  scorer: Scorer;
  size: number;
  /** What the score's earlier rounds drew. */
  earlier: DrawnSample[];
}

export async function drawSpotCheck(
  tenant: Tenant,
  run: RunRow,
  { spec, tallier }: TalliedRun,
  { scorer, size, earlier }: DrawRequest,
  summaries: SpotSummary[],
): Promise<Draw> {
  const seed = randomBytes(16).toString("hex");
  const indexes = drawIndexes(tallier.samplesOf(positionOf(spec, scorer.name)), earlier, seed, size);
  const maker = new ItemMaker(tenant, spec, scorer);
  const asked = new Set(earlier.flatMap(({ answers }) => answers.map(({ item_id }) => item_id)));
  const items = new Map<string, { id: string; places: AnswerPlace[]; bytes: number }>();
  const answers = new Map(indexes.map((index) => [index, [] as DrawnAnswer[]]));
  for await (const [index, content] of readContents(tenant, run, indexes)) {
    for (const arm of maker.arms) {
      const made = maker.itemOf(content, arm);
      if (!made) continue;
      const { item, ...side } = made;
      const id = item.item_id;
      answers.get(index)?.push({ arm, item_id: id, ...side });
      if (!asked.has(id) && !items.has(id)) items.set(id, { id, places: [], bytes: JSON.stringify(item).length });
      items.get(id)?.places.push([index, arm]);
    }
  }

  const id = newId("spc");
  const score = scorer.name;
  const { ids = [], tally = null } = summaries.find((summary) => summary.score === score) ?? {};
  const samples = [...answers].map(([index, answers]) => ({ index, answers }));
  const draw: SpotDraw = {
    ...{ run_id: run.id, score, round: ids.length + 1, seed, size: indexes.length, arms: maker.arms },
    ...{ item_count: items.size, samples_digest: digestOf(samples) },
  };
  const sealed = { id, draw, outcome: null };
  const owner = { workspace_id: tenant.workspaceId, created_at: now(), run_id: run.id, suite_id: run.suite_id };
  const rows = [...items.values()]
    .sort((a, b) => (a.id < b.id ? -1 : 1))
    .map((item) => ({ ...item, spot_check_id: id }));
  return {
    events: [{ id: drawnEventId(id), type: "spot_check.drawn", subject: id, data: draw }],
    writes: [
      tenant.db.insert(spotChecks).values({ ...sealed, ...owner, samples, seal: sealSpotCheck(tenant, sealed) }),
      insertRows(tenant, spotItems, rows),
    ],
    summaries: withSummary(summaries, { score, ids: [...ids, id], open: true, tally }),
  };
}

export function withSummary(summaries: SpotSummary[], summary: SpotSummary): SpotSummary[] {
  return [...summaries.filter(({ score }) => score !== summary.score), summary];
}

/** The spot checks that the run's own gate asks for, one for each judged score. */
export async function drawRequired(tenant: Tenant, run: RunRow, tallied: TalliedRun): Promise<Draw> {
  const { spec, tally } = tallied;
  const asked = spec.gate?.spot_check;
  const all: Draw = { events: [], writes: [], summaries: [] };
  for (const scorer of asked === undefined ? [] : judgedScorers(spec.scorers)) {
    const size = sizeOf(spec, tally, [], { scorer, size: asked === true ? undefined : asked, drawn: 0 });
    const draw = await drawSpotCheck(tenant, run, tallied, { scorer, size, earlier: [] }, all.summaries);
    all.events.push(...draw.events);
    all.writes.push(...draw.writes);
    all.summaries = draw.summaries;
  }
  return all;
}
