import type { Run } from "../../client/index.ts";
import { criterionOf } from "../report/scores.ts";
import { exactHundredths } from "../ui/format.ts";
import { type ArmDraft, newArm, STORED_ANSWERS, storedChoice } from "./arm-draft.ts";
import { draftOf } from "./assertion-fields.tsx";
import {
  type BoundDraft,
  CASE_RUBRIC,
  emptyDraft,
  type Known,
  METRICS,
  type RunDraft,
  requestOf,
} from "./run-draft.ts";

/** The form as it would start the same run, on a new random sample. Null if it would ask for less than the run did. */
export function draftOfRun(run: Run): RunDraft | null {
  const { dataset_id = "", tag = "", ...otherFilters } = run.sample_filters;
  const judges = run.scorers.flatMap((scorer) => (scorer.metric ? [] : (criterionOf(scorer) ?? [])));
  const metrics = run.metrics.map(({ name }) => name).filter((name) => name !== "assertions");
  const suppliedScores = run.scorers.flatMap(({ kind, name }) => (kind === "supplied" ? name : []));
  const draft: RunDraft = {
    ...emptyDraft(),
    ...{ dataset_id, tag, metrics, slice_by: run.slice_by, stop_early: run.stop_early, reuse: run.reuse },
    ...thresholdsOf(run, judges, [...metrics, ...suppliedScores]),
    name: run.name ?? "",
    revision: run.revision ?? "",
    template_id: run.template_id ?? "",
    sample_count: run.whole_dataset ? "" : String(run.sample_count / run.repeats),
    arms: run.arms.map((arm) => armOf(arm, run)),
    criterion_ids: judges.map(({ id }) => id),
    rubric: run.rubric ?? "",
    judge_model:
      run.metrics.find(({ name }) => name === CASE_RUBRIC)?.judge_model ?? (run.rubric && run.judge_model) ?? "",
    assertions: run.assertions.map(draftOf),
    repeats: run.repeats > 1 ? String(run.repeats) : "",
    max_output_tokens: String(run.max_output_tokens),
    max_cost_usd: String(run.max_cost_usd ?? ""),
  };
  const hasOwnAssertions = run.scorers.some(({ kind }) => kind === "assertions");
  const request = requestOf(draft, { judges, hasOwnAssertions, suppliedScores }, run.project_id);
  const isWhole =
    run.suite === null &&
    run.arms.length > 0 &&
    Object.keys(otherFilters).length === 0 &&
    run.arms.every(({ system, system_digest }) => system !== null || system_digest === null) &&
    metrics.every((name) => METRICS.some((offered) => offered.name === name)) &&
    (request.rubric ?? null) === (run.rubric?.trim() ?? null) &&
    leavesOf(request.gate).join() === leavesOf(run.gate).join();
  return isWhole ? draft : null;
}

function armOf({ label, source, system, template_id }: Run["arms"][number], run: Run): ArmDraft {
  if (source.kind === "stored")
    return source.output === null ? newArm(STORED_ANSWERS) : { ...newArm(storedChoice(source.output)), label };
  return {
    ...newArm(source.model),
    label: label === source.model ? "" : label,
    system: system ?? "",
    system_mode: system === null ? "" : source.system_mode,
    template_id: template_id === run.template_id ? "" : (template_id ?? ""),
  };
}

const percent = (rate: number | undefined) => (rate === undefined ? "" : exactHundredths(rate));

function thresholdsOf(
  { gate: given }: Run,
  judges: Known["judges"],
  bounded: string[],
): Pick<RunDraft, "gate" | "judge_gates" | "bounds"> {
  const scores = new Map(Object.entries(given?.scores ?? {}));
  const judge_gates = Object.fromEntries(
    judges.map(({ id, name }) => {
      const { min_pass_rate, min_observed_pass_rate } = { ...given, ...scores.get(name) };
      return [id, { min_pass_rate: percent(min_pass_rate), min_observed_pass_rate: percent(min_observed_pass_rate) }];
    }),
  );
  const gate = {
    min_win_rate: percent(given?.min_win_rate),
    min_assertion_pass_rate: percent(given?.min_assertion_pass_rate ?? scores.get("assertions")?.min),
    noninferiority_margin: percent(given?.noninferiority_margin),
    spot_check: given?.spot_check !== undefined,
    each_slice: scores.values().some(({ each_slice }) => each_slice),
  };
  const bounds = bounded.flatMap((score): BoundDraft | [] => {
    const { min, max } = scores.get(score) ?? {};
    if (max !== undefined) return { score, bound: "max", percent: percent(max) };
    return min === undefined ? [] : { score, bound: "min", percent: percent(min) };
  });
  return { gate, judge_gates, bounds };
}

/** Every value within an object with its path, in an order that does not depend on the keys'. */
function leavesOf(value: unknown, path: string[] = []): string[] {
  if (value === undefined || value === null) return [];
  if (typeof value !== "object") return [JSON.stringify([path, value])];
  return Object.entries(value)
    .flatMap(([key, member]) => leavesOf(member, [...path, key]))
    .sort();
}
