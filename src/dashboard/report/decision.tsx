import { Text } from "@mantine/core";
import type { Run } from "../../client/index.ts";
import { RunControls, RunProgress } from "../runs/run-controls.tsx";
import { Banner } from "../ui/status.tsx";
import { DECISIONS, standingOf } from "./wording.ts";

/** The server's decision under the run's own thresholds, or why there is none. */
export function Decision({ run }: { run: Run }) {
  const { tone, label } = standingOf(run);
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
