import { Link } from "wouter";
import type { Monitor } from "../../client/index.ts";
import { usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Page } from "../ui/layout.tsx";
import { EmptyProject, Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { MonitorForm } from "./monitor-form.tsx";
import { STATES, schedule, traffic } from "./wording.ts";

export function MonitorsPage() {
  const { projectId } = useSession();
  const monitors = usePages("/v1/monitors", { query: { project_id: projectId } }, { isBusy: false });
  const newMonitor = (
    <DialogButton label="New monitor" scope="evals:write">
      {(close) => <MonitorForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/monitors" noun="monitors">
      Choose New monitor to have a <Link href="/judges">judge</Link> or assertions check each period's{" "}
      <Link href="/logs">logs</Link>.
    </EmptyProject>
  );
  return (
    <Page title="Monitors" about="Is production still as good as it must be?" actions={newMonitor}>
      <Paged query={monitors} empty={empty}>
        {(rows) => (
          <DataTable
            name="Monitors"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Monitor", cell: title },
              { title: "State", cell: state },
              { title: "Last measured", cell: measured },
              { title: "Alerts", cell: alerts },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

const title = ({ id, name, run }: Monitor) => (
  <Captioned caption={traffic(run.sample_filters)}>
    <Link href={`/monitors/${id}`}>{name}</Link>
  </Captioned>
);

const state = ({ state, state_since, alerting_since }: Monitor) => (
  <Captioned caption={`Since ${moment(state_since)}${state === "broken" && alerting_since ? ". An alert stands" : ""}`}>
    <Status {...STATES[state]} />
  </Captioned>
);

const measured = ({ every, measured_at }: Monitor) => (
  <Captioned caption={schedule(every)}>{measured_at ? moment(measured_at) : "Never"}</Captioned>
);

function alerts({ has_webhook, webhook_error }: Monitor) {
  if (webhook_error) return <Status tone="warning" label="Not delivered" />;
  return has_webhook ? "To a webhook" : "Only here";
}
