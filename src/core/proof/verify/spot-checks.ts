import { digestOf } from "../../digest.ts";
import { ownGate } from "../../gate/decide.ts";
import { counted } from "../../gate/wording.ts";
import { coveredArms } from "../../spot/plan.ts";
import { drawIndexes, judgedScorers, type Round, type SpotSummary, tallyRounds } from "../../spot/sample.ts";
import type { SpotRecord } from "../../spot/schema.ts";
import { liveState } from "../../v1/rules.ts";
import type { AuditRow } from "../attestation.ts";
import { type CheckResult, differences, type Evidence, provedRow, unless } from "./check.ts";
import { decisionsOf } from "./run-checks.ts";

const pathOf = (position: number, ...rest: string[]) => ["spot_checks", "records", position, ...rest];

/** Where the records differ from their audit rows. Throws if a row is missing. The server checks this too. */
export function spotRecordFailures(records: SpotRecord[], rows: AuditRow[]): string[] {
  return records.flatMap(({ id, draw, done }, position) => {
    const drawn = provedRow({ rows }, "spot_check.drawn", id);
    const ofDraw = differences(draw, drawn.data, pathOf(position, "draw"), `audit row ${drawn.seq}`);
    if (!done) return ofDraw;
    const closed = provedRow({ rows }, "spot_check.done", id);
    return [
      ...ofDraw,
      ...differences(done.outcome, closed.data, pathOf(position, "done", "outcome"), `audit row ${closed.seq}`),
      ...unless(digestOf(done.samples) === draw.samples_digest, `The samples of ${id} are not the ones that it drew.`),
      ...unless(digestOf(done.labels) === done.outcome.labels_digest, `The labels of ${id} are not the ones logged.`),
      ...unless(drawn.seq < closed.seq, `The log has ${id} done before it was drawn.`),
    ];
  });
}

/** Draws each round's samples again, and counts its labels. Gives what the gate reads of them. */
export function replay(evidence: Evidence, records: SpotRecord[]): { summaries: SpotSummary[]; failures: string[] } {
  const { bundle, tallier } = evidence;
  const { spec, tally } = liveState(bundle, evidence.spec, evidence.tally);
  const failures: string[] = [];
  const summaries = [...Map.groupBy(records, ({ draw }) => draw.score)].map(([score, ofScore]) => {
    const scorer = judgedScorers(spec.scorers).find(({ name }) => name === score);
    if (!scorer) throw new Error(`A spot check is of ${JSON.stringify(score)}, which no judge of the run scored.`);
    const [eligible, arms] = [tallier.samplesOf(spec.scorers.indexOf(scorer)), coveredArms(spec, scorer)];
    const summary: SpotSummary = { score, ids: [], open: false, tally: null };
    const rounds: Round[] = [];
    let previous = provedRow(evidence, "run.finished", spec.id).seq;

    for (const record of ofScore) {
      const { id, draw, done } = record;
      const differ = (stated: unknown, expected: unknown, ...path: string[]) =>
        failures.push(...differences(stated, expected, pathOf(records.indexOf(record), ...path), "the run"));
      differ(draw, { ...draw, run_id: spec.id, round: summary.ids.push(id), arms }, "draw");
      const isInTurn = !summary.open && provedRow(evidence, "spot_check.drawn", id).seq > previous;
      failures.push(...unless(isInTurn, `The log has ${id} drawn before the run, or the round before it, had ended.`));
      summary.open = done === null;
      if (!done) continue;

      previous = provedRow(evidence, "spot_check.done", id).seq;
      const earlier = rounds.flatMap(({ samples }) => samples);
      const indexes = done.samples.map(({ index }) => index);
      if (
        indexes.length !== draw.size ||
        String(indexes) !== String(drawIndexes(eligible, earlier, draw.seed, draw.size))
      )
        throw new Error(`The samples of ${id} are not the ones that its seed draws.`);
      rounds.push(done);
      const found = tallyRounds({ spec, tally, tallier }, { score, arms }, rounds);
      differ(
        done.outcome,
        { ...done.outcome, labelled: done.labels.length, results: found.results },
        "done",
        "outcome",
      );
      summary.tally = found.tally;
    }
    return summary;
  });
  return { summaries, failures };
}

export function spotChecks(evidence: Evidence): CheckResult {
  const { bundle, rows } = evidence;
  const { spec, tally } = liveState(bundle, evidence.spec, evidence.tally);
  const { records = [], ...section } = bundle.spot_checks ?? {};
  const required = spec.gate?.spot_check === undefined ? [] : judgedScorers(spec.scorers);
  const isListed = ({ type, subject }: AuditRow) =>
    records.some(({ id, done }) => id === subject && (done !== null || type === "spot_check.drawn"));
  const omissions = unless(
    required.every(({ name }) => records.some(({ draw }) => draw.score === name)) &&
      rows.every((row) => !row.type.startsWith("spot_check.") || isListed(row)),
    "The bundle leaves out a spot check that the run required, or that its audit rows record.",
  );
  if (!("gate" in section)) return { proves: "", failures: omissions };

  const { summaries, failures } = replay(evidence, records);
  const gate = ownGate(spec, tally, summaries);
  const expected = { issued_at: bundle.generated_at, whole_dataset: spec.whole_dataset, gate: decisionsOf(gate) };
  const each = records.map(({ id, draw, done }) =>
    done
      ? `Spot check ${id} drew ${counted(draw.size, "prompt")} from a seed that was logged first, and its results follow from its ${counted(done.labels.length, "label")}.`
      : `Spot check ${id} awaits labels.`,
  );
  const decision = gate ? [`With them, as of ${section.issued_at}, the gate's decision is: ${gate.decision}.`] : [];
  return {
    proves: [...each, ...decision].join(" "),
    failures: [
      ...omissions,
      ...spotRecordFailures(records, rows),
      ...failures,
      ...differences({ ...section, gate: decisionsOf(section.gate) }, expected, ["spot_checks"], "the labels"),
    ],
  };
}
