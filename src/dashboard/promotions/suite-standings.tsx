import { Link } from "wouter";
import { type Approval, type Assay, orNull, type Readiness, type Report } from "../../client/index.ts";
import { pollInterval } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { useRunSuite } from "../suites/suite-pages.tsx";
import { GuardedButton } from "../ui/buttons.tsx";
import { ApiText, ErrorMessage, Warnings } from "../ui/errors.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";

export type Standings = Pick<Readiness, "suites" | "blockers">;

/** What a suite's run must try to speak for a change. */
export type Trial = { template_version: number } | { staged: true; routing_policy_id?: string };

const isRunning = (blocker: string | null) => Boolean(blocker?.includes("still running"));

/** Options for a query of standings, which is repeated quickly while a suite runs. */
export const WHILE_SUITES_RUN = {
  refetchInterval: ({ state }: { state: { data?: Partial<Standings> } }) =>
    pollInterval(state.data?.suites?.some(({ blocker }) => isRunning(blocker))),
};

/** Whether a version, a staged pin or a policy passes each suite that bears on it, as they are set now. */
export function SuiteStandings({ suites, blockers, trial }: Standings & { trial: Trial }) {
  const reportHref = useReportHref();
  const start = useRunSuite();
  const others = blockers.filter((blocker) => !suites.some((suite) => suite.blocker === blocker));
  const isVersion = "template_version" in trial;
  return (
    <>
      {suites.map(({ suite_id, run_id, blocker }) => (
        <Notice key={suite_id} tone={blocker ? (isRunning(blocker) ? "waiting" : "warning") : "good"}>
          {blocker ? (
            <ApiText text={blocker} />
          ) : (
            <>
              <NamedLink id={suite_id} /> passed this {isVersion ? "version" : "change"}.{" "}
              {run_id && <Link href={reportHref(run_id)}>See the run</Link>}
            </>
          )}
          {blocker && !isRunning(blocker) && (
            <GuardedButton
              scope="evals:write"
              variant="default"
              size="xs"
              display="block"
              mt="xs"
              loading={start.isPending && start.variables?.id === suite_id}
              onClick={() => start.run({ id: suite_id, ...trial })}
            >
              Run it on {isVersion ? `version ${trial.template_version}` : "this change"}
            </GuardedButton>
          )}
        </Notice>
      ))}
      <Warnings warnings={others.map((message) => ({ message }))} />
      <ErrorMessage error={start.error} />
    </>
  );
}

/**
 * The report to send with a request. If any suite did not pass, the reviewer gets that one's, so that another suite's
 * pass cannot hide it.
 */
export async function reportToCite(api: Assay, suites: Standings["suites"], isRelevant = (_: Report) => true) {
  for (const { run_id } of suites.toSorted((a, b) => Number(!a.blocker) - Number(!b.blocker))) {
    if (!run_id || (await api.evals.get(run_id).catch(orNull))?.status !== "DONE") continue;
    const report = await api.post("/v1/evals/runs/{id}/report", { params: { id: run_id } });
    if (isRelevant(report)) return report.id;
  }
  return undefined;
}

/** Whether a request came without the latest run of any suite, though there is one now. */
export function citesOlderRun({ run_id }: Approval, suites: Standings["suites"]): boolean {
  const latest = suites.flatMap((suite) => suite.run_id ?? []);
  return latest.length > 0 && !latest.includes(run_id ?? "");
}
