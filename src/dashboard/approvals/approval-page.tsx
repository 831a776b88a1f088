import { Button, Group, Stack, Textarea } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import type { Approval, Party, Template } from "../../client/index.ts";
import { useAction, useGet } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { Decision } from "../report/decision.tsx";
import { PdfButton } from "../report/downloads.tsx";
import { Plots } from "../report/plots.tsx";
import { runKind, runTitle, warningsOf } from "../report/wording.ts";
import { useSession } from "../session/session.ts";
import { TemplateDiff } from "../templates/template-diff.tsx";
import { SuiteReadiness } from "../templates/template-page.tsx";
import { DownloadButton, GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/error-message.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Banner, Notice, Status, Warnings } from "../ui/status.tsx";
import { APPROVAL_STATUS } from "./approvals-page.tsx";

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
          <Report runId={run_id} shown={approval.warnings} />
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

/** Leaves out the warnings in `shown`, which the page already has. */
function Report({ runId, shown }: { runId: string; shown: Approval["warnings"] }) {
  const query = useGet("/v1/evals/{id}", { params: { id: runId } });
  const href = useReportHref()(runId);
  return (
    <Loaded query={query}>
      {(run) => (
        <>
          <Decision run={run} />
          <Warnings warnings={warningsOf(run).filter(({ code }) => !shown.some((warning) => warning.code === code))} />
          <Group gap="xs" justify="space-between">
            <span className="dimmed">{`${runTitle(run)} · ${runKind(run)}`}</span>
            <Group gap="xs">
              <Button component={Link} href={href} variant="default" size="xs">
                Full report and samples
              </Button>
              <PdfButton runId={runId} />
            </Group>
          </Group>
          {run.results && <Plots run={run} results={run.results} checks={run.gate_result?.checks ?? []} />}
        </>
      )}
    </Loaded>
  );
}

function ReviewPanel({ approval }: { approval: Approval }) {
  const { api } = useSession();
  const { id, status, requester, approver, decided_at } = approval;
  const facts = {
    Author: approval.author,
    Requester: <Who {...requester} at={approval.created_at} />,
    Reviewer: approver && decided_at && <Who {...approver} at={decided_at} />,
    Comment: approval.comment,
  };
  return (
    <Section title="Review" actions={<Status {...APPROVAL_STATUS[status]} />}>
      <Facts facts={facts} />
      {status === "pending" && <ReviewForm {...approval} />}
      {status === "approved" && approval.run_id && (
        <DownloadButton
          filename={`${id}.evidence.json`}
          fetchFile={() => api.raw("get", "/v1/approvals/{id}/evidence", { params: { id } })}
        >
          Evidence for an auditor
        </DownloadButton>
      )}
    </Section>
  );
}

function Who({ actor, key_issued_by, at }: Party & { at: string }) {
  return <Captioned caption={`${moment(at)}\nKey issued by ${key_issued_by}`}>{actor}</Captioned>;
}

function ReviewForm({ id, author, requester, template_id, template_version: version }: Approval) {
  const { api, workspace, can } = useSession();
  const [comment, setComment] = useState("");
  const readiness = useGet("/v1/templates/{id}/readiness", { params: { id: template_id }, query: { version } });
  const decide = useAction((choice: "approve" | "reject") =>
    api.post(`/v1/approvals/{id}/${choice}`, { params: { id }, body: { comment: comment.trim() || undefined } }),
  );
  const isOwn = [author, requester.actor].some((actor) => actor.toLowerCase() === workspace.caller.actor.toLowerCase());
  const disabledReason = isOwn && "You wrote this version or asked to publish it, so someone else must approve it.";
  const button = (choice: "approve" | "reject") => ({
    scope: "approve" as const,
    loading: decide.isPending && decide.variables === choice,
    onClick: () => decide.isPending || decide.mutate(choice),
  });
  return (
    <>
      <Loaded query={readiness}>{(suites) => <SuiteReadiness {...suites} />}</Loaded>
      {disabledReason && <Notice tone="info">{disabledReason}</Notice>}
      {can("approve") && (
        <Textarea
          label="Comment"
          placeholder="Optional"
          value={comment}
          onChange={({ target }) => setComment(target.value)}
        />
      )}
      <ErrorMessage error={decide.error} />
      <Group gap="xs">
        <GuardedButton {...button("approve")} disabledReason={disabledReason} flex={1}>
          Approve and publish
        </GuardedButton>
        <GuardedButton {...button("reject")} variant="default">
          Reject
        </GuardedButton>
      </Group>
    </>
  );
}
