// Compares two finished runs: what was set up differently, and how they fared on the cases that both had.

import { isJsonObject } from "../core/answers/values.ts";
import { canonicalJson } from "../core/digest.ts";
import { resultsOf } from "../core/results/results.ts";
import { Tallier } from "../core/results/tally.ts";
import type { Answer } from "../core/run/lineage.ts";
import { pinIdentity } from "../core/run/model-pin.ts";
import type { SampleRecord } from "../core/run/records.ts";
import { failingValue, named, type RunSpec } from "../core/run/spec.ts";
import type { RunDiff } from "../core/schemas/runs.ts";
import { criterionOf, kindOf, type Scorer } from "../core/scorers/scorers.ts";
import { readLineage } from "../engine/read-samples.ts";
import { specOf } from "../engine/run-row.ts";
import { ApiError } from "../platform/errors.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";

type Outcome = Pick<Answer, "status" | "incomplete" | "scores">;

/** An arm of the later run, and the arm of the earlier one that it is held against. */
interface Match {
  later: number;
  earlier: number;
  /** The two as a run of their own, whose baseline is the earlier arm. */
  spec: RunSpec;
  tallier: Tallier;
}

export async function diffRuns(tenant: Tenant, laterRow: RunRow, earlierRow: RunRow, limit: number): Promise<RunDiff> {
  for (const { id, status } of [laterRow, earlierRow]) {
    if (status !== "DONE")
      throw new ApiError("precondition_failed", `Run ${id} is ${status}. Only finished runs can be compared.`);
  }
  const [later, earlier] = [specOf(laterRow), specOf(earlierRow)];
  // Positions give the ids of cases that have none, so in another dataset only the input can tell a case.
  const idsHold = later.dataset_digest === earlier.dataset_digest;
  const before = new Map<string, { index: number; outcomes: Outcome[] }>();
  const shared = new Map<string, Outcome[]>();
  for await (const [key, { index, arms }] of keyedSamples(tenant, earlierRow, idsHold)) {
    // Most samples fare alike, and then share one list.
    const outcomes = arms.map(({ status, incomplete, scores }) => ({ status, incomplete, scores }));
    const text = JSON.stringify(outcomes);
    if (!shared.has(text)) shared.set(text, outcomes);
    before.set(key, { index, outcomes: shared.get(text) as Outcome[] });
  }

  const matches = matchArms(later, earlier);
  const flipped = { regressed: [] as RunDiff["flipped"], improved: [] as RunDiff["flipped"] };
  const counts = { regressed: 0, improved: 0 };
  let common_samples = 0;
  for await (const [key, sample] of keyedSamples(tenant, laterRow, idsHold)) {
    const match = before.get(key);
    if (!match) continue;
    common_samples++;
    for (const { spec, tallier, ...arms } of matches) {
      const [was, is] = [match.outcomes[arms.earlier] as Outcome, sample.arms[arms.later] as Answer];
      // A score that either run left out of the case is left out of both.
      const scorers = spec.scorers.filter(
        ({ name }) => Object.hasOwn(was.scores, name) && Object.hasOwn(is.scores, name),
      );
      const common = ({ scores }: Outcome) =>
        Object.fromEntries(scorers.map(({ name }) => [name, scores[name] ?? null]));
      const pair = [was, is].map((outcome, side) => ({
        ...is,
        ...outcome,
        model: SIDES[side] as string,
        scores: common(outcome),
      }));
      tallier.add({ ...sample, label: undefined, arms: pair, comparisons: [] });

      for (const scorer of scorers) {
        const [from = null, to = null] = [was.scores[scorer.name], is.scores[scorer.name]];
        if (from === null || to === null || from === to) continue;
        const change = to === failingValue(later, scorer) ? "regressed" : "improved";
        if (counts[change]++ >= limit) continue;
        flipped[change].push({
          index: sample.index,
          against_index: match.index,
          source_id: sample.source_id,
          model: is.model,
          score: scorer.name,
          before: from,
          after: to,
          change,
        });
      }
    }
  }
  return {
    ...{ object: "assay.eval.diff", run_id: later.id, against: earlier.id, common_samples, ...counts },
    changes: changesBetween(setupOf(earlier), setupOf(later), []),
    per_model: matches.map((match) => pairedResults(match, later, earlier)),
    flipped: [...flipped.regressed, ...flipped.improved].slice(0, limit),
  };
}

const SIDES = ["before", "after"];

/** The nth sample of a case in one run is paired with its nth in the other. */
async function* keyedSamples(tenant: Tenant, row: RunRow, idsHold: boolean): AsyncGenerator<[string, SampleRecord]> {
  const seen = new Map<string, number>();
  for await (const lineage of readLineage(tenant, row)) {
    for (const sample of lineage) {
      const name = idsHold ? sample.source_id : sample.case_key;
      if (name === undefined) continue;
      const occurrence = (seen.get(name) ?? 0) + 1;
      seen.set(name, occurrence);
      yield [`${occurrence} ${name}`, sample];
    }
  }
}

/** By label. An arm with a new label is held against the one that had its position, if that is free. */
function matchArms(later: RunSpec, earlier: RunSpec): Match[] {
  const scorers = later.scorers.flatMap((scorer): Scorer | [] => {
    const namesake = earlier.scorers.find(({ name, kind }) => name === scorer.name && kind === scorer.kind);
    if (!namesake || scorer.kind === "pairwise") return [];
    // One calibration cannot correct the difference between two judges.
    const isSameJudge = canonicalJson(judgeOf(earlier, namesake)) === canonicalJson(judgeOf(later, scorer));
    return scorer.kind === "judge" && !isSameJudge ? { ...scorer, criterion: null } : scorer;
  });
  const labels = earlier.arms.map(({ label }) => label);
  return later.arms.flatMap((arm, position) => {
    const isFree = position < labels.length && !later.arms.some(({ label }) => label === labels[position]);
    const found = labels.includes(arm.label) ? labels.indexOf(arm.label) : isFree ? position : -1;
    if (found < 0) return [];
    const spec = { ...later, scorers, slice_by: [], arms: SIDES.map((label) => ({ ...arm, label })) };
    return { later: position, earlier: found, spec, tallier: new Tallier(spec) };
  });
}

function judgeOf({ model_pins }: RunSpec, scorer: Scorer) {
  const pins = model_pins.filter(({ name }) => "model" in scorer && name === scorer.model);
  return [pins.map(pinIdentity), kindOf(scorer).judging?.instructions(scorer) ?? null];
}

function pairedResults(match: Match, later: RunSpec, earlier: RunSpec): RunDiff["per_model"][number] {
  const { per_model, per_candidate } = resultsOf(match.spec, match.tallier.tally());
  const scores = Object.entries(per_candidate[0]?.scores ?? {}).map(([name, paired]) => {
    const [before = null, after = null] = per_model.map(({ scores }) => scores[name]?.rate);
    return [name, { before, after, ...paired }] as const;
  });
  return {
    model: later.arms[match.later]?.label ?? "",
    against: earlier.arms[match.earlier]?.label ?? "",
    scores: Object.fromEntries(scores),
  };
}

/** What decides a run's results, with its lists keyed by name so that a change has a readable path. */
function setupOf(spec: RunSpec) {
  const { revision, gate, promote_if, dataset_digest, sample_count, repeats, slice_by, routing_policy_id } = spec;
  const { redact_pii, pii_terms_revision, max_output_tokens } = spec;
  const { dataset_id: _, ...sample_filters } = spec.sample_filters;
  return {
    ...{ revision, dataset_digest, sample_filters, sample_count, repeats, slice_by, routing_policy_id },
    arms: Object.fromEntries(spec.arms.map(({ label, source, ...arm }) => [label, { ...source, ...arm }])),
    models: Object.fromEntries(spec.model_pins.map((pin) => [pin.name, pinIdentity(pin)])),
    scores: Object.fromEntries(
      spec.scorers.map((scorer) => {
        const { judge_prompt, trust, calibration } = criterionOf(scorer) ?? {};
        return [
          scorer.name,
          { ...scorer, criterion: { judge_prompt, trust, calibrated_at: calibration?.calibrated_at } },
        ];
      }),
    ),
    ...{ gate, promote_if, redact_pii, pii_terms_revision, max_output_tokens },
  };
}

function changesBetween(before: unknown, after: unknown, path: string[]): RunDiff["changes"] {
  if (isJsonObject(before) && isJsonObject(after)) {
    const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
    return keys.flatMap((key) => changesBetween(named(before, key), named(after, key), [...path, key]));
  }
  const isSame = canonicalJson(before) === canonicalJson(after);
  return isSame ? [] : [{ field: path.join("."), before: before ?? null, after: after ?? null }];
}
