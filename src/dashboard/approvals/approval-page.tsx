import { Button, Group, Stack, Text, Textarea } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import type { Approval, Party, Readiness, Run, Template } from "../../client/index.ts";
import { pollInterval, useAction, useAll, useGet } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { Decision } from "../report/decision.tsx";
import { PdfButton } from "../report/downloads.tsx";
import { Plots } from "../report/plots.tsx";
import { runKind, runTitle, warningsOf } from "../report/wording.ts";
import { useSession } from "../session/session.ts";
import { TemplateDiff } from "../templates/template-diff.tsx";
import { citesOlderRun, SuiteReadiness, useReadiness } from "../templates/template-page.tsx";
import { DownloadButton, GuardedButton } from "../ui/buttons.tsx";
import { ApiText, ErrorMessage, Warnings } from "../ui/errors.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { useName } from "../ui/pickers.tsx";
import { Banner, Notice, Status } from "../ui/status.tsx";
import { APPROVAL_STATUS } from "./approvals-page.tsx";

export function ApprovalPage({ id }: { id: string }) {
  const live = { refetchInterval: pollInterval(false) };
  const { data: approval, error } = useGet("/v1/approvals/{id}", { params: { id } }, live);
  const template = useGet("/v1/templates/{id}", approval ? { params: { id: approval.template_id } } : null, live);
  const title =
    approval && template.data ? `Publish ${template.data.name}, version ${approval.template_version}` : "Approval";
  // The first diff that is shown must not come from the cache.
  const data =
    approval && template.isFetchedAfterMount && template.data ? { approval, template: template.data } : undefined;
  return (
    <Page title={title} back={["Approvals", "/approvals"]}>
      <Loaded query={{ data, error: error ?? template.error }}>{(loaded) => <Review {...loaded} />}</Loaded>
    </Page>
  );
}

interface ReviewProps {
  approval: Approval;
  template: Template;
}

function Review({ approval, template }: ReviewProps) {
  const { status, template_version: version, run_id } = approval;
  const base = status === "pending" ? template.published_version : approval.published_version_at_decision;
  const about =
    base === null
      ? "No version was published before it."
      : `${base > version ? "A rollback from" : "Against"} version ${base}, the published one${status === "pending" ? "" : " at the time"}.`;
  const run = useGet("/v1/evals/{id}", run_id ? { params: { id: run_id } } : null);
  return (
    <div className="with-aside">
      <Stack>
        <ErrorMessage error={run.error} />
        {(run.data || !run_id) && <Headline approval={approval} run={run.data} />}
        <Warnings warnings={approval.warnings} />
        <Section title="The change" about={about}>
          <TemplateDiff id={template.id} base={base} version={version} />
        </Section>
        {run.data && <Report run={run.data} shown={approval.warnings} />}
      </Stack>
      <ReviewPanel approval={approval} template={template} />
    </div>
  );
}

/** The decision of the request's own run, unless something else that is known about the version outweighs it. */
function Headline({ approval, run }: { approval: Approval; run: Run | undefined }) {
  const { status, template_id, template_version, template_digest } = approval;
  const readiness = useReadiness(template_id, template_version);
  const rejected = useAll("/v1/approvals", { query: { template_id, status: "rejected" } });
  const ownDecision = run ? (
    <Decision run={run} />
  ) : (
    <Banner name="Decision" tone="warning" label="No report">
      No test of this version came with the request.
    </Banner>
  );
  if (status === "approved") return ownDecision;
  if (!readiness.data || !rejected.data)
    return <Loaded query={{ data: undefined, error: readiness.error ?? rejected.error }}>{() => null}</Loaded>;

  // The same messages may have been saved again under a new version number.
  const rejections = rejected.data.filter((earlier) => earlier.template_digest === template_digest);
  const hasPassed = run?.gate_result?.pass === true;
  const hasFailingSuite = readiness.data.suites.some(({ blocker }) => blocker) && (hasPassed || !run);
  const blockers = hasFailingSuite || (hasPassed && !readiness.data.ready) ? readiness.data.blockers : [];
  if (blockers.length === 0 && rejections.length === 0) return ownDecision;
  const label = [
    status === "rejected" ? "Rejected" : rejections.length > 0 && "Rejected before",
    blockers.length > 0 && "Does not pass every suite",
  ];
  return (
    <Banner name="Decision" tone="bad" label={label.filter(Boolean).join(". ")}>
      {rejections.map(({ id, approver, decided_at, comment, template_version: version }) => (
        <Text key={id}>
          {approver?.actor} rejected these messages as version {version}, {moment(decided_at ?? "")}
          {comment ? `: “${comment}”` : "."}
        </Text>
      ))}
      {blockers.map((blocker) => (
        <Text key={blocker}>
          <ApiText text={blocker} />
        </Text>
      ))}
      <Text c="dimmed">
        {run
          ? `The one report that came with the request ${hasPassed ? "passed at the time" : "did not pass"}.`
          : "No report came with the request."}
      </Text>
    </Banner>
  );
}

/** Leaves out the warnings in `shown`, which the page already has. */
function Report({ run, shown }: { run: Run; shown: Approval["warnings"] }) {
  const href = useReportHref()(run.id);
  return (
    <>
      <Warnings warnings={warningsOf(run).filter(({ code }) => !shown.some((warning) => warning.code === code))} />
      <Group gap="xs" justify="space-between">
        <span className="dimmed">{`${runTitle(run)} · ${runKind(run)}`}</span>
        <Group gap="xs">
          <Button component={Link} href={href} variant="default" size="xs">
            Full report and samples
          </Button>
          <PdfButton runId={run.id} />
        </Group>
      </Group>
      {run.results && <Plots run={run} results={run.results} checks={run.gate_result?.checks ?? []} />}
    </>
  );
}

function ReviewPanel({ approval, template }: ReviewProps) {
  const { api } = useSession();
  const { id, status, requester, approver, decided_at } = approval;
  const facts = {
    Project: useName(approval.project_id),
    Author: approval.author,
    Requester: <Who {...requester} at={approval.created_at} />,
    Reviewer: approver && decided_at && <Who {...approver} at={decided_at} />,
    Comment: approval.comment,
  };
  return (
    <Section title="Review" actions={<Status {...APPROVAL_STATUS[status]} />}>
      <Facts facts={facts} />
      {status === "pending" && <ReviewForm approval={approval} template={template} />}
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

function ReviewForm({ approval, template: { published_version: published } }: ReviewProps) {
  const { id, author, requester, template_id, template_version } = approval;
  const { api, workspace, can } = useSession();
  const [comment, setComment] = useState("");
  /** The published version in the diff that the reviewer has read. */
  const [reviewed, setReviewed] = useState(published);
  const readiness = useReadiness(template_id, template_version);
  const decide = useAction(async (choice: "approve" | "reject") => {
    const [params, body] = [{ id }, { comment: comment.trim() || undefined }];
    if (choice === "reject") return api.post("/v1/approvals/{id}/reject", { params, body });
    return api.post("/v1/approvals/{id}/approve", { params, body: { ...body, published_version: reviewed } });
  });

  const isOwn = [author, requester.actor].some((actor) => actor.toLowerCase() === workspace.caller.actor.toLowerCase());
  const ownReason = isOwn && "You wrote this version or asked to publish it, so someone else must approve it.";
  const isUnread = published !== reviewed;
  const disabledReason = ownReason || whyNotApprovable(approval, published, readiness.data);
  const button = (choice: "approve" | "reject") => ({
    scope: "approve" as const,
    loading: decide.isPending && decide.variables === choice,
    onClick: () => decide.run(choice),
  });
  return (
    <>
      <Loaded query={readiness}>{(suites) => <SuiteReadiness {...suites} />}</Loaded>
      {readiness.data && citesOlderRun(approval, readiness.data) && (
        <Notice>A suite has run since this was requested. The report on this page is not of that run.</Notice>
      )}
      {disabledReason && <Notice tone="info">{disabledReason}</Notice>}
      {can("approve") && (
        <Textarea
          label="Comment"
          placeholder="Optional"
          value={comment}
          onChange={({ target }) => setComment(target.value)}
        />
      )}
      {isUnread ? (
        <Notice role="alert">
          Version {published} went live while this page was open. The change is now shown against it.
          <Button
            variant="default"
            size="xs"
            display="block"
            mt="xs"
            onClick={() => {
              decide.reset();
              setReviewed(published);
            }}
          >
            I have read the new change
          </Button>
        </Notice>
      ) : (
        <ErrorMessage error={decide.error} />
      )}
      <Group gap="xs">
        <GuardedButton
          {...button("approve")}
          disabledReason={disabledReason || (isUnread && "Read the new change first.")}
          flex={1}
        >
          Approve and publish
        </GuardedButton>
        <GuardedButton {...button("reject")} disabledReason={ownReason} variant="default">
          Reject
        </GuardedButton>
      </Group>
    </>
  );
}

/** What the server would refuse an approval for. */
function whyNotApprovable(approval: Approval, published: number | null, readiness?: Readiness): string | false {
  const { template_version, published_version_at_request, evals_required } = approval;
  if (published !== null && published > template_version && published !== published_version_at_request) {
    return `Version ${published} went live after this was requested. To roll back, make a new request.`;
  }
  const isBlocked = readiness?.ready === false && (evals_required || readiness.evals_required);
  return isBlocked && "This project publishes only what its suites have passed.";
}
