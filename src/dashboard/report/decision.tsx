import { Group, NumberInput, Progress, Text } from "@mantine/core";
import { useState } from "react";
import type { Run } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { pollInterval, useAction, useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { inPercent } from "../ui/api-wording.ts";
import { ConfirmButton, GuardedButton } from "../ui/buttons.tsx";
import { ApiText, ErrorMessage } from "../ui/errors.tsx";
import { count, numberOf, usageCost } from "../ui/format.ts";
import { Banner } from "../ui/status.tsx";
import { untestedScores } from "./scores.ts";
import { DECISIONS, runStatus } from "./wording.ts";

/** The server's decision under the run's own thresholds, or why there is none. */
export function Decision({ run }: { run: Run }) {
  const { tone, label } = runStatus(run);
  const gate = run.gate_result;
  const untested = untestedScores(run);
  return (
    <Banner name="Decision" tone={tone} label={`${label}: ${gate ? DECISIONS[gate.decision].meaning : "no decision"}`}>
      <Text>{gate ? <Reason text={gate.reason} /> : <ApiText text={whyUndecided(run)} />}</Text>
      {gate?.pass && untested.length > 0 && <Text fw={600}>No threshold tested {untested.join(", ")}.</Text>}
      {run.status !== "DONE" && <SpentSoFar run={run} />}
      {run.status === "RUNNING" && <CancelButton runId={run.id} noun="run" />}
      {run.status === "ERROR" && <ResumeButton run={run} />}
    </Banner>
  );
}

export const Reason = ({ text }: { text: string }) => <ApiText text={inPercent(text)} />;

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

/** Usage is summed over a period, which costs the server more than a run's progress does. */
const USAGE_POLL_MS = 5000;

/** How far a run without results has come, and what it has cost. */
function SpentSoFar({ run: { id, project_id, created_at, status, progress } }: { run: Run }) {
  const { data } = useGet(
    "/v1/usage",
    { query: { project_id, since: created_at } },
    { refetchInterval: status === "RUNNING" ? USAGE_POLL_MS : pollInterval(false) },
  );
  const usage = data?.by_run.find(({ eval_run_id }) => eval_run_id === id);
  return (
    <>
      <RunProgress {...progress} />
      {usage && (
        <Text size="xs" c="dimmed">
          {counted(usage.calls, "model call")}. Cost: {usageCost(usage)}.
        </Text>
      )}
    </>
  );
}

export function CancelButton({ runId, noun }: { runId: string; noun: "run" | "calibration" }) {
  const { api } = useSession();
  return (
    <ConfirmButton
      label={`Cancel the ${noun}`}
      title={`Cancel this ${noun}?`}
      scope="evals:write"
      size="xs"
      mt="sm"
      consequence="It will have no results, and cannot be resumed. The calls that it has made are still paid for."
      perform={() => api.evals.cancel(runId)}
    />
  );
}

function ResumeButton({ run: { id, error, content } }: { run: Run }) {
  const { api } = useSession();
  const [cap, setCap] = useState<number | string>("");
  const resume = useAction(() => api.evals.resume(id, { max_cost_usd: numberOf(cap) }));
  const isCapped = error?.code === "cost_cap_reached";
  const isErased = content === "erased" || content === "partly_erased";
  return (
    <Group mt="sm" align="flex-end">
      {isCapped && <NumberInput size="xs" label="New cost cap, in USD" value={cap} onChange={setCap} />}
      <GuardedButton
        scope="evals:write"
        variant="default"
        size="xs"
        disabledReason={
          isErased ? "Its samples were erased. Start a new run." : isCapped && cap === "" && "Enter a higher cost cap."
        }
        loading={resume.isPending}
        onClick={() => resume.run()}
      >
        Resume
      </GuardedButton>
      <ErrorMessage error={resume.error} />
    </Group>
  );
}
