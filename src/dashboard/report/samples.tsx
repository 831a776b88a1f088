import { SegmentedControl, Stack } from "@mantine/core";
import { useState } from "react";
import type { Run } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { Empty } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { useContentObstacle } from "./content.ts";
import { SampleCard } from "./sample-card.tsx";

const FILTERS = { failures: "Failures", regressions: "Regressions", unscored: "Unscored", all: "All" };
type Filter = keyof typeof FILTERS;

export function Samples({ run }: { run: Run }) {
  const [filter, setFilter] = useState<Filter>("failures");
  const obstacle = useContentObstacle(run);
  const samples = usePages("/v1/evals/{id}/samples", {
    params: { id: run.id },
    query: { limit: 10, with_content: !obstacle, filter: filter === "all" ? undefined : filter },
  });
  const choices = Object.entries(FILTERS)
    .filter(([value]) => value !== "regressions" || run.arms.length > 1)
    .map(([value, label]) => ({ value, label }));
  const empty = (
    <Empty title={run.status === "DONE" ? "No such samples" : "No such samples so far"}>Try another filter.</Empty>
  );
  return (
    <Stack>
      <SegmentedControl
        aria-label="Show"
        data={choices}
        value={filter}
        onChange={(value) => setFilter(value as Filter)}
        mr="auto"
      />
      {obstacle && <Notice tone="info">{obstacle}</Notice>}
      <Paged query={samples} empty={empty}>
        {(shown) => shown.map((sample) => <SampleCard key={sample.index} run={run} sample={sample} />)}
      </Paged>
    </Stack>
  );
}
