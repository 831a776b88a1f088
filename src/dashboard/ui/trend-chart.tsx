import { useElementSize } from "@mantine/hooks";
import { AxisBottom, AxisLeft } from "@visx/axis";
import { GridRows } from "@visx/grid";
import { scaleBand, scaleLinear } from "@visx/scale";
import { Bar, Circle, Line } from "@visx/shape";
import type { ReactNode } from "react";
import { exactHundredths } from "./format.ts";
import { domainOf, type Estimate, Figure, type Unit } from "./intervals.tsx";

/** A place on the axis of time: a run, or a monitor's period. */
interface Step {
  id: string;
  created_at: string;
}

export interface TrendPoint extends Estimate {
  stepId: string;
  value: number;
  /** Its thresholds. */
  marks: number[];
  /** Equal for figures that measure the same thing, which a line then joins. */
  measure: string;
  /** Written after the figure. */
  note?: ReactNode;
}

interface TrendChartProps {
  title: string;
  note?: ReactNode;
  unit?: Unit;
  /** The oldest first, as are each series' points. */
  steps: Step[];
  /** A series' position decides its colour, so one without points keeps its place. */
  series: { name: string; points: TrendPoint[] }[];
  /** The step whose figures are written out. */
  pointedId: string;
  onPoint(id: string): void;
  onOpen(id: string): void;
}

const HEIGHT = 200;
const MARGIN = { top: 8, bottom: 26, left: 44, right: 8 };
const PIXELS_PER_DATE = 110;
/** Between the series at one step, so that their intervals do not hide each other. */
const SERIES_GAP = 7;

/** Estimates over time. The legend and a table state the figures, so the drawing is hidden from screen readers. */
export function TrendChart({ title, note, unit = "%", steps, series, pointedId, onPoint, onOpen }: TrendChartProps) {
  const { ref, width } = useElementSize<HTMLElement>();
  const drawn = series.map((each, colour) => ({ ...each, colour })).filter(({ points }) => points.length > 0);
  const all = drawn.flatMap(({ points }) => points);
  const marksOf = (points: TrendPoint[]) => [...new Set(points.flatMap(({ marks }) => marks))];

  const bottom = HEIGHT - MARGIN.bottom;
  const right = Math.max(width - MARGIN.right, MARGIN.left);
  const x = scaleBand({ domain: steps.map(({ id }) => id), range: [MARGIN.left, right] });
  const y = scaleLinear<number>({ domain: domainOf(all, marksOf(all), unit), range: [bottom, MARGIN.top] });
  const band = x.bandwidth();
  const gap = Math.min(SERIES_GAP, band / (drawn.length + 1));
  const xOf = ({ stepId }: TrendPoint, position: number) =>
    (x(stepId) ?? 0) + band / 2 + (position - (drawn.length - 1) / 2) * gap;
  const dates = datesOf(steps, Math.max(Math.floor(width / PIXELS_PER_DATE), 1));

  return (
    <figure ref={ref} className="chart">
      <figcaption>
        <strong>{title}</strong> <span className="caption">{note}</span>
      </figcaption>
      <svg height={HEIGHT} aria-hidden="true">
        <GridRows scale={y} numTicks={4} left={MARGIN.left} width={right - MARGIN.left} />
        <AxisLeft
          scale={y}
          left={MARGIN.left}
          numTicks={4}
          hideTicks
          hideAxisLine
          tickFormat={(tick) => exactHundredths(Number(tick)) + unit}
        />
        <AxisBottom
          scale={x}
          top={bottom}
          tickLength={4}
          tickValues={[...dates.keys()]}
          tickFormat={(id) => dates.get(id)}
        />
        {steps.map(({ id }) => (
          <g key={id} transform={`translate(${x(id)})`}>
            <Bar
              className="chart-run"
              data-pointed={id === pointedId}
              width={band}
              height={bottom}
              onPointerEnter={() => onPoint(id)}
              onClick={() => onOpen(id)}
            />
            {marksOf(all.filter(({ stepId }) => stepId === id)).map((mark) => (
              <Line key={mark} className="chart-mark" x1={band * 0.1} x2={band * 0.9} y1={y(mark)} y2={y(mark)} />
            ))}
          </g>
        ))}
        {drawn.map(({ name, colour, points }, position) => (
          <g key={name} className="chart-series" data-colour={colour}>
            {points.map((point, at) => {
              const here = { x: xOf(point, position), y: y(point.value) };
              const last = points[at - 1];
              const [lower, upper] = point.ci ?? [point.value, point.value];
              return (
                <g key={point.stepId}>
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
        {drawn.map(({ name, colour, points }) => {
          const point = points.find(({ stepId }) => stepId === pointedId);
          return (
            <li key={name} data-colour={colour}>
              {name} {point && <Figure value={point.value} ci={point.ci} unit={unit} thresholds={point.marks} />}{" "}
              <span className="caption">{point ? point.note : "none in this run"}</span>
            </li>
          );
        })}
      </ul>
    </figure>
  );
}

/** Labels for at most `most` of the steps, by id: times of day if they all fall on one day. */
function datesOf(steps: Step[], most: number): Map<string, string> {
  const days = new Set(steps.map(({ created_at }) => new Date(created_at).toDateString()));
  const format = new Intl.DateTimeFormat(
    undefined,
    days.size > 1 ? { month: "short", day: "numeric" } : { timeStyle: "short" },
  );
  const every = Math.ceil(steps.length / most);
  const labelled = steps.filter((_, position) => position % every === Math.floor(every / 2));
  return new Map(labelled.map(({ id, created_at }) => [id, format.format(new Date(created_at))]));
}
