import { Group } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { AxisBottom, AxisLeft } from "@visx/axis";
import { GridRows } from "@visx/grid";
import { scaleBand, scaleLinear } from "@visx/scale";
import { Bar, Circle, Line } from "@visx/shape";
import { useState } from "react";
import { useLocation } from "wouter";
import type { Run } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useReportHref } from "../report/address.ts";
import { BASES, figureOf, markOf, type ScoreFigure } from "../report/scores.ts";
import { runStatus } from "../report/wording.ts";
import { armName, exactHundredths, moment } from "../ui/format.ts";
import { domainOf, Figure } from "../ui/intervals.tsx";
import { Section } from "../ui/layout.tsx";
import { Status } from "../ui/status.tsx";

/** As many as the style sheet has colours. */
const MOST_ARMS = 9;

/** A chart for each score of some runs, which are given newest first. */
export function History({ runs }: { runs: Run[] }) {
  const finished = runs.filter(({ results }) => results);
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

interface Point extends ScoreFigure {
  value: number;
  run: Run;
  /** Equal for figures that measure the same thing. */
  measure: string;
}

function pointOf(run: Run, score: string, arm: string): Point | undefined {
  const scorer = run.scorers.find(({ name }) => name === score);
  const figure = scorer && figureOf(run, scorer, arm);
  if (!scorer || !figure || figure.value === null) return undefined;
  const question = scorer.kind === "judge" ? [scorer.model, scorer.criterion?.judge_prompt] : scorer;
  return { ...figure, value: figure.value, run, measure: JSON.stringify([figure.basis, run.dataset_digest, question]) };
}

const HEIGHT = 200;
const MARGIN = { top: 8, bottom: 26, left: 44, right: 8 };
const PIXELS_PER_DATE = 110;
/** Between the arms of one run, so that their intervals do not hide each other. */
const ARM_GAP = 7;

/** The table of runs and the legend state the figures, so the drawing is hidden from screen readers. */
function Chart({ score, runs, arms, pointed, onPoint }: ChartProps) {
  const { ref, width } = useElementSize<HTMLElement>();
  const [, navigate] = useLocation();
  const reportHref = useReportHref();
  const series = arms
    .map((arm, colour) => ({ arm, colour, points: runs.flatMap((run) => pointOf(run, score, arm) ?? []) }))
    .filter(({ points }) => points.length > 0);
  const all = series.flatMap(({ points }) => points);
  const marksOf = (points: Point[]) => [...new Set(points.flatMap(({ checks }) => checks.map(markOf)))];

  const bottom = HEIGHT - MARGIN.bottom;
  const right = Math.max(width - MARGIN.right, MARGIN.left);
  const x = scaleBand({ domain: runs.map(({ id }) => id), range: [MARGIN.left, right] });
  const y = scaleLinear<number>({ domain: domainOf(all, marksOf(all), "%"), range: [bottom, MARGIN.top] });
  const band = x.bandwidth();
  const gap = Math.min(ARM_GAP, band / (series.length + 1));
  const xOf = ({ run }: Point, position: number) =>
    (x(run.id) ?? 0) + band / 2 + (position - (series.length - 1) / 2) * gap;
  const dates = datesOf(runs, Math.max(Math.floor(width / PIXELS_PER_DATE), 1));
  const isLowerBetter = runs.at(-1)?.lower_is_better.includes(score);

  return (
    <figure ref={ref} className="chart">
      <figcaption>
        <strong>{score}</strong> {isLowerBetter && <span className="caption">lower is better</span>}
      </figcaption>
      <svg height={HEIGHT} aria-hidden="true">
        <GridRows scale={y} numTicks={4} left={MARGIN.left} width={right - MARGIN.left} />
        <AxisLeft
          scale={y}
          left={MARGIN.left}
          numTicks={4}
          hideTicks
          hideAxisLine
          tickFormat={(tick) => `${exactHundredths(Number(tick))}%`}
        />
        <AxisBottom
          scale={x}
          top={bottom}
          tickLength={4}
          tickValues={[...dates.keys()]}
          tickFormat={(id) => dates.get(id)}
        />
        {runs.map((run) => (
          <g key={run.id} transform={`translate(${x(run.id)})`}>
            <Bar
              className="chart-run"
              data-pointed={run === pointed}
              width={band}
              height={bottom}
              onPointerEnter={() => onPoint(run.id)}
              onClick={() => navigate(reportHref(run.id))}
            />
            {marksOf(all.filter((point) => point.run === run)).map((mark) => (
              <Line key={mark} className="chart-mark" x1={band * 0.1} x2={band * 0.9} y1={y(mark)} y2={y(mark)} />
            ))}
          </g>
        ))}
        {series.map(({ arm, colour, points }, position) => (
          <g key={arm} className="chart-series" data-colour={colour}>
            {points.map((point, at) => {
              const here = { x: xOf(point, position), y: y(point.value) };
              const last = points[at - 1];
              const [lower, upper] = point.ci ?? [point.value, point.value];
              return (
                <g key={point.run.id}>
                  {last?.measure === point.measure && (
                    <Line className="chart-link" from={{ x: xOf(last, position), y: y(last.value) }} to={here} />
                  )}
                  <Line from={{ x: here.x, y: y(lower) }} to={{ x: here.x, y: y(upper) }} />
                  <Circle cx={here.x} cy={here.y} r={Math.min(3.5, Math.max(band / 4, 1.5))} />
                </g>
              );
            })}
          </g>
        ))}
      </svg>
      <ul className="chart-legend">
        {series.map(({ arm, colour, points }) => {
          const point = points.find(({ run }) => run === pointed);
          return (
            <li key={arm} data-colour={colour}>
              {armName(arm)} {point && <Figure value={point.value} ci={point.ci} thresholds={marksOf([point])} />}{" "}
              <span className="caption">
                {point ? point.basis !== "exact" && BASES[point.basis] : "none in this run"}
              </span>
            </li>
          );
        })}
      </ul>
    </figure>
  );
}

/** Labels for at most `most` of the runs, by id: times of day if they all began on one day. */
function datesOf(runs: Run[], most: number): Map<string, string> {
  const days = new Set(runs.map(({ created_at }) => new Date(created_at).toDateString()));
  const format = new Intl.DateTimeFormat(
    undefined,
    days.size > 1 ? { month: "short", day: "numeric" } : { timeStyle: "short" },
  );
  const step = Math.ceil(runs.length / most);
  const labelled = runs.filter((_, position) => position % step === Math.floor(step / 2));
  return new Map(labelled.map(({ id, created_at }) => [id, format.format(new Date(created_at))]));
}
