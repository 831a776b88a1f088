import { Link } from "wouter";
import type { Approval } from "../../client/index.ts";
import { usePages } from "../data.ts";
import { DataTable } from "../ui/data-table.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Empty, Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { useName } from "../ui/pickers.tsx";
import type { StatusLabel } from "../ui/status.tsx";
import { Status } from "../ui/status.tsx";

export function ApprovalsPage() {
  const approvals = usePages("/v1/approvals", {}, () => false);
  const empty = (
    <Empty title="Nothing to approve">
      A request comes here when someone asks to publish a <Link href="/templates">template</Link>.
    </Empty>
  );
  return (
    <Page title="Approvals" about="Requests to publish a template, from every project. Each needs a second person.">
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
                title: "Report",
                cell: ({ report_passed: passed }) => (passed === null ? "None" : passed ? "Passed" : "Did not pass"),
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

function Request({ id, template_id, template_version }: Approval) {
  return <Link href={`/approvals/${id}`}>{`${useName("templates", template_id)}, version ${template_version}`}</Link>;
}

export const APPROVAL_STATUS: Record<Approval["status"], StatusLabel> = {
  pending: { tone: "waiting", label: "Waiting" },
  approved: { tone: "good", label: "Approved" },
  rejected: { tone: "bad", label: "Rejected" },
};
