import { InputError } from "../input.ts";
import type { Results } from "../results/schema.ts";
import type { RunStatus } from "../run/spec.ts";
import { type RunSpec, Thresholds } from "../run/spec.ts";
import { checkOf, type Finding, gravest } from "./finding.ts";
import { noninferiorityFindings } from "./noninferiority-check.ts";
import { suiteChecks } from "./promotion.ts";
import {
  assertionRateFinding,
  correctedRateFinding,
  observedRateFinding,
  type Subject,
  winRateFinding,
} from "./rate-checks.ts";
import type { Gate, GateCheck } from "./schema.ts";
import { ASSUMPTIONS, armName, quoted } from "./wording.ts";

export interface RunState {
  run: RunSpec;
  status: RunStatus;
  results: Results | null;
  error?: { code: string; message: string } | null;
}

type GateRequest = Thresholds & { model?: string };

const TESTS: Record<keyof Thresholds, (subject: Subject, threshold: number) => Finding | Finding[]> = {
  min_pass_rate: correctedRateFinding,
  min_observed_pass_rate: observedRateFinding,
  min_win_rate: winRateFinding,
  min_assertion_pass_rate: assertionRateFinding,
  noninferiority_margin: noninferiorityFindings,
};
const PARAMETERS = Thresholds.keyof().options;

/** The run's own thresholds always apply. `requested` adds checks to them, and may narrow the decision to one arm. */
export function decideGate({ run, status, results, error }: RunState, requested: GateRequest): Gate {
  const labels = armsToDecide(run, requested.model);
  const gate = (decision: Gate["decision"], reason: string, checks: GateCheck[] = []): Gate => {
    return { pass: decision === "pass", decision, status, reason, checks };
  };

  if (status === "RUNNING")
    return gate("pending", "The run is still in progress. Ask again, or add wait=30 to wait for it.");
  if (status === "CANCELLED") return gate("refused", "The run was cancelled, so it has no results. Start another.");
  if (status === "ERROR") {
    const cause = error ? ` The cause (${error.code}): ${error.message}` : "";
    return gate("refused", `The run ended in an error. Mend the cause, then resume it.${cause}`);
  }
  if (results?.sample_count !== run.sample_count) {
    return gate("refused", `The results do not cover the run's ${run.sample_count} samples. Start another run.`);
  }

  const checks = subjectsOf(run, results)
    .filter(({ arm }) => labels.includes(arm.model))
    .flatMap((subject) => [...suiteChecks(run, subject.arm), ...thresholdChecks(subject, requested)]);
  const decisive = gravest(checks);
  if (!decisive) {
    return gate("refused", `No threshold was given and the run declares none. Add one of ${PARAMETERS.join(", ")}.`);
  }
  return gate(decisive.decision, [summary(checks, decisive), ...caveats(run, requested.model)].join(" "), checks);
}

/** The decision under the run's own thresholds, or null if it has none. */
export function ownGate(run: RunSpec, results: Results): Gate | null {
  const declared = [run.gate ?? {}, ...Object.values(run.promote_if ?? {})].flatMap((each) => Object.values(each));
  return declared.some((value) => value !== undefined) ? decideGate({ run, status: "DONE", results }, {}) : null;
}

function armsToDecide(run: RunSpec, model: string | undefined): string[] {
  const labels = run.arms.map(({ label }) => label);
  // A suite's first model is no incumbent: it has to meet the thresholds like the rest.
  if (model === undefined) return run.suite || labels.length === 1 ? labels : labels.slice(1);
  if (labels.includes(model)) return [model];
  throw new InputError(`The run has no arm ${quoted(model)}. Use one of ${labels.map(quoted).join(", ")}.`, "model");
}

function subjectsOf(run: RunSpec, { per_model, per_candidate }: Results): Subject[] {
  return per_model.map((arm) => ({
    run,
    arm,
    baseline: per_model[0] ?? arm,
    pairs: per_candidate.find(({ model }) => model === arm.model),
  }));
}

function thresholdChecks(subject: Subject, requested: Thresholds): GateCheck[] {
  return PARAMETERS.flatMap((check) => {
    const own = subject.run.gate?.[check];
    const bound = check === "noninferiority_margin" ? "margin" : "min";
    // A request that repeats the run's own threshold adds nothing.
    return [...new Set([own, requested[check]])].flatMap((required) => {
      if (required === undefined) return [];
      const source = required === own ? "run" : "request";
      const findings = [TESTS[check](subject, required)].flat();
      return findings.map((finding) => checkOf({ check, model: subject.arm.model, source, bound, required }, finding));
    });
  });
}

function summary(checks: GateCheck[], decisive: GateCheck): string {
  if (checks.length === 1) return decisive.reason;
  if (decisive.decision === "pass") {
    const assumptions = new Set(checks.map(({ measure }) => ASSUMPTIONS[measure]));
    return [`All ${checks.length} checks passed.`, ...assumptions].join(" ");
  }
  const unmet = checks.filter(({ decision }) => decision !== "pass").length;
  return `${unmet} of ${checks.length} checks did not pass. ${decisive.reason}`;
}

/** What a reader must know to weigh the decision, whichever way it went. */
function caveats(run: RunSpec, model: string | undefined): string[] {
  const notes: string[] = [];
  if (model !== undefined) notes.push(`This decides for ${armName(model)} alone.`);
  if (run.warnings.some(({ code }) => code === "population_mismatch")) {
    notes.push("The judge was calibrated on other traffic than this run's, where it may err differently.");
  }
  if (run.attempt !== null && run.attempt > 1) {
    notes.push(`This is attempt ${run.attempt}: each retry adds to the chance of a false pass.`);
  }
  return notes;
}
