import { FocusTrap, Group, Modal, Stack, Tabs, Text } from "@mantine/core";
import { useState } from "react";
import type { Gate, Run } from "../../client/index.ts";
import { pollInterval, useGet } from "../data/queries.ts";
import { moment } from "../ui/format.ts";
import { Loaded } from "../ui/loaded.tsx";
import { Warnings } from "../ui/status.tsx";
import { Decision } from "./decision.tsx";
import { Downloads } from "./downloads.tsx";
import { Findings } from "./findings.tsx";
import { Samples } from "./samples.tsx";
import { Setup } from "./setup.tsx";
import { Tallies } from "./tallies.tsx";
import { TryThreshold } from "./try-threshold.tsx";
import { runKind, runTitle, warningsOf } from "./wording.ts";

export function ReportDialog({ runId, onClose }: { runId: string | undefined; onClose(): void }) {
  const query = useGet("/v1/evals/{id}", runId ? { params: { id: runId } } : null, {
    refetchInterval: ({ state }) => pollInterval(state.data?.status === "RUNNING"),
  });
  const title = query.data ? runTitle(query.data) : "Eval report";
  return (
    <Modal opened={runId !== undefined} onClose={onClose} title={title} size={1080} xOffset={8} yOffset="3dvh">
      <FocusTrap.InitialFocus />
      {runId && <Loaded query={query}>{(run) => <Report key={run.id} run={run} />}</Loaded>}
    </Modal>
  );
}

function Report({ run }: { run: Run }) {
  const [trial, setTrial] = useState<Gate | null>(null);
  const { results } = run;
  const findings = results && (
    <Findings run={run} results={results} checks={(trial ?? run.gate_result)?.checks ?? []} />
  );
  const tryThreshold = <TryThreshold run={run} trial={trial} onTrial={setTrial} />;
  return (
    <Stack>
      <Group justify="space-between" gap="xs">
        <Text c="dimmed">
          {runKind(run)} · {run.actor} · {moment(run.created_at)}
        </Text>
        {results && <Downloads run={run} />}
      </Group>
      <Decision run={run} />
      <Warnings warnings={warningsOf(run)} />
      <Tabs key={run.status} defaultValue={results ? "results" : "setup"}>
        <Tabs.List mb="md">
          {results && <Tabs.Tab value="results">Results</Tabs.Tab>}
          <Tabs.Tab value="samples">Samples</Tabs.Tab>
          <Tabs.Tab value="setup">Setup</Tabs.Tab>
        </Tabs.List>
        {results && (
          <Tabs.Panel value="results" keepMounted>
            <Stack>
              {!run.gate_result && tryThreshold}
              {findings}
              <Tallies run={run} results={results} />
              {run.gate_result && tryThreshold}
            </Stack>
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
