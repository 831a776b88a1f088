import type { PromotionCheck } from "../../core/gate/schema.ts";
import type { Report } from "../../core/report/report.ts";
import type { Interval } from "../../core/run/criterion.ts";
import { meaningOf, percent, range, requirement } from "./decision.ts";
import { BODY, type Cell, COLORS, FINE, type Sheet, SMALL, STRONG } from "./sheet.ts";
import { plainLine } from "./typesetter.ts";

const WIDTHS = { model: 96, score: 50, interval: 100, chart: 142, scored: 42, result: 57 };
const AXIS = { offset: WIDTHS.model + WIDTHS.score + WIDTHS.interval + 10, length: WIDTHS.chart - 24 };
const ROW = { height: 12.6, padding: 3 };
const RESULTS = { pass: "Met", fail: "Missed", underpowered: "Unproven", refused: "Unproven" };

export function writeScores(sheet: Sheet, report: Report): void {
  sheet.section("Scores against thresholds");
  sheet.paragraph(
    "The dot is the score, and the bar its 95% interval: the range in which the rate on all such cases plausibly lies. The dashed line is the threshold, and the shaded side meets it.",
    SMALL,
  );
  for (const { name } of report.metrics) writeMetric(sheet, report, name);
}

function writeMetric(sheet: Sheet, report: Report, metric: string): void {
  const checks = report.checks.filter((check) => check.metric === metric);
  const title = `${metric}: ${checks[0] ? `must be ${requirement(checks[0])}` : "no threshold"}`;
  sheet.space(6);
  sheet.reserve(60 + Math.min(report.models.length, 4) * (ROW.height + 2 * ROW.padding));
  sheet.row([{ text: title, style: STRONG }]);
  const leftOut = Object.values(report.counts)[0]?.[metric]?.left_out ?? 0;
  const scope =
    leftOut > 0 ? ` It does not apply to ${leftOut} of the ${report.case_count} cases, which are left out.` : "";
  sheet.row([{ text: meaningOf(metric) + scope, style: SMALL }], { padding: 1 });
  writeHeader(sheet);
  sheet.onPage = () => {
    sheet.row([{ text: `${title} (continued)`, style: STRONG }]);
    writeHeader(sheet);
  };
  for (const { model } of report.models) {
    const check = checks.find((each) => each.model === model);
    writeScore(sheet, report, model, metric, check);
  }
  sheet.onPage = null;
  const unproven = checks.filter(({ decision }) => RESULTS[decision] === RESULTS.refused);
  for (const reason of new Set(unproven.map(({ reason }) => reason))) {
    sheet.row([{ text: `Unproven: ${reason}`, style: SMALL }], { padding: 2 });
  }
}

function cellsOf(texts: Record<keyof typeof WIDTHS, string>, style = BODY, resultStyle = style): Cell[] {
  return (Object.keys(WIDTHS) as (keyof typeof WIDTHS)[]).map((column) => ({
    text: texts[column],
    width: WIDTHS[column],
    style: column === "result" ? resultStyle : style,
    alignRight: column !== "model",
  }));
}

function writeHeader(sheet: Sheet): void {
  const titles = {
    model: "Model",
    score: "Score",
    interval: "95% interval",
    chart: "",
    scored: "Scored",
    result: "Result",
  };
  const decorate = (left: number, top: number) => {
    for (const share of [0, 0.5, 1]) {
      const label = `${share * 100}%`;
      const x = left + AXIS.offset + share * AXIS.length - label.length * 2.5;
      sheet.typesetter.draw(plainLine(label), FINE, x, top + 1, AXIS.length);
    }
  };
  sheet.row(cellsOf(titles, FINE), { padding: 2, ruled: true, decorate });
}

function writeScore(sheet: Sheet, report: Report, model: string, metric: string, check: PromotionCheck | undefined) {
  const score = report.scores[model]?.[metric] ?? null;
  const ci = report.intervals[model]?.[metric] ?? null;
  const { scored = 0, unscored = 0 } = report.counts[model]?.[metric] ?? {};
  const color = check ? (check.pass ? COLORS.pass : COLORS.fail) : COLORS.muted;
  const texts = {
    model,
    score: score === null ? "none" : percent(score, check),
    interval: ci ? range(ci) : "none",
    chart: "",
    scored: unscored > 0 ? `${scored} of ${scored + unscored}` : String(scored),
    result: check ? RESULTS[check.decision] : "–",
  };
  const decorate = (left: number, top: number) => {
    const x = (share: number) => left + AXIS.offset + share * AXIS.length;
    drawScale(sheet.document, x, top, check);
    if (score !== null && ci) drawEstimate(sheet.document, x, top + ROW.height / 2, score, ci, color);
  };
  sheet.row(cellsOf(texts, BODY, { ...STRONG, color }), { padding: ROW.padding, ruled: true, decorate });
}

type Scale = (share: number) => number;

function drawScale(document: PDFKit.PDFDocument, x: Scale, top: number, check: PromotionCheck | undefined): void {
  const band = (from: number, to: number) => document.rect(x(from), top, x(to) - x(from), ROW.height);
  band(0, 1).fill(COLORS.wash);
  if (!check) return;
  band(check.min ?? 0, check.max ?? 1).fill("#c6e5d0");
  for (const bound of [check.min, check.max]) {
    if (bound === null) continue;
    document.moveTo(x(bound), top - ROW.padding).lineTo(x(bound), top + ROW.height + ROW.padding);
    document.lineWidth(0.7).dash(1.5, { space: 1.5 }).stroke(COLORS.ink).undash();
  }
}

function drawEstimate(document: PDFKit.PDFDocument, x: Scale, y: number, score: number, ci: Interval, color: string) {
  document.moveTo(x(ci[0]), y).lineTo(x(ci[1]), y);
  for (const end of ci) document.moveTo(x(end), y - 3).lineTo(x(end), y + 3);
  document.lineWidth(1).stroke(color);
  document.circle(x(score), y, 2.2).fill(color);
}
