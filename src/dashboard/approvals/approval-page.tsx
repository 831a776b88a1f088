import { Button, Group, Stack } from "@mantine/core";
import { Link } from "wouter";
import type { Approval, Template } from "../../client/index.ts";
import { useGet } from "../data/queries.ts";
import { useReportHref } from "../report/address.ts";
import { Decision } from "../report/decision.tsx";
import { PdfButton } from "../report/downloads.tsx";
import { Findings } from "../report/findings.tsx";
import { runKind, runTitle, warningsOf } from "../report/wording.ts";
import { TemplateDiff } from "../templates/template-diff.tsx";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Banner, Warnings } from "../ui/status.tsx";
import { ReviewPanel } from "./review-panel.tsx";

export function ApprovalPage({ id }: { id: string }) {
  const { data: approval, error } = useGet("/v1/approvals/{id}", { params: { id } });
  const template = useGet("/v1/templates/{id}", approval ? { params: { id: approval.template_id } } : null);
  const data = approval && template.data && { approval, template: template.data };
  const title = data ? `Publish ${data.template.name}, version ${data.approval.template_version}` : "Approval";
  return (
    <Page title={title} back={["Approvals", "/approvals"]}>
      <Loaded query={{ data, error: error ?? template.error }}>{(loaded) => <Review {...loaded} />}</Loaded>
    </Page>
  );
}

function Review({ approval, template }: { approval: Approval; template: Template }) {
  const { status, template_version: version, run_id } = approval;
  const base = status === "pending" ? template.published_version : approval.published_version_at_decision;
  const about =
    base === null
      ? "No version was published before it."
      : `Against version ${base}, the published one${status === "pending" ? "" : " at the time"}.`;
  return (
    <div className="with-aside">
      <Stack>
        <Warnings warnings={approval.warnings} />
        <Section title="The change" about={about}>
          <TemplateDiff id={template.id} base={base} version={version} />
        </Section>
        {run_id ? (
          <Report runId={run_id} told={approval.warnings} />
        ) : (
          <Banner name="Decision" tone="warning" label="No report">
            No test of this version came with the request.
          </Banner>
        )}
      </Stack>
      <ReviewPanel approval={approval} />
    </div>
  );
}

/** `told` are the warnings that the page already shows. */
function Report({ runId, told }: { runId: string; told: Approval["warnings"] }) {
  const query = useGet("/v1/evals/{id}", { params: { id: runId } });
  const href = useReportHref()(runId);
  return (
    <Loaded query={query}>
      {(run) => (
        <>
          <Decision run={run} />
          <Warnings warnings={warningsOf(run).filter(({ code }) => !told.some((warning) => warning.code === code))} />
          <Group gap="xs" justify="space-between">
            <span className="dimmed">{`${runTitle(run)} · ${runKind(run)}`}</span>
            <Group gap="xs">
              <Button component={Link} href={href} variant="default" size="xs">
                Full report and samples
              </Button>
              <PdfButton runId={runId} />
            </Group>
          </Group>
          {run.results && <Findings run={run} results={run.results} checks={run.gate_result?.checks ?? []} />}
        </>
      )}
    </Loaded>
  );
}
