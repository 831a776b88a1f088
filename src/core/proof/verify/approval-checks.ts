import { digestOf } from "../../digest.ts";
import { ApprovalRequest, decisionRecord, isSameActor, kindOfRequest, type Promotion } from "../../report/approval.ts";
import type { Report } from "../../report/report.ts";
import { buildReport } from "../../report/report.ts";
import { testedModels } from "../../results/tested-models.ts";
import { AUTO, pinIdentity } from "../../run/model-pin.ts";
import { expectedRuling } from "../../v1/rules.ts";
import { ApprovalSections } from "../approval-bundle.ts";
import type { AuditRow } from "../attestation.ts";
import { type Check, differences, type Evidence, provedRow, unless } from "./check.ts";
import { requireShape } from "./read.ts";
import { claimOf } from "./run-checks.ts";
import { replay } from "./spot-checks.ts";

const sectionsOf = ({ bundle }: Evidence) => requireShape(ApprovalSections, bundle);

function rowsOf({ approval, template, report }: ApprovalSections, rows: AuditRow[]) {
  return {
    written: provedRow({ rows }, template.version === 1 ? "template.created" : "template.version_added", template.id),
    reported: provedRow({ rows }, "report.created", report.id),
    requested: provedRow({ rows }, "approval.requested", approval.id),
    approved: provedRow({ rows }, "approval.approved", approval.id),
  };
}

/** Where the sections differ from their audit rows. Throws if a row is missing. The server checks this too. */
export function recordFailures(sections: ApprovalSections, rows: AuditRow[]): string[] {
  const { approval, template } = sections;
  const { digest, ...report } = sections.report;
  const { written, reported, requested, approved } = rowsOf(sections, rows);
  const against = (row: AuditRow, path: string, stated: unknown, logged: unknown) =>
    differences(stated, logged, path.split("."), `audit row ${row.seq}`);
  const { version, digest: loggedDigest } = written.data;
  const { promotion } = approval;
  const staged = promotion?.kind === "model" && provedRow({ rows }, "model.staged", promotion.subject);
  return [
    staged
      ? [
          against(staged, "approval.author", approval.author, staged.actor),
          against(staged, "approval.promotion", promotion, {
            ...promotion,
            staged_id: staged.data.staged_id,
            to: staged.data.pin,
            api_key_changed: staged.data.api_key_changed,
          }),
          unless(staged.seq < requested.seq, "The log has the pin staged after its promotion was requested."),
        ].flat()
      : [],
    against(written, "template", template, { ...template, version, digest: loggedDigest, actor: written.actor }),
    unless(
      template.messages === null || digestOf(template.messages) === template.digest,
      "The template's messages do not match its digest.",
    ),
    against(reported, "report.digest", digest, reported.data.report_digest),
    unless(digestOf(report) === digest, "The report does not match its digest."),
    against(requested, "approval", ApprovalRequest.parse(approval), requested.data),
    against(requested, "approval.requester.actor", approval.requester.actor, requested.actor),
    against(approved, "approval", decisionRecord(approval), approved.data),
    against(approved, "approval.approver.actor", approval.approver?.actor, approved.actor),
    against(approved, "approval.status", approval.status, "approved"),
  ].flat();
}

function records(evidence: Evidence) {
  const sections = sectionsOf(evidence);
  const { written, reported, requested, approved } = rowsOf(sections, evidence.rows);
  const ofRun = ["run.started", "run.finished"].map((type) => provedRow(evidence, type, evidence.bundle.run.id));
  const seqs = [written, ...ofRun, reported, requested, approved].map(({ seq }) => seq);
  return {
    proves: `The version was written, run, reported, requested and approved in that order, as rows ${seqs.join(", ")} record.`,
    failures: [
      ...recordFailures(sections, evidence.rows),
      ...unless(
        seqs.every((seq, position) => seq > (seqs[position - 1] ?? 0)),
        "The log does not have the version written, run, reported, requested and approved in that order.",
      ),
    ],
  };
}

function subject(evidence: Evidence) {
  const { approval, template, report } = sectionsOf(evidence);
  const { run } = evidence.bundle;
  const version = { template_id: template.id, template_version: template.version };
  const cited = { report_id: report.id, report_digest: report.digest, report_passed: report.passed, run_id: run.id };
  const approved = {
    ...version,
    ...cited,
    template_digest: template.digest,
    author: approval.promotion ? approval.author : template.actor,
    ...(approval.kind && { kind: kindOfRequest(approval) }),
  };
  const text = template.messages ? "whose messages are in the bundle" : "whose messages the bundle withholds";
  return {
    proves: `The run, the report and the approval are all of version ${template.version} of ${template.id}, ${text} (SHA-256 ${template.digest}).`,
    failures: [
      ...differences(approval, { ...approval, ...approved }, ["approval"], "the rest of the bundle"),
      ...differences(run, { ...run, ...version }, ["run"], "the template"),
      ...unless(
        approval.promotion !== undefined || !run.suite?.staged,
        "A staged run cannot vouch for publishing a version.",
      ),
    ],
  };
}

/** Whether the run called the very pin, or followed the very policy, that was promoted. */
function testedChange({ bundle: { run }, spec }: Evidence, promotion: Promotion): boolean {
  if (promotion.kind === "model") {
    const { subject: name, to } = promotion;
    const pin = spec.model_pins.find((each) => each.name === name);
    return (
      to.name === name &&
      pin !== undefined &&
      digestOf(pinIdentity(pin)) === digestOf(pinIdentity(to)) &&
      run.arms.some(({ route }) => route.includes(name))
    );
  }
  const { id, models, strategy } = promotion.to;
  const route = run.arms.find(({ model }) => model === AUTO)?.route ?? [];
  // A regional project leaves out the models that are pinned elsewhere, which the run does not list.
  const callable = run.region === "global" ? models : models.filter((name) => route.includes(name));
  const [tried, wanted] = [route, callable].map((names) => (strategy === "ordered" ? names : names.toSorted()));
  return (
    id === promotion.subject && run.routing_policy_id === id && route.length > 0 && digestOf(tried) === digestOf(wanted)
  );
}

function change(evidence: Evidence) {
  const { approval, template } = sectionsOf(evidence);
  const { promotion } = approval;
  if (!promotion) return { proves: "", failures: [] };
  const what =
    promotion.kind === "model"
      ? `model ${promotion.subject}, from ${promotion.from.provider} ${promotion.from.upstream_model} to ${promotion.to.provider} ${promotion.to.upstream_model}`
      : `routing policy ${promotion.subject} (${promotion.to.models.join(", ")}), in place of ${promotion.from?.id ?? "none"}`;
  const others = approval.checked_run_ids.filter((id) => id !== approval.run_id);
  const rest = others.length > 0 ? ` The approval also rests on ${others.join(", ")}, whose evidence is separate.` : "";
  const isAside =
    promotion.kind === "model" &&
    !testedModels(evidence.spec, evidence.tally).some(({ name }) => name === promotion.subject);
  const tested = isAside ? "only its place in auto's route, and not its answers," : "that";
  return {
    proves: `The approval promoted ${what}, and the run tested ${tested} with the published version.${rest}`,
    failures: [
      ...unless(testedChange(evidence, promotion), `The run did not test the promoted ${what}.`),
      ...unless(approval.evals_required, "A promotion is approved only under evals_required."),
      ...unless(
        approval.published_version_at_decision === template.version,
        "The run is not of the version that was published.",
      ),
    ],
  };
}

/** As with the gate, the reasons are covered by a digest and not recomputed. */
const withoutReasons = (report: Report) => ({
  ...report,
  checks: report.checks.map((check) => ({ ...check, reason: "" })),
});

function report(evidence: Evidence) {
  const { approval, template, report: digested } = sectionsOf(evidence);
  const { digest, ...stated } = digested;
  const { bundle, spec, tally, picker } = evidence;
  // A report that is cited must cover every spot check that was drawn before the approval.
  const approved = provedRow(evidence, "approval.approved", approval.id).seq;
  const drawn = (bundle.spot_checks?.records ?? []).filter(
    ({ id }) => provedRow(evidence, "spot_check.drawn", id).seq < approved,
  );
  const ruling = expectedRuling(bundle, spec, tally, stated, replay(evidence, drawn).summaries);
  const rebuilt = buildReport(claimOf(evidence), ruling, picker, {
    ...stated,
    template_digest: template.digest,
  });
  const wasRequired = approval.evals_required || approval.checked_run_ids.length > 0;
  return {
    proves: `Report ${stated.id} (SHA-256 ${digest}) follows from the run, and it ${rebuilt.passed ? "passed" : "did NOT pass"}, at attempt ${rebuilt.attempt}. The project ${wasRequired ? "required" : "did not require"} a pass.`,
    failures: [
      ...differences(
        withoutReasons(stated),
        withoutReasons({ ...rebuilt, format: stated.format }),
        ["report"],
        "the run",
      ),
      ...unless(
        !wasRequired || (rebuilt.passed && approval.checked_run_ids.includes(rebuilt.run_id)),
        "The project required passing evals, and the report is not of a passing run that the approval checked.",
      ),
    ],
  };
}

function actors(evidence: Evidence) {
  const { requester, approver, author, warnings, promotion } = sectionsOf(evidence).approval;
  if (!approver) throw new Error("The approval names no approver.");
  const [asked, agreed] = [requester, approver].map((party) => `${party.actor} (key issued by ${party.key_issued_by})`);
  const told = warnings.map(({ message }) => ` The request warned: ${message}`).join("");
  return {
    proves: `${asked} asked, and ${agreed} approved, who is neither the requester nor the ${promotion ? "change" : "version"}'s author.${told}`,
    failures: [
      ...unless(!isSameActor(approver.actor, requester.actor), "The approver is the actor who made the request."),
      ...unless(
        !isSameActor(approver.actor, author),
        `The approver is the actor who ${promotion ? "made the change" : "wrote the version"}.`,
      ),
    ],
  };
}

export const APPROVAL_CHECKS: Check[] = [records, subject, change, report, actors];
