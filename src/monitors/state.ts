// From a period's gate to a monitor's state. Nothing here touches storage or the clock.

import { decideGate, type GateInput } from "../core/gate/decide.ts";
import type { Gate } from "../core/gate/schema.ts";
import { armName, counted, figure, gravest, quoted } from "../core/gate/wording.ts";
import { SILENT_PERIODS } from "../core/limits.ts";
import { millisecondsOf } from "../core/schemas/fields.ts";
import { type MonitorState, PeriodCheck } from "../core/schemas/monitors.ts";
import { STRICT } from "../core/stats/intervals.ts";
import type { MonitorStatus } from "../platform/schema/monitors.ts";

const CHECKS_KEPT = 20;

/** What one check of a monitor found. */
export interface Outcome {
  decision: Exclude<Gate["decision"], "pending">;
  /** Whether it fails at the strict level too. */
  failsStrictly: boolean;
  reason: string;
  /** A sentence for the webhook. `reason` is not sent, as it may quote a provider's error. */
  summary: string;
  checks: PeriodCheck[];
}

export function refusal(reason: string, summary = reason): Outcome {
  return { decision: "refused", failsStrictly: false, reason, summary, checks: [] };
}

/** Of a run that has ended. */
export function outcomeOf(run: GateInput): Outcome {
  const gate = decideGate(run);
  const decision = gate.decision === "pending" ? "refused" : gate.decision;
  const summary = summaryOf(run, gate);
  // A slice's value is a log's metadata, and the history outlives the logs and the run.
  const reason =
    decision !== "pass" && gravest(gate.checks)?.slice ? `${summary} Its run names the slice.` : gate.reason;
  return {
    decision,
    failsStrictly: decision === "fail" && decideGate({ ...run, level: STRICT }).decision === "fail",
    reason: run.error ? `Its run ended in an error (${run.error.code}): ${run.error.message}` : reason,
    summary,
    checks: gate.checks
      .filter(({ slice }) => slice === null)
      .slice(0, CHECKS_KEPT)
      .map((check) => PeriodCheck.parse(check)),
  };
}

function summaryOf({ status, error, tally }: GateInput, { decision, checks }: Gate): string {
  if (error) return `Its run ended in an error (${error.code}).`;
  if (status === "CANCELLED") return "Its run was cancelled.";
  const samples = counted(tally?.sample_count ?? 0, "sample");
  if (decision === "pass") return `Its gate passed on ${samples}.`;
  const { score, model = "", slice, actual = null, required = 0, check } = gravest(checks) ?? {};
  if (decision !== "fail" || actual === null) return `Its gate was ${decision} on ${samples}.`;
  const where = slice ? ` in a slice of ${quoted(slice.key)}` : "";
  return `Its gate failed on ${samples}: ${quoted(score ?? "")} is ${figure(actual, required)} for ${armName(model)}${where}, and ${check === score ? "its bound" : check} is ${required}.`;
}

export function firstStatus(at: string): MonitorStatus {
  const reason = "No period has been measured yet.";
  return { state: "unknown", reason, state_since: at, alerting_since: null, measured_at: null, failed_last: false };
}

export function inState(status: MonitorStatus, state: MonitorState, reason: string, at: string): MonitorStatus {
  return { ...status, state, reason, state_since: state === status.state ? status.state_since : at };
}

/**
 * A gate at its threshold fails 1 period in 40 by chance, so an alert takes a strict failure, or two in a row.
 * A refusal says nothing about the traffic, so it ends neither an alert nor a row of failures.
 */
export function statusAfter(status: MonitorStatus, outcome: Outcome, at: string): MonitorStatus {
  const { decision, failsStrictly, reason } = outcome;
  if (decision === "refused") return inState(status, "broken", reason, at);

  const failed = decision === "fail";
  const alerts = failed && (failsStrictly || status.failed_last);
  const alerting_since = decision === "pass" ? null : (status.alerting_since ?? (alerts ? at : null));
  const measured = { ...status, alerting_since, measured_at: at, failed_last: failed };
  if (alerting_since)
    return inState(measured, "alerting", failed ? reason : `Only a pass ends an alert. ${reason}`, at);
  if (decision === "pass") return inState(measured, "ok", reason, at);
  return inState(measured, "unknown", failed ? `It alerts if the next period fails too. ${reason}` : reason, at);
}

/** A pass speaks for three periods. This is decided when it is read, so that it holds even if the cron has stopped. */
export function statusAt(status: MonitorStatus, every: string, at: string): MonitorStatus {
  const expiry = new Date(Date.parse(status.measured_at ?? at) + SILENT_PERIODS * millisecondsOf(every)).toISOString();
  if (status.state !== "ok" || at < expiry) return status;
  const reason = `Nothing has been measured for ${SILENT_PERIODS} periods, since a pass at ${status.measured_at}. If traffic is light, lengthen every.`;
  return inState(status, "unknown", reason, expiry);
}

/** Whether the webhook is told of this change. */
export function isNews(before: MonitorState, after: MonitorState): boolean {
  return before !== after && [before, after].some((state) => state === "alerting" || state === "broken");
}
