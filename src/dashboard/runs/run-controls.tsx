import { Group, NumberInput, Progress, Text } from "@mantine/core";
import { useState } from "react";
import type { Run } from "../../client/index.ts";
import { useAction } from "../data/action.ts";
import { useSession } from "../session/session.ts";
import { GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/error-message.tsx";
import { count, numberOf } from "../ui/format.ts";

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
export function RunControls({ run: { id, status, error } }: { run: Run }) {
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
