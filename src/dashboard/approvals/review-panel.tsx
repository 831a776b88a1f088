import { Group, Textarea } from "@mantine/core";
import { useState } from "react";
import type { Approval, Party } from "../../client/index.ts";
import { useAction } from "../data/action.ts";
import { useGet } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { SuiteStandings } from "../templates/readiness.tsx";
import { GuardedButton } from "../ui/buttons.tsx";
import { DownloadButton } from "../ui/download-button.tsx";
import { ErrorMessage } from "../ui/error-message.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Facts, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice, Status } from "../ui/status.tsx";
import { APPROVAL_STATUS } from "./standing.ts";

export function ReviewPanel({ approval }: { approval: Approval }) {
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
      {status === "pending" && <Verdict {...approval} />}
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

function Verdict({ id, author, requester, template_id, template_version: version }: Approval) {
  const { api, workspace, can } = useSession();
  const [comment, setComment] = useState("");
  const readiness = useGet("/v1/templates/{id}/readiness", { params: { id: template_id }, query: { version } });
  const decide = useAction((choice: "approve" | "reject") =>
    api.post(`/v1/approvals/{id}/${choice}`, { params: { id }, body: { comment: comment.trim() || undefined } }),
  );
  const isOwn = [author, requester.actor].some((actor) => actor.toLowerCase() === workspace.caller.actor.toLowerCase());
  const obstacle = isOwn && "You wrote this version or asked to publish it, so someone else must approve it.";
  const button = (choice: "approve" | "reject") => ({
    scope: "approve" as const,
    loading: decide.isPending && decide.variables === choice,
    onClick: () => decide.isPending || decide.mutate(choice),
  });
  return (
    <>
      <Loaded query={readiness}>{(standings) => <SuiteStandings {...standings} />}</Loaded>
      {obstacle && <Notice tone="info">{obstacle}</Notice>}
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
        <GuardedButton {...button("approve")} obstacle={obstacle} flex={1}>
          Approve and publish
        </GuardedButton>
        <GuardedButton {...button("reject")} variant="default">
          Reject
        </GuardedButton>
      </Group>
    </>
  );
}
