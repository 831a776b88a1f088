import { useElementSize } from "@mantine/hooks";
import { AxisBottom } from "@visx/axis";
import { GridColumns } from "@visx/grid";
import { scaleLinear } from "@visx/scale";
import { Bar, Circle, Line } from "@visx/shape";
import type { CSSProperties } from "react";
import type { Interval } from "../../client/index.ts";
import { exactHundredths, hundredths } from "./format.ts";
import type { Tone } from "./status.tsx";

/** A rate, or a difference between two. */
export type Unit = "%" | " pts";

export interface Estimate {
  value: number | null;
  ci: Interval | null;
  /** Why there is no value. */
  missing?: string;
}

/** An estimate with its interval, or the reason why there is none. */
export function Figure({
  value,
  ci,
  missing,
  unit = "%",
  thresholds,
}: Estimate & { unit?: Unit; thresholds?: number[] }) {
  if (value === null) return <span className="dimmed">{missing ?? "Not measured"}</span>;
  const text = (rate: number) => (unit === " pts" && rate > 0 ? "+" : "") + hundredths(rate, thresholds);
  return (
    <span className="figure">
      <strong>{text(value) + unit}</strong> <span>({ci ? ci.map(text).join(" to ") : "exact share"})</span>
    </span>
  );
}

export interface PlotRow extends Estimate {
  /** Rows of one group share its name, which is written once. */
  group?: string;
  /** Written under the group's name. */
  note?: string;
  label: string;
  /** Drawn hollow: a figure that is there only for comparison. */
  faint?: boolean;
  tone?: Tone;
}

export interface Threshold {
  value: number;
  label: string;
  /** The side that is shaded. */
  failing: "below" | "above";
}

interface PlotProps {
  rows: PlotRow[];
  thresholds?: Threshold[];
  /** A dashed line for comparison, such as no difference. */
  reference?: number;
  unit?: Unit;
}

type Scale = ReturnType<typeof scaleLinear<number>>;

const ROW_HEIGHT = 34;
/** Past this, the axis stays in view while the rows scroll. */
const LONG_PLOT_ROWS = 15;
const INSET = 18;
const PIXELS_PER_TICK = 90;

/** Estimates as dots on their 95% intervals. Each row also states its figures, so the drawing is hidden from screen readers. */
export function IntervalPlot({ rows, thresholds = [], reference, unit = "%" }: PlotProps) {
  const { ref, width } = useElementSize<HTMLDivElement>();
  const marks = thresholds.map(({ value }) => value);
  const range = [INSET, Math.max(width - INSET, INSET)];
  const scale = scaleLinear<number>({ domain: domainOf(rows, marks.concat(reference ?? []), unit), range });
  const longestLabel = Math.max(0, ...rows.map(({ group = "", label }) => group.length + label.length));
  const ticks = scale.ticks(Math.max(width / PIXELS_PER_TICK, 2));
  return (
    <div
      className="plot"
      data-long={rows.length > LONG_PLOT_ROWS}
      style={{ "--label-characters": longestLabel } as CSSProperties}
    >
      {thresholds.map(({ value, label }) => (
        <div key={label} className="plot-threshold">
          <span
            style={scale(value) < width / 2 ? { left: scale(value) } : { right: width - scale(value) }}
            data-side={scale(value) < width / 2 ? "left" : "right"}
          >
            {label}
          </span>
        </div>
      ))}
      {rows.map((row, position) => (
        <div key={`${row.group} ${row.label}`} className="plot-row" data-tone={row.tone} data-faint={row.faint}>
          <div className="plot-label">
            {row.group !== rows[position - 1]?.group ? (
              <strong title={row.group}>{row.group}</strong>
            ) : (
              <small>{row.note}</small>
            )}
            <span title={row.label}>{row.label}</span>
          </div>
          <svg height={ROW_HEIGHT} aria-hidden="true">
            <GridColumns scale={scale} tickValues={ticks} height={ROW_HEIGHT} className="plot-grid" />
            {thresholds.map((threshold) => (
              <ThresholdLine key={threshold.label} scale={scale} {...threshold} />
            ))}
            {reference !== undefined && (
              <Line
                className="plot-mark"
                x1={scale(reference)}
                x2={scale(reference)}
                y2={ROW_HEIGHT}
                strokeDasharray="3 3"
              />
            )}
            <Whiskers scale={scale} {...row} />
          </svg>
          <div className="plot-figure">
            <Figure {...row} unit={unit} thresholds={marks} />
          </div>
        </div>
      ))}
      <div ref={ref} className="plot-axis">
        <svg height={24} aria-hidden="true">
          <AxisBottom
            scale={scale}
            tickValues={ticks}
            tickLength={4}
            tickFormat={(tick) => exactHundredths(Number(tick)) + (unit === "%" ? unit : "")}
          />
        </svg>
      </div>
    </div>
  );
}

/** Every interval and threshold with some room around, within what the unit can take. */
export function domainOf(rows: Estimate[], marks: number[], unit: Unit): [number, number] {
  const points = [...marks, ...rows.flatMap(({ value, ci }) => ci ?? value ?? [])];
  if (points.length === 0) return [0, 1];
  const [least, most] = [Math.min(...points), Math.max(...points)];
  const room = Math.max((most - least) * 0.15, 0.02);
  return [Math.max(least - room, unit === "%" ? 0 : -1), Math.min(most + room, 1)];
}

function ThresholdLine({ scale, value, failing }: Threshold & { scale: Scale }) {
  const x = scale(value);
  const [start = 0, end = 0] = scale.range();
  const [from, to] = failing === "below" ? [start, x] : [x, end];
  return (
    <>
      <Bar className="plot-failing" x={from} width={to - from} height={ROW_HEIGHT} />
      <Line className="plot-mark" from={{ x, y: 0 }} to={{ x, y: ROW_HEIGHT }} />
    </>
  );
}

function Whiskers({ scale, value, ci }: Estimate & { scale: Scale }) {
  if (value === null) return null;
  const y = ROW_HEIGHT / 2;
  const [lower, upper] = (ci ?? [value, value]).map((end) => scale(end));
  return (
    <g className="plot-estimate">
      <Line from={{ x: lower, y }} to={{ x: upper, y }} />
      <Line from={{ x: lower, y: y - 5 }} to={{ x: lower, y: y + 5 }} />
      <Line from={{ x: upper, y: y - 5 }} to={{ x: upper, y: y + 5 }} />
      <Circle cx={scale(value)} cy={y} r={5} />
    </g>
  );
}
