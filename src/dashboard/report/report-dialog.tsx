import { FocusTrap, Group, Modal, Stack, Tabs, Text } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import type { GateCheck, Run } from "../../client/index.ts";
import { pollInterval, useGet } from "../data.ts";
import { historyHref } from "../runs/address.ts";
import { RunAgainButton } from "../runs/run-form.tsx";
import { useSession } from "../session/session.ts";
import { CheckTheJudge } from "../spot-checks/check-the-judge.tsx";
import { Warnings } from "../ui/errors.tsx";
import { moment } from "../ui/format.ts";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { Decision } from "./decision.tsx";
import { Downloads } from "./downloads.tsx";
import { Grounds } from "./grounds.tsx";
import { Plots } from "./plots.tsx";
import { Samples } from "./samples.tsx";
import { Setup } from "./setup.tsx";
import { Slices } from "./slices.tsx";
import { Tallies } from "./tables.tsx";
import { TryThreshold } from "./try-threshold.tsx";
import { runKind, runTitle, warningsOf } from "./wording.ts";

export function ReportDialog({ runId, onClose }: { runId: string | undefined; onClose(): void }) {
  const query = useGet("/v1/evals/{id}", runId ? { params: { id: runId } } : null, {
    refetchInterval: ({ state }) => pollInterval(state.data?.status === "RUNNING"),
  });
  const title = query.data ? runTitle(query.data) : "Eval report";
  return (
    <Modal
      opened={runId !== undefined}
      onClose={() => isOnlyDialog() && onClose()}
      title={title}
      size={1080}
      xOffset={8}
      yOffset="3dvh"
    >
      <FocusTrap.InitialFocus />
      {runId && <Loaded query={query}>{(run) => <Report key={run.id} run={run} />}</Loaded>}
    </Modal>
  );
}

/** Escape reaches every open dialog, and should close only a confirmation that is on top. */
const isOnlyDialog = () => document.querySelectorAll("[role=dialog]").length <= 1;

function Report({ run }: { run: Run }) {
  const [trial, setTrial] = useState<GateCheck[]>([]);
  const { results } = run;
  const hasSlices = results !== null && results.slices.length > 0;
  const plots = results && (
    <Plots run={run} results={results} checks={[...(run.gate_result?.checks ?? []), ...trial]} />
  );
  const tryThreshold = <TryThreshold run={run} trial={trial} onTrial={setTrial} />;
  return (
    <Stack>
      <Group justify="space-between" gap="xs">
        <Text c="dimmed">
          {runKind(run)} · {run.actor} · {moment(run.created_at)}
          {run.name !== null && (
            <>
              {" · "}
              <Link href={historyHref(run.project_id, run.name)}>History</Link>
            </>
          )}
        </Text>
        <Group gap="xs" align="flex-start">
          {results && <Downloads run={run} />}
          {run.status !== "RUNNING" && !results?.confusion && <RunAgainButton run={run} variant="default" size="xs" />}
        </Group>
      </Group>
      <Decision run={run} />
      <Warnings warnings={warningsOf(run)} />
      {!run.content_kept && <ContentNotKept run={run} />}
      <CheckTheJudge run={run} />
      <Tabs key={run.status} defaultValue={results ? "results" : "setup"}>
        <Tabs.List mb="md">
          {results && <Tabs.Tab value="results">Results</Tabs.Tab>}
          {hasSlices && <Tabs.Tab value="slices">Slices</Tabs.Tab>}
          <Tabs.Tab value="samples">Samples</Tabs.Tab>
          <Tabs.Tab value="setup">Setup</Tabs.Tab>
        </Tabs.List>
        {results && (
          <Tabs.Panel value="results" keepMounted>
            <Stack>
              {!run.gate_result && tryThreshold}
              {plots}
              <Grounds run={run} results={results} />
              <Tallies run={run} results={results} />
              {run.gate_result && tryThreshold}
            </Stack>
          </Tabs.Panel>
        )}
        {hasSlices && (
          <Tabs.Panel value="slices">
            <Slices run={run} results={results} />
          </Tabs.Panel>
        )}
        <Tabs.Panel value="samples">
          <Samples run={run} />
        </Tabs.Panel>
        <Tabs.Panel value="setup">
          <Setup run={run} />
        </Tabs.Panel>
      </Tabs>
    </Stack>
  );
}

function ContentNotKept({ run }: { run: Run }) {
  const isLogging = useSession().workspace.request_logging;
  return (
    <Notice>
      Logging was off when this run started, so its prompts, answers and reasons{" "}
      {run.status === "RUNNING" ? "will be deleted when it ends" : "are not kept"}.{" "}
      {isLogging ? (
        "Logging is on now, so a new run will keep them."
      ) : (
        <>
          To keep those of later runs, turn it on in <Link href="/settings/logging">Settings</Link>.
        </>
      )}
    </Notice>
  );
}
