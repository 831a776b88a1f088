import { Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { skipToken, useQuery } from "@tanstack/react-query";
import type { DryRun, NewRun } from "../../client/index.ts";
import { useSession } from "../session/session.ts";
import { count, dollars, plural } from "../ui/format.ts";
import { Notice, Warnings } from "../ui/status.tsx";

/** A dry run reads every sample, so it waits for a pause in the typing. */
const PAUSE_MS = 400;

/** What the run would cost as the form now stands, or why it would be refused. */
export function Estimate({ request: { name: _, ...request } }: { request: NewRun }) {
  const { api } = useSession();
  const { baseline_model, criterion_id, rubric, assertions = [] } = request;
  const isComplete = baseline_model && (criterion_id || rubric || assertions.length > 0);
  const current = isComplete ? JSON.stringify(request) : null;
  const [settled] = useDebouncedValue(current, PAUSE_MS);
  const { data, error } = useQuery({
    queryKey: ["dry run", settled],
    queryFn: settled ? () => api.evals.dryRun(JSON.parse(settled)) : skipToken,
    staleTime: "static",
    gcTime: 0,
  });

  function outcome() {
    if (!current) return <Text c="dimmed">Choose a baseline and a check to see the size and cost.</Text>;
    if (current === settled && error) return <Notice>{error.message}</Notice>;
    return current === settled && data ? <Figures {...data} /> : <Text c="dimmed">Estimating…</Text>;
  }
  return (
    <Stack className="well" gap="xs" role="status" aria-label="Estimate">
      {outcome()}
    </Stack>
  );
}

function Figures({
  sample_count,
  required_samples,
  estimated_cost_usd: cost,
  null_reasons,
  certified,
  warnings,
}: DryRun) {
  return (
    <>
      <Text>
        <strong>
          {plural(sample_count, "sample")}, {cost === null ? "cost unknown" : `roughly ${dollars(cost)}`}.
        </strong>{" "}
        {null_reasons.estimated_cost_usd} {certified && "This is a certified switch test. "}
        {required_samples !== null &&
          `Equally good models need ${count(required_samples)} samples to pass four times in five.`}
      </Text>
      <Warnings warnings={warnings} />
    </>
  );
}
