import { Group } from "@mantine/core";
import { useState } from "react";
import { useLocation } from "wouter";
import type { Run } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useReportHref } from "../report/address.ts";
import { BASES, figureOf, markOf } from "../report/scores.ts";
import { runStatus } from "../report/wording.ts";
import { armName, moment } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { Status } from "../ui/status.tsx";
import { TrendChart, type TrendPoint } from "../ui/trend-chart.tsx";

/** As many as the style sheet has colours. */
const MOST_ARMS = 9;

/** A chart for each score of some runs, which are given newest first. */
export function History({ runs }: { runs: Run[] }) {
  // A staged run measured something that was not live.
  const finished = runs.filter(({ results, suite }) => results && !suite?.staged);
  const [pointedId, setPointedId] = useState<string>();
  const pointed = finished.find(({ id }) => id === pointedId) ?? finished[0];
  if (!pointed || finished.length < 2) return null;
  const scores = new Set(finished.flatMap(({ scorers }) => scorers.map(({ name }) => name)));
  const arms = [...new Set(finished.flatMap(({ arms }) => arms.map(({ label }) => label)))];
  const notes = [
    `The last ${counted(finished.length, "finished run")} in order, each with its interval and a dash at its threshold.`,
    "A line breaks where the dataset, the judge or the kind of figure changed.",
    arms.length > MOST_ARMS && `Only the latest ${MOST_ARMS} of ${arms.length} arms are drawn.`,
  ];
  const shared = { runs: finished.toReversed(), arms: arms.slice(0, MOST_ARMS), pointed, onPoint: setPointedId };
  return (
    <Section title="Over time" about={notes.filter(Boolean).join(" ")}>
      <Group gap="xs">
        <Status {...runStatus(pointed)} />
        {[moment(pointed.created_at), pointed.revision].filter(Boolean).join(" · ")}
      </Group>
      <div className="columns charts">
        {[...scores].map((score) => (
          <Chart key={score} score={score} {...shared} />
        ))}
      </div>
    </Section>
  );
}

interface ChartProps {
  score: string;
  /** The oldest first. */
  runs: Run[];
  arms: string[];
  /** The run whose figures are written out. */
  pointed: Run;
  onPoint(id: string): void;
}

function Chart({ score, runs, arms, pointed, onPoint }: ChartProps) {
  const [, navigate] = useLocation();
  const reportHref = useReportHref();
  return (
    <TrendChart
      title={score}
      note={runs.at(-1)?.lower_is_better.includes(score) && "lower is better"}
      steps={runs}
      series={arms.map((arm) => ({
        name: armName(arm),
        points: runs.flatMap((run) => pointOf(run, score, arm) ?? []),
      }))}
      pointedId={pointed.id}
      onPoint={onPoint}
      onOpen={(id) => navigate(reportHref(id))}
    />
  );
}

function pointOf(run: Run, score: string, arm: string): TrendPoint | undefined {
  const scorer = run.scorers.find(({ name }) => name === score);
  const figure = scorer && figureOf(run, scorer, arm);
  if (!scorer || !figure || figure.value === null) return undefined;
  const { value, ci, checks, basis } = figure;
  const question = scorer.kind === "judge" ? [scorer.model, scorer.criterion?.judge_prompt] : scorer;
  const measure = JSON.stringify([basis, run.dataset_digest, question]);
  return { stepId: run.id, value, ci, marks: checks.map(markOf), measure, note: basis !== "exact" && BASES[basis] };
}
