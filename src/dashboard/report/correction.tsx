import { Text } from "@mantine/core";
import { Link } from "wouter";
import type { CriterionSnapshot, ScoreResults } from "../../client/index.ts";
import { distrustOf } from "../../core/gate/wording.ts";
import { observedRate } from "../../core/stats/intervals.ts";
import { ApiText } from "../ui/errors.tsx";
import { count } from "../ui/format.ts";
import { Figure } from "../ui/intervals.tsx";
import { Captioned } from "../ui/layout.tsx";
import { Notice } from "../ui/status.tsx";

/** Why the corrected rate differs from the observed one, or why there is none to rely on. */
export function Correction({ criterion, scores }: { criterion: CriterionSnapshot; scores: ScoreResults[] }) {
  const { calibration, trust } = criterion;
  const shifts = scores.flatMap(({ corrected_rate: corrected, rate: observed }) =>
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
      {scores.some(({ correction_refused }) => correction_refused === "calibration_mismatch") && (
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
