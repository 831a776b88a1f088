import { Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { skipToken, useQuery } from "@tanstack/react-query";
import type { DryRun, NewRun } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useSession } from "../session/session.ts";
import { Warnings } from "../ui/errors.tsx";
import { count, dollars } from "../ui/format.ts";

/** A dry run reads every sample, so it waits for a pause in the typing. */
const PAUSE_MS = 400;

/** What the run would cost as the form now stands, or why it would be refused. */
export function useEstimate({ name: _, ...request }: NewRun, isComplete: boolean) {
  const { api } = useSession();
  const current = isComplete ? JSON.stringify(request) : null;
  const [settled] = useDebouncedValue(current, PAUSE_MS);
  const { data, error } = useQuery({
    queryKey: ["dry run", settled],
    queryFn: settled ? () => api.evals.dryRun(JSON.parse(settled)) : skipToken,
    // A refusal is asked again when the user returns from mending its cause in another tab.
    staleTime: ({ state }) => (state.data ? "static" : 0),
    gcTime: 0,
  });
  if (!current) return { placeholder: "Choose the answers and a check to see the size and cost." };
  if (current !== settled) return { placeholder: "Estimating…" };
  return { data, error, placeholder: error ? "No estimate: the server did not answer." : "Estimating…" };
}

export function Figures({
  sample_count,
  required_samples,
  estimated_cost_usd: cost,
  null_reasons,
  certified,
  redacted_prompts,
  warnings,
}: DryRun) {
  return (
    <>
      <Text>
        <strong>
          {counted(sample_count, "sample")}, {cost === null ? "cost unknown" : `roughly ${dollars(cost)}`}.
        </strong>{" "}
        {null_reasons.estimated_cost_usd} {certified && "This is a certified switch test. "}
        {required_samples !== null &&
          `Equally good models need ${count(required_samples)} samples to pass four times in five.`}
      </Text>
      {redacted_prompts > 0 && <Text>Redaction will change {counted(redacted_prompts, "prompt")}.</Text>}
      <Warnings warnings={warnings.filter(({ code }) => code !== "content_not_kept")} />
    </>
  );
}
