import { InputError } from "../input.ts";
import type { SamplesTally, Tally } from "../results/tally.ts";
import { reusedIn } from "../results/tally.ts";
import type { GateParameters, RunSpec, RunStatus } from "../run/spec.ts";
import { stoppedEarly } from "../run/spec.ts";
import { criterionOf } from "../scorers/scorers.ts";
import type { SpotSummary } from "../spot/sample.ts";
import type { Level } from "../stats/intervals.ts";
import { levelOfBest, NORMAL, STRICT } from "../stats/intervals.ts";
import { basisOf, type Check, checksOf, PARAMETER_NAMES } from "./checks.ts";
import { assumptionsOf, evaluate } from "./evaluate.ts";
import type { Gate, GateCheck, PromotionCheck } from "./schema.ts";
import { restsOnSpotCheck } from "./spot-check.ts";
import { armName, counted, gravest, intervalName, judgeUnchecked, quoted, retryRule } from "./wording.ts";

export interface GateInput {
  spec: RunSpec;
  status: RunStatus;
  tally: Tally | null;
  error?: { code: string; message: string } | null;
  spotChecks?: SpotSummary[];
  /** In place of the run's own, for a caller that asks the same question of run after run. */
  level?: Level;
}

type GateRequest = GateParameters & { model?: string };

/** The run's own thresholds always apply. `requested` adds checks to them, and may narrow the decision to one arm. */
export function decideGate(input: GateInput, { model, ...requested }: GateRequest = {}): Gate {
  const { spec, status, tally, error, spotChecks = [] } = input;
  const arms = armsToDecide(spec, model);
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
  if (!tally || (tally.sample_count !== spec.sample_count && !stoppedEarly(spec, tally))) {
    return gate("refused", `The results do not cover the run's ${spec.sample_count} samples. Start another run.`);
  }

  const remaining = spec.sample_count - tally.sample_count;
  const level = remaining > 0 ? STRICT : (input.level ?? levelOf(spec, arms));
  const thresholds = checksOf(spec, requested);
  const checks = arms.flatMap((arm) =>
    thresholds.flatMap((check) => [
      ...evaluate(check, { spec, arm, level, remaining, spotChecks, samples: tally, slice: null }),
      ...(check.eachSlice ? tally.slices : []).flatMap(({ key, value, ...samples }) =>
        evaluate(check, { spec, arm, level, remaining, spotChecks, samples, slice: { key, value } }),
      ),
    ]),
  );
  const decisive = gravest(checks);
  if (!decisive) {
    return gate(
      "refused",
      `No threshold was given and the run declares none. Add one of ${PARAMETER_NAMES.join(", ")}.`,
    );
  }

  const unmet = checks.filter(({ decision }) => decision !== "pass").length;
  const basis = (check: Check) => (restsOnSpotCheck(spec, spotChecks, check.scorer) ? "spot_check" : basisOf(check));
  const summary =
    checks.length === 1
      ? [decisive.reason]
      : unmet > 0
        ? [`${unmet} of ${checks.length} checks did not pass.`, decisive.reason]
        : [
            `All ${checks.length} checks passed, on ${counted(tally.sample_count, "sample")}.`,
            assumptionsOf(
              spec,
              thresholds.map((check) => [check, basis(check)]),
            ),
            ...(checks.some((check) => check.basis === "calibration") ? [judgeUnchecked(spec)] : []),
          ];
  return gate(decisive.decision, [...summary, ...caveats(spec, tally, model, level)].join(" "), checks);
}

/** The decision under the run's own thresholds, or null if it has none. */
export function ownGate(spec: RunSpec, tally: Tally, spotChecks: SpotSummary[] = []): Gate | null {
  return checksOf(spec).length > 0 ? decideGate({ spec, status: "DONE", tally, spotChecks }) : null;
}

/** Whether a run stops at the look that has these counts. */
export function stopsAt(spec: RunSpec, tally: Tally): boolean {
  const decision = stoppedEarly(spec, tally) && ownGate(spec, tally)?.decision;
  return decision === "pass" || decision === "fail";
}

/** Whether the run's own gate is `fail` or `underpowered` for what it scored, and not for what it left unknown. */
export function missedOnScored(spec: RunSpec, tally: Tally, exceptScores: (string | null)[] = []): boolean {
  const onScored = <Samples extends SamplesTally>(samples: Samples): Samples => ({
    ...samples,
    per_model: samples.per_model.map((arm) => ({
      ...arm,
      scores: arm.scores.map(({ scored, pairs, ...score }) => {
        return { ...score, scored, least: scored, most: scored, pairs: pairs && { ...pairs, worst: pairs.scored } };
      }),
    })),
  });
  const checks = ownGate(spec, { ...onScored(tally), slices: tally.slices.map(onScored) })?.checks ?? [];
  return checks.some(
    ({ decision, score }) => ["fail", "underpowered"].includes(decision) && !exceptScores.includes(score),
  );
}

/** The positions of the candidates, or of the baseline if there is none. A suite's first model is no incumbent. */
export function decidedArms({ arms, suite }: Pick<RunSpec, "arms" | "suite">): number[] {
  return [...arms.keys()].slice(suite || arms.length === 1 ? 0 : 1);
}

function armsToDecide(spec: RunSpec, model: string | undefined): number[] {
  if (model === undefined) return decidedArms(spec);
  const labels = spec.arms.map(({ label }) => label);
  if (labels.includes(model)) return [labels.indexOf(model)];
  throw new InputError(`The run has no arm ${quoted(model)}. Use one of ${labels.map(quoted).join(", ")}.`, "model");
}

/** Every extra chance to pass takes a stricter level: a retry, or the choice of one arm among several. */
export function levelOf(spec: RunSpec, arms: number[]): Level {
  if (spec.retry) return STRICT;
  const all = decidedArms(spec);
  return arms.length === 1 && all.includes(arms[0] as number) ? levelOfBest(all.length) : NORMAL;
}

/** What a reader must know to weigh the decision, whichever way it went. */
function caveats(spec: RunSpec, tally: Tally, model: string | undefined, level: Level): string[] {
  const redacted = Math.max(...tally.per_model.map((arm) => arm.redacted));
  const picked = level.z === NORMAL.z ? "" : `, at a ${intervalName(level)} because it is one of several`;
  const { answers, verdicts } = reusedIn(tally);
  const attempt = Math.max(spec.attempt, (spec.retry?.tries ?? 0) + 1);
  return [
    model !== undefined && `This decides for ${armName(model)} alone${level === STRICT ? "" : picked}.`,
    spec.warnings.some(({ code }) => code === "population_mismatch") &&
      "The judge was calibrated on other traffic than this run's, where it may err differently.",
    redacted > 0 &&
      `Redaction changed what a model or judge was sent in ${redacted} of ${counted(tally.sample_count, "sample")}.`,
    stoppedEarly(spec, tally) &&
      `The run stopped early, after ${tally.sample_count} of ${counted(spec.sample_count, "sample")}, so its intervals are wider.`,
    answers + verdicts > 0 &&
      `${counted(answers, "answer")} and ${counted(verdicts, "verdict")} were reused from earlier runs, and a model may have changed since.`,
    attempt > 1 && `This is attempt ${attempt}: ${spec.retry ? retryRule(spec) : "read what the earlier ones showed."}`,
  ].filter((caveat) => caveat !== false);
}

export type BoundCheck = Omit<GateCheck, "score" | "slice" | "basis" | "confidence"> &
  Partial<Pick<GateCheck, "basis">>;

/** A report's checks, from a suite run's own. `passed` needs every model to meet every threshold, and at least one. */
export function promotionChecks(
  { scorers }: RunSpec,
  all: BoundCheck[],
): { passed: boolean; checks: PromotionCheck[] } {
  const byMetric = Map.groupBy(all, ({ model, check }) => JSON.stringify([model, check]));
  const checks = [...byMetric.values()].map((bounds) => {
    const { model, check: metric, actual, ci, decision, reason, basis } = gravest(bounds) as BoundCheck;
    const [min = null, max = null] = ["min", "max"].map((kind) => bounds.find(({ bound }) => bound === kind)?.required);
    const calibrated = scorers.some((scorer) => scorer.name === metric && criterionOf(scorer)?.trust === "trusted");
    const source = { calibrated, ...(basis === "spot_check" && { spot_checked: true as const }) };
    return { model, metric, min, max, actual, ci, ...source, pass: decision === "pass", decision, reason };
  });
  return { passed: checks.length > 0 && checks.every(({ pass }) => pass), checks };
}
