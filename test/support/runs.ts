// Builds specs and lineage for tests of the pure functions that read them.
import { decideGate } from "../../src/core/gate/decide.ts";
import { resultsOf } from "../../src/core/results/results.ts";
import { Tallier } from "../../src/core/results/tally.ts";
import { RunSpec } from "../../src/core/run/spec.ts";
import { findScorer, firstCriterion } from "../../src/core/scorers/scorers.ts";
import { calibrationOf, trustOf } from "../../src/core/stats/calibration.ts";

const NOW = "2026-03-01T00:00:00.000Z";

/** By default a trusted judge that is right nine times in ten. */
export function criterion(counts = {}, calibratedAt = NOW) {
  const confusion = { tp: 90, fn: 10, tn: 90, fp: 10, unscored: 0, ...counts };
  const calibration = counts && calibrationOf(confusion, calibratedAt, [null]);
  const judge = { judge_prompt: "Is it helpful?", judge_model: "judge", population: null };
  return { id: "crt_helpful", name: "helpful", ...judge, trust: trustOf(calibration, NOW), calibration };
}

export const PASS = { verdict: "pass" };
export const FAIL = { verdict: "fail" };
export const JUDGE_FAILED = { verdict: null, error: "judge_unreadable" };
export const CALL_FAILED = {
  verdict: null,
  status: "failed",
  error: "provider_down",
  cost_usd: null,
  latency_ms: null,
};
export const cutOff = (entry) => ({ ...entry, status: "incomplete", incomplete: "truncated", truncated: true });

/**
 * A finished run. Each row is `[count, ...entries]`: that many samples with one partial answer per arm. An entry may
 * give the first criterion's `verdict`, other scores as `metrics`, its arm's `orderings` as `[ab, ba]`, and the
 * sample's `label`, `group` and `slices`.
 */
export function finishedRun(rows, { labels = ["old", "new"].slice(0, rows[0].length - 1), ...fields } = {}) {
  const all = rows.flatMap(([count, ...entries]) => Array(count).fill(entries));
  const run = specOf(labels, { sample_count: all.length, ...fields });
  const samples = all.map((entries, index) => sampleOf(run, entries, index));
  const tally = tallyOf(run, samples);
  const gate = (requested = {}) => decideGate({ spec: run, status: "DONE", tally }, requested);
  return { run, samples, tally, results: resultsOf(run, tally), gate };
}

export function tallyOf(run, samples) {
  const tallier = new Tallier(run);
  for (const sample of samples) tallier.add(sample);
  return tallier.tally();
}

/** The fields of a suite's run with one metric. */
export function suiteOf(name, bounds, judge = null) {
  const kind = judge ? { kind: "judge", model: judge.judge_model, criterion: judge } : { kind: "supplied" };
  return {
    criterion: null,
    suite: { id: "evs_contracts", name: "contracts", version: 1 },
    metrics: [{ name, metric: true, ...kind }],
    promote_if: bounds && { [name]: bounds },
  };
}

function sampleOf(run, entries, index) {
  const first = firstCriterion(run.scorers);
  const asserting = findScorer(run.scorers, "assertions");
  const arms = entries.map(({ label, group, slices, orderings, verdict = null, metrics, ...entry }, arm) => {
    const hasFailed = entry.status === "failed";
    const assertions = entry.assertions ?? asserting?.assertions.map(() => !hasFailed) ?? [];
    const scores = {
      ...(first && { [first.name]: verdict && verdict === "pass" }),
      ...(asserting && { assertions: hasFailed ? null : assertions.every(Boolean) }),
      ...metrics,
    };
    const usual = { status: "ok", served_by: null, truncated: false, error: null, cost_usd: 0.001, latency_ms: 100 };
    return { model: run.arms[arm].label, ...usual, ...entry, scores, assertions };
  });
  const comparisons = entries.slice(1).map(({ orderings = [] }, candidate) => ({
    model: run.arms[candidate + 1].label,
    orderings: orderings.map((verdict, turn) => ({ order: ["ab", "ba"][turn], verdict })),
  }));
  const { label, group, slices } = entries[0];
  return { index, source_id: `case_${index}`, label, group, slices, arms, comparisons, content_digest: null };
}

function specOf(labels, { criterion: judge = criterion(), assertions = [], metrics = [], rubric = null, ...fields }) {
  const nullable = Object.entries(RunSpec.shape).filter(([, schema]) => schema.type === "nullable");
  const live = (model) => ({ kind: "model", model, route: [model], system_digest: null, system_mode: "replace" });
  const sourceOf = (label) => (label === "__stored__" ? { kind: "stored", output: null } : live(label));
  return RunSpec.parse({
    ...Object.fromEntries(nullable.map(([name]) => [name, null])),
    format: 2,
    id: "evr_1",
    object: "assay.eval.run",
    created_at: NOW,
    project_id: "prj_default",
    region: "global",
    actor: "author",
    eval_kind: "criterion",
    certified: false,
    attempt: 1,
    arms: labels.map((label) => ({ label, source: sourceOf(label), template_id: null, template_version: null })),
    scorers: [
      judge && { name: judge.name, metric: false, kind: "judge", model: judge.judge_model, criterion: judge },
      assertions.length > 0 && { name: "assertions", metric: false, kind: "assertions", assertions },
      ...metrics,
      rubric && { name: "rubric", metric: false, kind: "pairwise", model: "judge", rubric },
    ].filter(Boolean),
    sample_filters: {},
    whole_dataset: true,
    sample_tags: [null],
    repeats: 1,
    slice_by: [],
    seed: 1,
    model_pins: [],
    redact_pii: true,
    pii_terms_revision: 0,
    content_kept: false,
    max_output_tokens: 4096,
    concurrency: 16,
    warnings: [],
    ...fields,
  });
}
