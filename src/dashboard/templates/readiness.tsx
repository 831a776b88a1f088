import { Text } from "@mantine/core";
import { Link } from "wouter";
import type { Readiness } from "../../client/index.ts";
import { useReportHref } from "../report/address.ts";
import { NamedLink } from "../ui/named-link.tsx";
import { Notice } from "../ui/status.tsx";

/** Whether each suite of the template vouches for a version today. */
export function SuiteStandings({ suites, blockers }: Readiness) {
  const reportHref = useReportHref();
  const others = blockers.filter((blocker) => !suites.some((suite) => suite.blocker === blocker));
  return (
    <>
      {suites.map(({ suite_id, run_id, blocker }) => (
        <Notice key={suite_id} tone={blocker ? "warning" : "good"}>
          <NamedLink kind="suites" id={suite_id} />
          <Text>
            {blocker ?? "Passed this version."} {run_id && <Link href={reportHref(run_id)}>See the run</Link>}
          </Text>
        </Notice>
      ))}
      {others.map((blocker) => (
        <Notice key={blocker}>{blocker}</Notice>
      ))}
    </>
  );
}
