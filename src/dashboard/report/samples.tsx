import { Group, NativeSelect, SegmentedControl, Stack } from "@mantine/core";
import { useState } from "react";
import type { Run } from "../../client/index.ts";
import { usePages } from "../data.ts";
import { Empty } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { useWhyNoContent } from "./downloads.tsx";
import { SampleCard } from "./sample-card.tsx";

const FILTERS = { failures: "Failures", regressions: "Regressions", unscored: "Unscored", all: "All" };
type Filter = keyof typeof FILTERS;

export function Samples({ run }: { run: Run }) {
  const [filter, setFilter] = useState<Filter>("failures");
  const [slicePosition, setSlicePosition] = useState("");
  const slices = run.results?.slices ?? [];
  const slice = slicePosition === "" ? undefined : slices[Number(slicePosition)];
  const whyNoContent = useWhyNoContent(run);
  const samples = usePages(
    "/v1/evals/{id}/samples",
    {
      params: { id: run.id },
      query: {
        limit: 10,
        with_content: !whyNoContent,
        filter: filter === "all" ? undefined : filter,
        slice_key: slice?.key,
        slice_value: slice?.value,
      },
    },
    { isBusy: run.status === "RUNNING" || undefined },
  );
  const choices = Object.entries(FILTERS)
    .filter(([value]) => value !== "regressions" || run.arms.length > 1)
    .map(([value, label]) => ({ value, label }));
  const empty = (
    <Empty title={run.status === "DONE" ? "No such samples" : "No such samples so far"}>Try another filter.</Empty>
  );
  return (
    <Stack>
      <Group gap="xs">
        <SegmentedControl
          aria-label="Show"
          data={choices}
          value={filter}
          onChange={(value) => setFilter(value as Filter)}
        />
        {slices.length > 0 && (
          <NativeSelect
            aria-label="Slice"
            maw="100%"
            data={[
              { value: "", label: "Every slice" },
              ...slices.map(({ key, value }, position) => ({ value: String(position), label: `${key}: ${value}` })),
            ]}
            value={slicePosition}
            onChange={({ target }) => setSlicePosition(target.value)}
          />
        )}
      </Group>
      {whyNoContent && (run.content_kept || run.status === "RUNNING") && <Notice tone="info">{whyNoContent}</Notice>}
      <Paged query={samples} empty={empty}>
        {(shown) => shown.map((sample) => <SampleCard key={sample.index} run={run} sample={sample} />)}
      </Paged>
    </Stack>
  );
}
