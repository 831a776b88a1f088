import { Text } from "@mantine/core";
import { useLocation } from "wouter";
import type { Monitor } from "../../client/index.ts";
import { MIN_PERIOD_LOGS } from "../../core/limits.ts";
import { ifAsShown, pollInterval, readForEdit, useAction, useGet } from "../data.ts";
import { Reason } from "../report/decision.tsx";
import { thresholdLines } from "../report/setup.tsx";
import { assertionName } from "../report/wording.ts";
import { useProjectOf, useSession } from "../session/session.ts";
import { LoggingOffer } from "../settings/settings-page.tsx";
import { ConfirmButton, DialogButton, GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/errors.tsx";
import { count, dollars, moment } from "../ui/format.ts";
import { Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Banner, Notice } from "../ui/status.tsx";
import { History } from "./history.tsx";
import { MonitorForm } from "./monitor-form.tsx";
import { STATES, schedule, traffic } from "./wording.ts";

export function MonitorPage({ id }: { id: string }) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const params = { id };
  const query = useGet(
    "/v1/monitors/{id}",
    { params },
    { refetchInterval: ({ state }) => pollInterval(Boolean(state.data?.running_run_id)) },
  );
  const { data: monitor } = query;
  useProjectOf(monitor);
  const check = useAction(() => api.post("/v1/monitors/{id}/check", { params }));
  async function remove() {
    const read = await readForEdit(api, "/v1/monitors/{id}", { params });
    const headers = ifAsShown(read, ({ revision }) => revision === monitor?.revision);
    await api.delete("/v1/monitors/{id}", { params, headers });
    navigate("/monitors");
  }
  const actions = monitor && (
    <>
      <ConfirmButton
        label="Delete"
        title="Delete this monitor?"
        scope="evals:write"
        consequence="Its checks and alerts stop, and its history is deleted. Its runs stay."
        perform={remove}
      />
      <DialogButton label="Edit" title="Edit the monitor" scope="evals:write" variant="default">
        {(close) => <MonitorForm monitor={monitor} onDone={close} />}
      </DialogButton>
      <GuardedButton
        scope="evals:write"
        loading={check.isPending}
        disabledReason={monitor.running_run_id !== null && "A period is being measured now."}
        onClick={() => check.run()}
      >
        Check now
      </GuardedButton>
    </>
  );
  return (
    <Page title={monitor?.name ?? "Monitor"} back={["Monitors", "/monitors"]} actions={actions}>
      <ErrorMessage error={check.error} />
      <Loaded query={query}>
        {(monitor) => (
          <>
            <State {...monitor} />
            <History monitor={monitor} />
            <Definition {...monitor} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function State(monitor: Monitor) {
  const { state, reason, state_since, alerting_since, next_check_at, waiting_logs, webhook_error } = monitor;
  const { tone, label, meaning } = STATES[state];
  return (
    <>
      <Banner name="State" tone={tone} label={`${label}: ${meaning}`}>
        <Text>
          <Reason text={reason} />
        </Text>
        <Text size="xs" c="dimmed">
          Since {moment(state_since)}.{" "}
          {monitor.running_run_id ? "A period is being measured now." : `Next check: ${moment(next_check_at)}.`}
        </Text>
      </Banner>
      {state === "broken" && alerting_since && (
        <Notice tone="bad">The alert of {moment(alerting_since)} still stands. Only a pass ends it.</Notice>
      )}
      {waiting_logs !== null && (
        <Notice tone="waiting">
          The last check found {count(waiting_logs)} of the {MIN_PERIOD_LOGS} new logs that it needs, so the period
          stays open. A conversation counts once.
        </Notice>
      )}
      {webhook_error && <Notice>An alert has not reached the webhook. {webhook_error}</Notice>}
      <LoggingOffer />
    </>
  );
}

function Definition({ id, every, run, created_by, has_webhook, webhook_url, webhook_secret }: Monitor) {
  const judges = [run.criterion_id, run.criterion_ids, Object.values(run.criteria ?? {})].flatMap((ids) => ids ?? []);
  const facts = {
    Checked: schedule(every),
    Samples: traffic(run.sample_filters) + (run.sample_count ? `, at most ${count(run.sample_count)} a period` : ""),
    Judges:
      judges.length > 0 &&
      judges.map((judge) => (
        <div key={judge}>
          <NamedLink id={judge} />
        </div>
      )),
    Assertions: run.assertions?.map(assertionName).join("\n"),
    Metrics: run.metrics?.join(", "),
    Thresholds: thresholdLines(run).join("\n"),
    "Cost cap": run.max_cost_usd && `${dollars(run.max_cost_usd)} a period`,
    // The rest of a webhook's address is a secret.
    Webhook: webhook_url ? `At ${new URL(webhook_url).host}` : has_webhook ? "Set" : "None, so alerts show only here",
    "Signing secret": webhook_secret && (
      <details>
        <summary>Show</summary>
        <code>{webhook_secret}</code>
      </details>
    ),
    "Created by": created_by,
    Id: <code>{id}</code>,
  };
  return (
    <Section title="Definition" about="It alerts on one clear failure, or on two in a row. Only a pass ends an alert.">
      <Facts facts={facts} />
    </Section>
  );
}
