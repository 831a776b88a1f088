import { Button, Group, Textarea } from "@mantine/core";
import { useState } from "react";
import type { Approval, Party } from "../../client/index.ts";
import { useAction } from "../data.ts";
import { citesOlderRun, SuiteStandings, type Trial } from "../promotions/suite-standings.tsx";
import { useSession } from "../session/session.ts";
import { ConfirmButton, DownloadButton, GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/errors.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Facts, Section } from "../ui/layout.tsx";
import { useName } from "../ui/pickers.tsx";
import { Notice, Status } from "../ui/status.tsx";
import { APPROVAL_STATUS } from "./approvals-page.tsx";

export interface Reviewed {
  approval: Approval;
  /** The template's live version, against which its change is shown. */
  published: number | null;
}

export function ReviewPanel({ approval, published }: Reviewed) {
  const { api } = useSession();
  const { id, status, requester, approver, decided_at } = approval;
  const facts = {
    Project: useName(approval.project_id),
    Author: approval.author,
    Requester: <Who {...requester} at={approval.created_at} />,
    [status === "withdrawn" ? "Withdrawn by" : "Reviewer"]: approver && decided_at && (
      <Who {...approver} at={decided_at} />
    ),
    Comment: approval.comment,
  };
  return (
    <Section title="Review" actions={<Status {...APPROVAL_STATUS[status]} />}>
      <Facts facts={facts} />
      {status === "pending" && <Pending approval={approval} published={published} />}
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

function trialOf({ promotion, template_version }: Approval): Trial {
  if (!promotion) return { template_version };
  return promotion.kind === "model" ? { staged: true } : { staged: true, routing_policy_id: promotion.subject };
}

function Pending({ approval, published }: Reviewed) {
  const { api, workspace } = useSession();
  const { id, author, requester, suites = [], blockers = [] } = approval;
  const isOwn = [author, requester.actor].some((actor) => actor.toLowerCase() === workspace.caller.actor.toLowerCase());
  return (
    <>
      <SuiteStandings suites={suites} blockers={blockers} trial={trialOf(approval)} />
      {citesOlderRun(approval, suites) && (
        <Notice>A suite has run since this was requested. The report on this page is not of that run.</Notice>
      )}
      {isOwn ? (
        <>
          <Notice tone="info">You made this change or asked for it, so someone else must approve it.</Notice>
          <ConfirmButton
            label="Withdraw the request"
            scope="evals:write"
            consequence="Production stays as it is. You can make a new request later."
            perform={() => api.post("/v1/approvals/{id}/withdraw", { params: { id }, body: {} })}
          />
        </>
      ) : (
        <DecisionForm approval={approval} published={published} />
      )}
    </>
  );
}

function DecisionForm({ approval: { id, kind, live_state, blockers = [] }, published }: Reviewed) {
  const { api, can } = useSession();
  const [comment, setComment] = useState("");
  const shown = { live_state, published_version: kind === "template" ? published : undefined };
  /** What was live in the change that the reviewer has read. */
  const [reviewed, setReviewed] = useState(shown);
  const decide = useAction(async (choice: "approve" | "reject") => {
    const [params, body] = [{ id }, { comment: comment.trim() || undefined }];
    if (choice === "reject") return api.post("/v1/approvals/{id}/reject", { params, body });
    return api.post("/v1/approvals/{id}/approve", { params, body: { ...body, ...reviewed } });
  });

  const isBlocked = blockers.length > 0;
  const hasNewBase = shown.published_version !== reviewed.published_version;
  const isUnread = hasNewBase || live_state !== reviewed.live_state;
  const button = (choice: "approve" | "reject") => ({
    scope: "approve" as const,
    loading: decide.isPending && decide.variables === choice,
    onClick: () => decide.run(choice),
  });
  return (
    <>
      {can("approve") && (
        <Textarea
          label="Comment"
          placeholder="Optional"
          value={comment}
          onChange={({ target }) => setComment(target.value)}
        />
      )}
      {isUnread && !isBlocked ? (
        <Notice role="alert">
          {hasNewBase
            ? `Version ${published} went live while this page was open. The change is now shown against it.`
            : "What this would replace, or what would then serve, changed while this page was open."}
          <Button
            variant="default"
            size="xs"
            display="block"
            mt="xs"
            onClick={() => {
              decide.reset();
              setReviewed(shown);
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
          disabledReason={
            isBlocked ? "The notices above say what stands in the way." : isUnread && "Read the new change first."
          }
          flex={1}
          px="xs"
        >
          {kind === "template" ? "Approve and publish" : "Approve and make live"}
        </GuardedButton>
        <GuardedButton {...button("reject")} variant="default">
          Reject
        </GuardedButton>
      </Group>
    </>
  );
}
