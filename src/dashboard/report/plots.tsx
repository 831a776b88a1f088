import { Text } from "@mantine/core";
import { Link } from "wouter";
import type { CandidateResults, CriterionSnapshot, GateCheck, ModelResults, Results, Run } from "../../client/index.ts";
import { distrustOf, gravest } from "../../core/gate/wording.ts";
import { observedRate } from "../../core/stats/intervals.ts";
import { ApiText } from "../ui/errors.tsx";
import { armName, count } from "../ui/format.ts";
import { Figure, IntervalPlot, type PlotRow, type Threshold } from "../ui/intervals.tsx";
import { Captioned, Section } from "../ui/layout.tsx";
import { Notice, type Tone } from "../ui/status.tsx";
import { Checks } from "./tables.tsx";
import { DECISIONS, requirement, whyNull } from "./wording.ts";

interface PlotsProps {
  run: Run;
  results: Results;
  /** Their thresholds are drawn on the plots. */
  checks: GateCheck[];
}

/** Each plot that applies to the run, and its own checks one by one. */
export function Plots(props: PlotsProps) {
  const { run } = props;
  const ownChecks = run.gate_result?.checks ?? [];
  return (
    <>
      {run.certified && <Noninferiority {...props} />}
      <PassRates {...props} />
      {!run.certified && <Noninferiority {...props} />}
      <WinRates {...props} />
      <Scores {...props} />
      {ownChecks.length > 1 && (
        <Section title="Checks" about="The run passes only if every one does.">
          <Checks checks={ownChecks} />
        </Section>
      )}
    </>
  );
}

function PassRates({ run: { criterion, arms }, results, checks }: PlotsProps) {
  if (!criterion) return null;
  const ofObserved = checks.filter(({ measure }) => measure === "observed_pass_rate");
  const ofCorrected = checks.filter(({ measure }) => measure === "corrected_pass_rate");
  const roleOf = (position: number) => (arms.length === 1 ? undefined : position === 0 ? "baseline" : "candidate");
  return (
    <Section title="Pass rate" about={`Judged on ${criterion.name}. Lines are 95% intervals.`}>
      <IntervalPlot
        rows={results.per_model.flatMap((arm, position) => [
          observedRow(arm, ofObserved),
          { ...correctedRow(arm, ofCorrected), note: roleOf(position) },
        ])}
        thresholds={thresholdsOf([...ofCorrected, ...ofObserved])}
      />
      <Correction criterion={criterion} arms={results.per_model} />
    </Section>
  );
}

function observedRow(arm: ModelResults, checks: GateCheck[]): PlotRow {
  const tone = toneOf(checks, arm.model);
  return {
    ...{ group: armName(arm.model), label: "Observed", tone, faint: !tone },
    ...{ value: arm.observed_pass_rate, ci: arm.observed_ci, missing: whyNull(arm.null_reasons.observed_pass_rate) },
  };
}

function correctedRow(arm: ModelResults, checks: GateCheck[]): PlotRow {
  return {
    ...{ group: armName(arm.model), label: "Corrected", tone: toneOf(checks, arm.model) },
    ...{ value: arm.corrected_pass_rate, ci: arm.corrected_ci, missing: whyNull(arm.correction_refused) },
  };
}

/** Why the corrected rate differs from the observed one, or why there is none to rely on. */
function Correction({ criterion, arms }: { criterion: CriterionSnapshot; arms: ModelResults[] }) {
  const { calibration, trust } = criterion;
  const shifts = arms.flatMap(({ corrected_pass_rate: corrected, observed_pass_rate: observed }) =>
    corrected === null || observed === null ? [] : Math.sign(corrected - observed),
  );
  const judgeLink = <Link href={`/judges/${criterion.id}`}>See the judge</Link>;
  return (
    <>
      {trust !== "trusted" && (
        <Notice>
          The judge was not trusted when this run began, so its verdicts may be far from the truth.{" "}
          <ApiText text={distrustOf(criterion) ?? ""} /> {judgeLink}
        </Notice>
      )}
      {arms.some(({ correction_refused }) => correction_refused === "calibration_mismatch") && (
        <Notice>
          No true rate explains these verdicts, so the judge errs otherwise here than on its labels. Calibrate it on
          answers like these. {judgeLink}
        </Notice>
      )}
      {calibration && shifts.length > 0 && (
        <div className="well correction">
          <div>
            <Text fw={600}>{headline(shifts)}</Text>
            <Text c="dimmed">
              Observed is what the judge said. Corrected allows for its mistakes, as measured against labels.
            </Text>
          </div>
          <Mistakes wrong={calibration.fp} right={calibration.tn} what="of bad answers are passed" />
          <Mistakes wrong={calibration.fn} right={calibration.tp} what="of good answers are failed" />
        </div>
      )}
    </>
  );
}

function headline(shifts: number[]): string {
  if (shifts.every((shift) => shift === 0)) return "The correction moves no rate, and only widens the intervals.";
  if (shifts.every((shift) => shift <= 0)) return "Why corrected is lower: the judge lets bad answers through.";
  if (shifts.every((shift) => shift >= 0)) return "Why corrected is higher: the judge fails good answers.";
  return "Why they differ: the judge errs both ways, which blurs the gap between models.";
}

function Mistakes({ wrong, right, what }: { wrong: number; right: number; what: string }) {
  const rate = observedRate(wrong, wrong + right);
  return (
    <div>
      <Captioned caption={`${what}: ${count(wrong)} of ${count(wrong + right)}`}>
        <Figure value={rate?.value ?? null} ci={rate?.ci ?? null} />
      </Captioned>
    </div>
  );
}

function Noninferiority({ run, results, checks }: PlotsProps) {
  const tests = checks.filter(({ bound }) => bound === "margin");
  if (tests.length === 0) return null;
  const measures = Map.groupBy(tests, ({ model, measure }) => `${measure} ${model}`);
  const rows = [...measures.values()].flatMap((group) =>
    group.slice(0, 1).map(({ model, measure, actual, ci }) => ({
      group: model,
      label: measure === "pass_rate_difference" ? "True rate" : "Assertions",
      value: actual,
      ci,
      missing: "Refused",
      tone: toneOf(group, model),
    })),
  );
  const about = `Each candidate minus the baseline (${armName(run.baseline_model)}). To pass, its whole interval must stay out of the shade.`;
  return (
    <Section title="Noninferiority" about={about}>
      <IntervalPlot rows={rows} unit=" pts" thresholds={thresholdsOf(tests)} reference={0} />
      <PairCounts
        pairs={results.per_candidate.flatMap(({ model, verdict_pairs }) =>
          verdict_pairs ? { model, ...verdict_pairs } : [],
        )}
      />
    </Section>
  );
}

function WinRates({ run, results, checks }: PlotsProps) {
  const tests = checks.filter(({ measure }) => measure === "win_rate");
  if (results.per_candidate.length === 0 || (tests.length === 0 && run.eval_kind !== "comparison")) return null;
  const rows = results.per_candidate.map(({ model, win_rate, win_rate_ci, null_reasons }) => ({
    group: model,
    label: "Win rate",
    value: win_rate,
    ci: win_rate_ci,
    missing: whyNull(null_reasons.win_rate),
    tone: toneOf(tests, model),
  }));
  const about = `Against ${armName(run.baseline_model)}, with a tie as half a win, so 50% is even. The judge's verdicts are taken as right.`;
  return (
    <Section title="Win rate" about={about}>
      <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} reference={0.5} />
      <PairCounts pairs={results.per_candidate} />
    </Section>
  );
}

function PairCounts({ pairs }: { pairs: Pick<CandidateResults, "model" | "wins" | "losses" | "ties" | "unscored">[] }) {
  return pairs.map(({ model, wins, losses, ties, unscored }) => (
    <Text key={model} c="dimmed">
      {model} won {count(wins)}, lost {count(losses)} and tied {count(ties)}
      {unscored > 0 && `, with ${count(unscored)} unscored`}.
    </Text>
  ));
}

/** A plot for each of a suite's metrics. */
function Scores({ run, results, checks }: PlotsProps) {
  return run.metrics.map((metric) => {
    const tests = checks.filter(({ source, check }) => source === "suite" && check === metric.name);
    const scored = results.per_model.flatMap(({ model, metrics }) =>
      metrics.filter((each) => each.metric === metric.name).map((each) => ({ ...each, model })),
    );
    const rows = scored.map(
      ({ model, score, ci, score_refused }): PlotRow => ({
        label: armName(model),
        value: score,
        ci,
        missing: whyNull(score_refused),
        tone: toneOf(tests, model),
      }),
    );
    const notes = [
      meaningOf(metric),
      tests.length > 0 ? "The threshold tests the score itself, not its interval." : "It has no threshold.",
      ...scored.flatMap(({ model, unscored }) => (unscored > 0 ? `${count(unscored)} unscored for ${model}.` : [])),
      scored[0]?.left_out ? `It does not apply to ${count(scored[0].left_out)} of the cases.` : "",
    ];
    return (
      <Section key={metric.name} title={metric.name} about={notes.join(" ")}>
        <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} />
      </Section>
    );
  });
}

function meaningOf({ name, criterion, judge_model }: PlotsProps["run"]["metrics"][number]): string {
  if (criterion) return `Judged on ${criterion.name}, and corrected for that judge's mistakes.`;
  if (judge_model) return `Judged by ${judge_model}, whose mistakes are not measured.`;
  if (name === "pii_leak") return "Answers that hold personal data. Lower is better.";
  return name === "exact_match" ? "Answers that equal the expected one." : "Answers that pass every assertion.";
}

/** A line on the plot for each distinct threshold of the checks. */
function thresholdsOf(checks: GateCheck[]): Threshold[] {
  const lines = checks.map((check): [string, Threshold] => {
    const { source, measure, bound, required } = check;
    const rate = measure === "observed_pass_rate" ? "observed " : "";
    const label = `${source === "request" ? "Trial" : "Required"}: ${rate}${requirement(check)}`;
    return [
      label,
      { label, value: bound === "margin" ? -required : required, failing: bound === "max" ? "above" : "below" },
    ];
  });
  return [...new Map(lines).values()];
}

/** The tone of an arm's worst check. A trial has no colour, because it decides nothing. */
function toneOf(checks: GateCheck[], model: string): Tone | undefined {
  const own = checks.filter((check) => check.model === model && check.source !== "request");
  const worst = gravest(own);
  return worst && DECISIONS[worst.decision].tone;
}
