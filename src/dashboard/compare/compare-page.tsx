import { Stack, Text } from "@mantine/core";
import { Link, useParams } from "wouter";
import type { Run, RunDiff } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useGet } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { isJudged } from "../report/scores.ts";
import { runKind, runStatus, runTitle } from "../report/wording.ts";
import { armsOf } from "../runs/run-list.tsx";
import { useProjectOf } from "../session/session.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName, count, hundredths, moment } from "../ui/format.ts";
import { Figure } from "../ui/intervals.tsx";
import { Captioned, Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice, Status, type StatusLabel } from "../ui/status.tsx";
import { Changes } from "./changes.tsx";
import { Flips } from "./flips.tsx";

export interface Compared {
  before: Run;
  after: Run;
  diff: RunDiff;
}

const MOST_FLIPS = 1000;

export function ComparePage({ id }: { id: string }) {
  const { against } = useParams<{ against: string }>();
  const earlier = useGet("/v1/evals/{id}", { params: { id: against } });
  const later = useGet("/v1/evals/{id}", { params: { id } });
  // A diff reads both runs whole, and never changes.
  const diff = useGet(
    "/v1/evals/{id}/diff",
    { params: { id }, query: { against, limit: MOST_FLIPS } },
    { staleTime: "static" },
  );
  useProjectOf(later.data);
  const runs = {
    data: earlier.data && later.data && { before: earlier.data, after: later.data },
    error: earlier.error ?? later.error,
  };
  return (
    <Page title="Compare two runs" back={["Runs", "/runs"]}>
      <Loaded query={runs}>
        {({ before, after }) => (
          <>
            <div className="columns">
              <Side name="Before" run={before} />
              <Side name="After" run={after} />
            </div>
            <Loaded query={diff}>{(diff) => <Findings key={against} {...{ before, after, diff }} />}</Loaded>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Side({ name, run }: { name: string; run: Run }) {
  return (
    <Section title={name} actions={<Status {...runStatus(run)} />}>
      <Stack gap={2}>
        <Link href={useReportHref()(run.id)}>{runTitle(run)}</Link>
        <Text>{armsOf(run)}</Text>
        <Text c="dimmed">{[run.revision, runKind(run), moment(run.created_at)].filter(Boolean).join(" · ")}</Text>
      </Stack>
    </Section>
  );
}

function Findings(compared: Compared) {
  const { diff } = compared;
  const hasScores = diff.per_model.some(({ scores }) => Object.keys(scores).length > 0);
  const lack = diff.common_samples === 0 ? "case" : !hasScores && "score";
  return (
    <>
      <Changes {...compared} />
      {lack ? (
        <Notice>The two runs have no {lack} in common, so their results cannot be compared.</Notice>
      ) : (
        <>
          <Scores {...compared} />
          <Flips {...compared} />
        </>
      )}
    </>
  );
}

function Scores({ before, after, diff }: Compared) {
  const rows = diff.per_model.flatMap(({ scores, ...arms }) =>
    Object.entries(scores).map(([score, paired]) => ({ ...arms, ...paired, score })),
  );
  type Row = (typeof rows)[number];
  // A change of calibration alone leaves the verdicts comparable.
  const isRedefined = (score: string) =>
    diff.changes.some(({ field }) => field.startsWith(`scores.${score}.`) && !/\.(trust|calibrated_at)$/.test(field));
  const reading = (row: Row) => (
    <Captioned caption={isRedefined(row.score) && "The score itself changed"}>
      <Status {...readingOf(row)} />
    </Captioned>
  );
  const subject = ({ score, model, against }: Row) => (
    <Captioned caption={armName(model) + (model === against ? "" : `, which was ${armName(against)}`)}>
      {score} {after.lower_is_better.includes(score) && <span className="caption">lower is better</span>}
    </Captioned>
  );
  const flips = ({ wins, losses, unscored }: Row) =>
    `${count(wins)} better, ${count(losses)} worse${unscored > 0 ? `, ${count(unscored)} unscored` : ""}`;
  const rate = (value: number | null) => (value === null ? "None" : `${hundredths(value)}%`);
  const isWhole = [before, after].every(({ results }) => results?.sample_count === diff.common_samples);
  const notes = [
    `On the ${counted(diff.common_samples, "sample")} that both runs had${isWhole ? "" : ", which is not all of them"}.`,
    after.scorers.some(isJudged) &&
      "A judged rate is the judge's word. If the same calibrated judge served both runs, the gain is corrected for its mistakes, and so is larger than the gap.",
    "Gains have 95% intervals, and decide nothing.",
  ];
  return (
    <Section title="Scores" about={notes.filter(Boolean).join(" ")}>
      <DataTable
        name="Scores"
        rows={rows}
        rowKey={({ model, score }) => `${model} ${score}`}
        columns={[
          { title: "Score", cell: subject },
          { title: "Before", end: true, cell: (row) => rate(row.before) },
          { title: "After", end: true, cell: (row) => rate(row.after) },
          {
            title: "Gain",
            cell: (row) => (
              <Captioned caption={flips(row)}>
                <Figure value={row.difference} ci={row.ci} unit=" pts" />
              </Captioned>
            ),
          },
          { title: "Reading", cell: reading },
        ]}
      />
    </Section>
  );
}

/** Better is not green, which is kept for a pass. */
function readingOf({ ci, wins, losses }: RunDiff["per_model"][number]["scores"][string]): StatusLabel {
  if (!ci) return { tone: "unsure", label: "Nothing scored" };
  if (ci[1] < 0) return { tone: "bad", label: "Worse" };
  if (ci[0] > 0) return { tone: "info", label: "Better" };
  return { tone: "neutral", label: wins + losses > 0 ? "No clear change" : "No flips" };
}
