import { Text } from "@mantine/core";
import { Link, useLocation } from "wouter";
import type { Readiness } from "../../client/index.ts";
import { pollInterval, useGet } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { Form } from "../ui/form.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { SuiteStandings } from "./readiness.tsx";

export function Publishing({ id, version, isPublished }: { id: string; version: number; isPublished: boolean }) {
  const query = useGet(
    "/v1/templates/{id}/readiness",
    { params: { id }, query: { version } },
    { refetchInterval: pollInterval(false) },
  );
  const { data: open } = useGet("/v1/approvals", { query: { template_id: id, status: "pending" } });
  const approval = open?.data.find(({ template_version }) => template_version === version);
  if (isPublished) return <Notice tone="info">Production uses this version.</Notice>;
  return (
    <Loaded query={query}>
      {(readiness) => (
        <>
          <SuiteStandings {...readiness} />
          {approval ? (
            <Notice tone="waiting">
              It is <Link href={`/approvals/${approval.id}`}>waiting for approval</Link>.
            </Notice>
          ) : (
            <PublishButton {...readiness} />
          )}
        </>
      )}
    </Loaded>
  );
}

function PublishButton({ template_id: id, version, dual_control, evals_required, ready, suites }: Readiness) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const label = dual_control ? "Request approval" : "Publish";

  /** The reviewer gets the report of a suite that objects, if one does, so that a pass cannot hide a failure. */
  async function reportId(): Promise<string | undefined> {
    for (const { run_id } of suites.toSorted((a, b) => Number(!a.blocker) - Number(!b.blocker))) {
      if (!run_id || (await api.evals.get(run_id)).status !== "DONE") continue;
      return (await api.post("/v1/evals/runs/{id}/report", { params: { id: run_id } })).id;
    }
    return undefined;
  }
  async function publish() {
    const reply = await api.post("/v1/templates/{id}/publish", {
      params: { id },
      body: { version, report_id: await reportId() },
    });
    if (reply.object === "assay.approval") navigate(`/approvals/${reply.id}`);
  }
  return (
    <DialogButton
      label={label}
      title={`Publish version ${version}?`}
      scope="evals:write"
      obstacle={evals_required && !ready && "This project publishes only what its suites have passed."}
    >
      {(close) => (
        <Form label={label} submit={publish} onDone={close}>
          <Text>
            {dual_control ? "Production will use it once someone else approves." : "Production will use it at once."}
          </Text>
          {!ready && <Notice>The suites do not vouch for this version. This project does not require them to.</Notice>}
        </Form>
      )}
    </DialogButton>
  );
}
