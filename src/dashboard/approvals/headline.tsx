import { Text } from "@mantine/core";
import type { Approval, Run } from "../../client/index.ts";
import { Decision } from "../report/decision.tsx";
import { ApiText } from "../ui/errors.tsx";
import { moment } from "../ui/format.ts";
import { Banner } from "../ui/status.tsx";
import { APPROVAL_STATUS } from "./approvals-page.tsx";

const NO_SUITE = "No suite with thresholds tests it now.";

/** The decision of the request's own run, unless something else that is known about the change outweighs it. */
export function Headline({ approval, run }: { approval: Approval; run: Run | undefined }) {
  const { status, kind, approver, decided_at, comment, suites = [], blockers = [], rejections = [] } = approval;
  const hasPassed = run ? run.gate_result?.pass === true : approval.report_passed;
  const report = (
    <Text c="dimmed">
      {hasPassed === null
        ? "No report came with the request."
        : `The one report that came with the request ${hasPassed ? "passed at the time" : "did not pass"}.`}
    </Text>
  );
  if (status === "rejected" || status === "withdrawn") {
    return (
      <Banner name="Decision" {...APPROVAL_STATUS[status]}>
        <Text>
          {deed(`${approver?.actor} ${status === "rejected" ? "rejected" : "withdrew"} it`, decided_at, comment)}
        </Text>
        {report}
      </Banner>
    );
  }

  const failures = suites.flatMap(({ blocker }) => blocker ?? []);
  const isUntested = status === "pending" && hasPassed && suites.length + blockers.length === 0;
  // A report that did not pass speaks for itself.
  const faults = hasPassed === false ? [] : [...new Set([...blockers, ...failures, ...(isUntested ? [NO_SUITE] : [])])];
  if (faults.length + rejections.length === 0) {
    if (run) return <Decision run={run} />;
    return (
      <Banner name="Decision" tone="warning" label="No report">
        No test of this version came with the request.
      </Banner>
    );
  }
  const fault =
    failures.length > 0 ? "Does not pass every suite" : isUntested ? "No longer tested" : "Cannot be approved";
  const label = [rejections.length > 0 && "Rejected before", faults.length > 0 && fault].filter(Boolean).join(". ");
  return (
    <Banner name="Decision" tone="bad" label={label}>
      {rejections.map(({ id, actor, decided_at, comment, template_version: version }) => (
        <Text key={id}>
          {deed(
            `${actor} rejected ${kind === "template" ? `these messages as version ${version}` : "the same change"}`,
            decided_at,
            comment,
          )}
        </Text>
      ))}
      {faults.map((text) => (
        <Text key={text}>
          <ApiText text={text} />
        </Text>
      ))}
      {report}
    </Banner>
  );
}

const deed = (what: string, at: string | null, comment: string | null) =>
  `${what}, ${moment(at ?? "")}${comment ? `: “${comment}”` : "."}`;
