import { counted } from "../../../core/gate/wording.ts";
import type { Report } from "../../../core/report/schema.ts";
import type { Calibration, Interval, Trust } from "../../../core/run/criterion.ts";
import type { Metric } from "../../../core/run/frozen-run.ts";
import type { ModelPin } from "../../../core/run/model-pin.ts";
import type { ShownReport } from "../schema.ts";
import { BODY, type Sheet, SMALL } from "./sheet.ts";
import { listed, moment, percent, range, subjectOf } from "./wording.ts";

const TRUST: Record<Trust, string> = {
  trusted: "Calibrated, and the score is corrected for its errors",
  stale: "Its calibration was too old to be trusted",
  under_measured: "Its calibration had too few labels to be trusted",
  no_signal: "Its calibration did not show it to be better than chance",
  unmeasured: "Not calibrated, so the metric has no score",
};

const LIMITS = [
  "The scores describe these cases. They hold for live use only as far as the cases resemble it.",
  "A threshold tests the score itself, not its interval. An answer that was cut off or could not be scored is counted against the model.",
  "The intervals assume that the cases are independent. Each case was answered once, and a model may answer differently on another try.",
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
  sheet.fact("Attempt", `${report.attempt} at this version`);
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
