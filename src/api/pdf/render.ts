import { counted } from "../../core/gate/wording.ts";
import type { Report, SampleFailure } from "../../core/report/report.ts";
import type { Calibration, Interval, Trust } from "../../core/run/criterion.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import type { Metric } from "../../core/run/records.ts";
import type { ShownReport } from "../../publishing/suite-schema.ts";
import { listed, moment, percent, range, subjectOf, writeDecision } from "./decision.ts";
import { writeScores } from "./scores.ts";
import { BODY, COLORS, Sheet, SMALL, STRONG } from "./sheet.ts";

// Import this module lazily: it loads pdfkit and the fonts. Keep zod and drizzle out of its imports, because the bundler
// wraps all that a lazy module reaches in functions, and that slows every start.

const PARTS = [writeDecision, writeScores, writeFailures, writeJudges, writeSetup, writeLimits, writeEvidence];

/** The report as a document for a risk committee. The same report gives the same bytes. */
export function renderReport(report: ShownReport): Promise<Uint8Array> {
  const sheet = new Sheet(`Model evaluation report: ${report.suite_name}`, report.created_at);
  for (const write of PARTS) write(sheet, report);
  return sheet.finish(`Assay report ${report.id} · ${report.passed ? "passed" : "not passed"}`);
}

type Failure = ShownReport["sample_failures"][number];

const MAX_LINES = { prompt: 10, answer: 14, other: 6 };
const QUOTE = { ...BODY, size: 8, quoted: true };

const CONTENT_NOTES: Record<string, string> = {
  included: "They quote the cases, and may hold personal data.",
  not_requested: "Their text is not shown in this copy.",
  logging_disabled: "Their text is not shown, because request logging is off.",
  not_stored: "Their text was not kept, because request logging was off when the run started.",
  erased: "Their text has been erased.",
};

export function writeFailures(sheet: Sheet, { sample_failures, content_reason }: ShownReport): void {
  sheet.section("Sample failures");
  if (sample_failures.length === 0) {
    sheet.paragraph("No answer failed on any metric.");
    return;
  }
  sheet.paragraph(
    `These are examples, not all the failures. A fixed rule picks them: the earliest of each model and metric, with missed thresholds first. ${CONTENT_NOTES[content_reason]}`,
    SMALL,
  );
  const opening = sharedOpening(sample_failures.map(({ prompt }) => prompt ?? ""));
  if (opening) sheet.fact("Each prompt begins", { text: opening.trimEnd(), style: QUOTE, maxLines: MAX_LINES.answer });
  const shortened = sample_failures.map((failure) => ({ ...failure, prompt: failure.prompt?.slice(opening.length) }));
  for (const sameCase of Map.groupBy(shortened, ({ index }) => index).values()) writeCase(sheet, sameCase);
}

/** The whole lines with which all the prompts begin: a template's instructions, which would crowd out each case. */
function sharedOpening(prompts: string[]): string {
  const [first = "", ...others] = new Set(prompts);
  let length = 0;
  while (others.length > 0 && length < first.length && others.every((other) => other[length] === first[length]))
    length++;
  return first.slice(0, length).replace(/(?<=^|\n)[^\n]*$/, "");
}

/** The models of a suite all get the same prompt, so a case is shown once, with each answer that failed. */
function writeCase(sheet: Sheet, failures: Failure[]): void {
  const quote = (label: string, text: string | null | undefined, maxLines = MAX_LINES.other) => {
    if (typeof text === "string") sheet.fact(label, { text: text || "(empty)", style: QUOTE, maxLines });
  };
  const [{ source_id, prompt, expected, rubric }] = failures as [Failure];
  sheet.space(5);
  sheet.reserve(prompt ? 90 : 40);
  sheet.row([{ text: `Case ${source_id}`, style: STRONG }], { fill: COLORS.wash, padding: 3 });
  sheet.space(2);
  quote("Prompt", prompt, MAX_LINES.prompt);
  quote("Expected", expected);
  quote("Rubric", rubric);
  for (const [model, ofModel] of Map.groupBy(failures, (failure) => failure.model)) {
    const [{ served_by, answer }] = ofModel as [Failure];
    const name = served_by && served_by !== model ? `${model} (answered by ${served_by})` : model;
    sheet.reserve(prompt ? 50 : 0);
    const text = `${name}: ${ofModel.map(outcomeOf).join("; ")}`;
    sheet.row([{ text, style: { ...STRONG, size: 8, color: COLORS.fail } }], { padding: 2 });
    quote("Answer", answer, MAX_LINES.answer);
    for (const reason of new Set(ofModel.map((failure) => failure.reason))) quote("Reason given", reason);
  }
}

function outcomeOf({ outcome, metric, error }: SampleFailure): string {
  if (outcome === "failed") return `failed ${metric}`;
  return outcome === "truncated"
    ? `cut off, which counts against ${metric}`
    : `unscored on ${metric} (${error ?? "no verdict"})`;
}

const TRUST: Record<Trust, string> = {
  trusted: "Calibrated, and the score is corrected for its errors",
  stale: "Its calibration was too old to be trusted",
  under_measured: "Its calibration had too few labels to be trusted",
  no_signal: "Its calibration did not show it to be better than chance",
  unmeasured: "Not calibrated, so the metric has no score",
};

const LIMITS = [
  "The scores describe these cases. They hold for live use only as far as the cases resemble it.",
  "A threshold tests the score itself, or its interval if the score is corrected for a judge's errors. An answer that was incomplete or could not be scored is counted against the model.",
  "The intervals count cases with the same prompt as one group, and assume that the others are independent. Each case was answered once, and a model may answer differently on another try.",
  "A judge is itself a model, and errs. A correction takes people's labels as the truth, and assumes that the judge errs on these answers as it did on the labelled ones.",
  "Personal data is found by pattern: email addresses, phone numbers, payment cards, IBANs, US social security numbers, API secrets and the project's own terms. Other names and postal addresses are not detected.",
  "A provider can change a model without changing its name. The report shows how each behaved on the day of the run.",
];

export function writeJudges(sheet: Sheet, { metrics, assertions }: Report): void {
  sheet.section("What judged the answers");
  for (const metric of metrics) {
    sheet.fact(metric.name, judgeOf(metric));
    const prompt = metric.criterion?.judge_prompt;
    if (prompt) sheet.fact("", { text: `Its instructions: ${prompt}`, style: SMALL, maxLines: 12 });
    for (const { type, value } of metric.name === "assertions" ? assertions : []) {
      sheet.fact("", { text: `${type} ${JSON.stringify(value) ?? ""}`, style: SMALL, maxLines: 4 });
    }
  }
}

function judgeOf({ judge_model, criterion }: Metric): string {
  if (!judge_model) return "A fixed rule. No model took part, so there is nothing to calibrate.";
  if (!criterion)
    return `Model ${judge_model}, reading each case's rubric. Not calibrated: its verdicts are taken as they are.`;
  const { id, trust, calibration } = criterion;
  return `Model ${judge_model}, under criterion ${id}. ${TRUST[trust]}. ${calibration ? agreementOf(calibration) : ""}`;
}

function agreementOf({ tp, fn, tn, fp, tpr, tpr_ci, tnr, tnr_ci, calibrated_at }: Calibration): string {
  const rate = (value: number | null, ci: Interval | null) =>
    value === null || !ci ? "" : ` (${percent(value)}; interval ${range(ci)})`;
  return `On ${calibrated_at.slice(0, 10)} it passed ${tp} of ${counted(tp + fn, "answer")} labelled as passes${rate(tpr, tpr_ci)}, and failed ${tn} of ${tn + fp} labelled as failures${rate(tnr, tnr_ci)}.`;
}

export function writeSetup(sheet: Sheet, report: Report): void {
  const { suite_id, suite_version, routing_policy_id, region } = report;
  const routes = report.models.flatMap(({ model, route }) =>
    route.length > 0 && route[0] !== model ? `${model} tries ${route.join(", then ")}` : [],
  );
  sheet.section("What was tested");
  sheet.fact("Template", report.template_id ? subjectOf(report) : "None: the cases hold whole prompts");
  sheet.fact("Dataset", `${report.dataset_id}, ${counted(report.case_count, "case")}`);
  sheet.fact("Suite", `${suite_id}, run ${suite_version}`);
  sheet.fact("Attempt", `${report.attempt} at this ${report.staged ? "change" : "version"}`);
  sheet.fact("Run by", report.actor);
  sheet.fact(
    "Region",
    region === "global"
      ? "global (no restriction)"
      : `${region} (cases stored there, and sent only to models pinned there)`,
  );
  sheet.fact("Personal data", report.redact_pii ? "Replaced by placeholders before sending" : "Sent without redaction");
  sheet.fact("Routing policy", routing_policy_id ? `${routing_policy_id}: ${listed(routes)}` : "None was used");
  for (const pin of report.model_pins) sheet.fact(`Model ${pin.name}`, { text: pinText(pin), maxLines: 6 });
}

function pinText({ upstream_model, provider, base_url, region, params }: ModelPin): string {
  const settings = Object.keys(params).length > 0 ? `, with ${JSON.stringify(params)}` : "";
  return `${upstream_model} (${provider}${base_url ? ` at ${base_url}` : ""}, region ${region})${settings}`;
}

export function writeLimits(sheet: Sheet): void {
  sheet.section("Limits of the method");
  for (const limit of LIMITS) sheet.bullet(limit);
}

export function writeEvidence(sheet: Sheet, report: ShownReport): void {
  const digest = (label: string, text: string | null) =>
    text && sheet.fact(label, { text, style: { ...BODY, size: 8 } });
  sheet.reserve(220);
  sheet.section("Evidence");
  sheet.paragraph(
    "This PDF is not signed, but the audit log holds the SHA-256 digests below. The signed evidence of the run, or of an approval that cites this report, carries the same digests. From that file, the command “assay verify” recomputes every score without the server.",
  );
  sheet.fact("Report", `${report.id}, made by ${report.created_by} on ${moment(report.created_at)}`);
  sheet.fact("Run", report.run_id);
  digest("Run's claim digest", report.claim_digest);
  digest("Report digest", report.digest);
  digest("Template digest", report.template_digest);
  digest("Dataset digest", report.dataset_digest);
}
