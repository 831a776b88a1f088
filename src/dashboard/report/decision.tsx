import { Group, NumberInput, Progress, Text } from "@mantine/core";
import { useState } from "react";
import type { Run } from "../../client/index.ts";
import { useAction } from "../data.ts";
import { useSession } from "../session/session.ts";
import { GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/error-message.tsx";
import { count, numberOf } from "../ui/format.ts";
import { Banner } from "../ui/status.tsx";
import { DECISIONS, runStatus } from "./wording.ts";

/** The server's decision under the run's own thresholds, or why there is none. */
export function Decision({ run }: { run: Run }) {
  const { tone, label } = runStatus(run);
  const gate = run.gate_result;
  return (
    <Banner name="Decision" tone={tone} label={`${label}: ${gate ? DECISIONS[gate.decision].meaning : "no decision"}`}>
      <Text>{gate?.reason ?? whyUndecided(run)}</Text>
      {run.status === "RUNNING" && <RunProgress {...run.progress} />}
      <RunControls run={run} />
    </Banner>
  );
}

function whyUndecided({ status, error }: Run): string {
  if (status === "RUNNING") return "The results appear here when the last sample is scored.";
  if (status === "ERROR") return error?.message ?? "The run ended in an error.";
  if (status === "CANCELLED") return "The run was cancelled, so it has no results.";
  return "This run set no threshold, so it neither passes nor fails.";
}

export function RunProgress({ done, total }: Run["progress"]) {
  return (
    <div>
      <Progress aria-label="Progress" my={6} value={total > 0 ? (100 * done) / total : 0} transitionDuration={900} />
      <Text size="xs" c="dimmed">
        {count(done)} of {count(total)} steps
      </Text>
    </div>
  );
}

/** Cancels a run in progress, or resumes one that ended in an error. */
function RunControls({ run: { id, status, error } }: { run: Run }) {
  const { api } = useSession();
  const [cap, setCap] = useState<number | string>("");
  const isRunning = status === "RUNNING";
  const action = useAction(() =>
    isRunning ? api.evals.cancel(id) : api.evals.resume(id, { max_cost_usd: numberOf(cap) }),
  );
  if (!isRunning && status !== "ERROR") return null;
  return (
    <Group mt="sm" align="flex-end">
      {error?.code === "cost_cap_reached" && (
        <NumberInput size="xs" label="New cost cap, in USD" value={cap} onChange={setCap} />
      )}
      <GuardedButton
        scope="evals:write"
        variant="default"
        size="xs"
        loading={action.isPending}
        onClick={() => action.mutate()}
      >
        {isRunning ? "Cancel the run" : "Resume"}
      </GuardedButton>
      <ErrorMessage error={action.error} />
    </Group>
  );
}
