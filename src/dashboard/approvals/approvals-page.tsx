import { NativeSelect } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import type { Approval } from "../../client/index.ts";
import { useGet, usePages } from "../data.ts";
import { DataTable } from "../ui/data-table.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Empty, Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { useName } from "../ui/pickers.tsx";
import { Status, type StatusLabel } from "../ui/status.tsx";

export function ApprovalsPage() {
  const [status, setStatus] = useState<Approval["status"]>();
  const approvals = usePages("/v1/approvals", { query: { status } }, { isBusy: false });
  const filter = (
    <NativeSelect
      aria-label="Status"
      data={[
        { value: "", label: "Every request" },
        ...Object.entries(APPROVAL_STATUS).map(([value, { label }]) => ({ value, label })),
      ]}
      onChange={({ target }) => setStatus((target.value as Approval["status"]) || undefined)}
    />
  );
  const empty = (
    <Empty title="Nothing to approve">
      A request comes here when someone asks to publish a <Link href="/templates">template</Link>, or to change a{" "}
      <Link href="/settings/models">model</Link> or a routing policy that serves one.
    </Empty>
  );
  return (
    <Page
      title="Approvals"
      about="Requests to change a template, a model or a routing policy, from every project. Each needs a second person."
      actions={filter}
    >
      <Paged query={approvals} empty={empty}>
        {(rows) => (
          <DataTable
            name="Approvals"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Request", cell: (approval) => <Request {...approval} /> },
              { title: "Status", cell: ({ status }) => <Status {...APPROVAL_STATUS[status]} /> },
              {
                title: "Tests",
                cell: (approval) =>
                  approval.status === "pending" ? <CurrentTests {...approval} /> : reportText(approval),
              },
              {
                title: "Requested",
                cell: ({ requester, created_at }) => (
                  <Captioned caption={requester.actor}>{moment(created_at)}</Captioned>
                ),
              },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

function Request(approval: Approval) {
  const { id, project_id, template_id } = approval;
  return (
    <Captioned caption={useName(project_id)}>
      <Link href={`/approvals/${id}`}>{requestTitle(approval, useName(template_id))}</Link>
    </Captioned>
  );
}

export function requestTitle({ promotion, template_version }: Approval, templateName: string): string {
  if (!promotion) return `${templateName}, version ${template_version}`;
  return promotion.kind === "model"
    ? `Change the model ${promotion.subject}`
    : `Route auto to ${promotion.to.models.join(", ")}`;
}

const reportText = ({ report_passed: passed }: Approval) =>
  passed === null ? "No report" : passed ? "Its report passed" : "Its report did not pass";

/** A waiting request is judged on every suite as it is now, and not only on the report that came with it. */
function CurrentTests(approval: Approval) {
  const { data } = useGet("/v1/approvals/{id}", { params: { id: approval.id } });
  if (!data) return null;
  if (approval.report_passed && data.suites?.some(({ blocker }) => blocker)) return "Not every suite passes";
  return data.blockers?.length ? "Cannot be approved" : reportText(approval);
}

export const APPROVAL_STATUS: Record<Approval["status"], StatusLabel> = {
  pending: { tone: "waiting", label: "Waiting" },
  approved: { tone: "good", label: "Approved" },
  rejected: { tone: "bad", label: "Rejected" },
  withdrawn: { tone: "neutral", label: "Withdrawn" },
};
