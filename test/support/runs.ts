// Builds frozen runs and lineage for tests of the pure functions that read them.

import { decideGate } from "../../src/core/gate/decide.ts";
import { Tally } from "../../src/core/results/tally.ts";
import { RunSpec } from "../../src/core/run/spec.ts";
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
export const CALL_FAILED = { verdict: null, error: "provider_down", cost_usd: null, latency_ms: null };
export const cutOff = (entry) => ({ ...entry, truncated: true });

/**
 * A finished run. Each group is `[count, ...entries]`: that many samples with one partial entry per arm. An entry may
 * also give the sample's `label`, or its arm's `orderings` as `[ab, ba]`.
 */
export function finishedRun(groups, { labels = ["old", "new"].slice(0, groups[0].length - 1), ...fields } = {}) {
  const rows = groups.flatMap(([count, ...entries]) => Array(count).fill(entries));
  const run = frozenRun(labels, { sample_count: rows.length, ...fields });
  const samples = rows.map((entries, index) => sampleOf(run, entries, index));
  const results = resultsOf(run, samples);
  return { run, samples, results, gate: (requested = {}) => decideGate({ run, status: "DONE", results }, requested) };
}

export function resultsOf(run, samples) {
  const tally = new Tally(run);
  for (const sample of samples) tally.add(sample);
  return tally.results();
}

/** The fields of a suite's run with one metric. */
export function suiteOf(name, bounds, judge = null) {
  return {
    criterion: null,
    suite: { id: "evs_contracts", name: "contracts", version: 1 },
    metrics: [{ name, judge_model: judge?.judge_model ?? null, criterion: judge }],
    promote_if: bounds && { [name]: bounds },
  };
}

function sampleOf(run, entries, index) {
  const arms = entries.map(({ label, orderings, ...entry }, arm) => ({
    model: run.arms[arm].label,
    served_by: null,
    verdict: null,
    truncated: false,
    assertions: run.assertions.map(() => entry.latency_ms !== null),
    metrics: {},
    error: null,
    cost_usd: 0.001,
    latency_ms: 100,
    ...entry,
  }));
  // The outcome is left wrong on purpose: the tally must derive its own.
  const comparisons = entries.slice(1).map(({ orderings = [] }, candidate) => ({
    model: run.arms[candidate + 1].label,
    outcome: "win",
    orderings: orderings.map((verdict, turn) => ({ order: ["ab", "ba"][turn], verdict })),
  }));
  return { index, source_id: `case_${index}`, label: entries[0].label, arms, comparisons, content_digest: null };
}

function frozenRun(labels, fields) {
  const nullable = Object.entries(RunSpec.shape).filter(([, schema]) => schema.type === "nullable");
  const template = { template_id: null, template_version: null };
  return RunSpec.parse({
    ...Object.fromEntries(nullable.map(([name]) => [name, null])),
    id: "evr_1",
    object: "assay.eval.run",
    created_at: NOW,
    project_id: "prj_default",
    region: "global",
    actor: "author",
    eval_kind: "criterion",
    certified: false,
    baseline_model: labels[0],
    candidate_models: labels.slice(1),
    arms: labels.map((label) => ({ label, model: label, route: [label], system: null, ...template })),
    criterion: criterion(),
    assertions: [],
    metrics: [],
    sample_filters: {},
    sample_tags: [null],
    seed: 1,
    model_pins: [],
    redact_pii: true,
    content_kept: false,
    max_output_tokens: 4096,
    concurrency: 16,
    warnings: [],
    ...fields,
  });
}
