import { Group, NativeSelect, Stack, Text } from "@mantine/core";
import { useMemo, useState } from "react";
import type { ReplyOf, UsageTotal } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useAll, useGet } from "../data.ts";
import { type Column, DataTable } from "../ui/data-table.tsx";
import { count, usageCost } from "../ui/format.ts";
import { Captioned, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";

const DAY_MS = 86_400_000;
const RUNS_SHOWN = 10;
const PERIODS = [
  { value: "1", label: "The last 24 hours" },
  { value: "7", label: "The last 7 days" },
  { value: "30", label: "The last 30 days" },
  { value: "", label: "All time" },
];

const TOTALS: Column<UsageTotal>[] = [
  { title: "Calls", end: true, cell: ({ calls }) => count(calls) },
  { title: "Tokens in", end: true, cell: ({ input_tokens }) => count(input_tokens) },
  { title: "Tokens out", end: true, cell: ({ output_tokens }) => count(output_tokens) },
  { title: "Cost", end: true, cell: costOf },
];

export function Usage() {
  const [days, setDays] = useState("30");
  const since = useMemo(() => (days ? new Date(Date.now() - Number(days) * DAY_MS).toISOString() : undefined), [days]);
  const [projectId, setProjectId] = useState("");
  const projects = useAll("/v1/projects", {}).data?.map(({ id, name }) => ({ value: id, label: name })) ?? [];
  const usage = useGet("/v1/usage", { query: { since, project_id: projectId || undefined } });
  return (
    <Stack>
      <Group gap="xs">
        <NativeSelect
          aria-label="Period"
          data={PERIODS}
          value={days}
          onChange={({ target }) => setDays(target.value)}
        />
        <NativeSelect
          aria-label="Usage of"
          data={[{ value: "", label: "Every project" }, ...projects]}
          value={projectId}
          onChange={({ target }) => setProjectId(target.value)}
        />
      </Group>
      <Loaded query={usage}>{(totals) => <Totals {...totals} />}</Loaded>
    </Stack>
  );
}

function Totals({ production, eval: evals, by_model, by_run }: ReplyOf<"get", "/v1/usage">) {
  const purposes = [
    { ...production, name: "Production" },
    { ...evals, name: "Evals" },
  ];
  const runs = by_run.toSorted((a, b) => b.priced_cost_usd - a.priced_cost_usd).slice(0, RUNS_SHOWN);
  return (
    <>
      <Breakdown title="Usage" of="Purpose" rows={purposes} />
      <Breakdown title="By model" of="Model" rows={by_model.map((total) => ({ ...total, name: total.model }))} />
      <Breakdown
        title="The costliest recent runs"
        of="Run"
        rows={runs.map((total) => ({ ...total, name: total.eval_run_id }))}
      />
    </>
  );
}

function Breakdown({ title, of, rows }: { title: string; of: string; rows: (UsageTotal & { name: string })[] }) {
  return (
    <Section title={title}>
      {rows.length === 0 ? (
        <Text c="dimmed">No calls in this period.</Text>
      ) : (
        <DataTable
          name={title}
          rows={rows}
          rowKey={({ name }) => name}
          columns={[{ title: of, cell: ({ name }) => (of === "Run" ? <NamedLink id={name} /> : name) }, ...TOTALS]}
        />
      )}
    </Section>
  );
}

function costOf(total: UsageTotal) {
  const { unpriced_calls: unpriced } = total;
  return (
    <Captioned caption={unpriced > 0 && `${counted(unpriced, "call")} without a price`}>{usageCost(total)}</Captioned>
  );
}
