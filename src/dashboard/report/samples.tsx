import { Group, SegmentedControl, Stack, Text } from "@mantine/core";
import { useState } from "react";
import type { Run, RunSample } from "../../client/index.ts";
import { usePages } from "../data.ts";
import { armName, asText, count } from "../ui/format.ts";
import { Empty } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Notice, Status, type StatusLabel } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { useWhyNoContent } from "./downloads.tsx";
import { assertionName } from "./wording.ts";

const FILTERS = { failures: "Failures", regressions: "Regressions", unscored: "Unscored", all: "All" };
type Filter = keyof typeof FILTERS;

export function Samples({ run }: { run: Run }) {
  const [filter, setFilter] = useState<Filter>("failures");
  const whyNoContent = useWhyNoContent(run);
  const samples = usePages(
    "/v1/evals/{id}/samples",
    {
      params: { id: run.id },
      query: { limit: 10, with_content: !whyNoContent, filter: filter === "all" ? undefined : filter },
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
      <SegmentedControl
        aria-label="Show"
        data={choices}
        value={filter}
        onChange={(value) => setFilter(value as Filter)}
        mr="auto"
      />
      {whyNoContent && (run.content_kept || run.status === "RUNNING") && <Notice tone="info">{whyNoContent}</Notice>}
      <Paged query={samples} empty={empty}>
        {(shown) => shown.map((sample) => <SampleCard key={sample.index} run={run} sample={sample} />)}
      </Paged>
    </Stack>
  );
}

type Arm = RunSample["arms"][number];
type Comparison = RunSample["comparisons"][number];

/** One prompt, with each arm's answer side by side. */
function SampleCard({ run, sample }: { run: Run; sample: RunSample }) {
  const { index, source_id, prompt, reference, rubric, arms, comparisons } = sample;
  return (
    <Stack component="article" className="card sample" gap="sm" aria-label={`Sample ${source_id}`}>
      <div className="caption">
        Sample {count(index + 1)} · {source_id}
      </div>
      <Transcript messages={prompt ?? []} />
      <Passage label="Expected" text={reference === null ? null : asText(reference)} />
      <Passage label="Rubric" text={rubric} />
      <div className="columns">
        {arms.map((arm) => (
          <Answer
            key={arm.model}
            run={run}
            arm={arm}
            comparison={comparisons.find(({ model }) => model === arm.model)}
          />
        ))}
      </div>
    </Stack>
  );
}

function Answer({ run, arm, comparison }: { run: Run; arm: Arm; comparison: Comparison | undefined }) {
  const isRouted = arm.served_by !== null && arm.served_by !== arm.model;
  return (
    <Stack className="well" gap="xs">
      <Group gap={6}>
        <Text fw={600} mr="auto">
          {armName(arm.model)} {isRouted && <span className="caption">by {arm.served_by}</span>}
        </Text>
        {[...outcomesOf(run, arm), ...(comparison ? [OUTCOMES[comparison.outcome]] : [])].map((outcome) => (
          <Status key={outcome.label} {...outcome} />
        ))}
      </Group>
      {arm.prompt && (
        <details>
          <summary>Its own prompt</summary>
          <Transcript withInstructions messages={arm.prompt} />
        </details>
      )}
      <Passage label="Answer" text={arm.answer} />
      <Passage label="Error" text={arm.error_detail} />
      <Passage label="The judge's reason" text={arm.reason} />
      {Object.entries(arm.metric_reasons ?? {}).map(([metric, reason]) => (
        <Passage key={metric} label={`The judge on ${metric}`} text={reason} />
      ))}
      {comparison?.orderings.map(({ order }, position) => (
        <Passage
          key={order}
          label={`The judge, with this answer shown ${order === "ab" ? "second" : "first"}`}
          text={comparison.reasons?.[position]}
        />
      ))}
    </Stack>
  );
}

const OUTCOMES: Record<Comparison["outcome"], StatusLabel> = {
  win: { tone: "good", label: "Win" },
  loss: { tone: "bad", label: "Loss" },
  tie: { tone: "neutral", label: "Tie" },
  unscored: { tone: "unsure", label: "Pair unscored" },
};

function outcomesOf(run: Run, { verdict, error, truncated, assertions, metrics }: Arm): StatusLabel[] {
  const outcomes: StatusLabel[] = [];
  if (verdict) outcomes.push({ tone: verdict === "pass" ? "good" : "bad", label: `Judged ${verdict}` });
  if (error) outcomes.push({ tone: "unsure", label: `Unscored: ${error}` });
  if (truncated) outcomes.push({ tone: "warning", label: "Cut off" });
  const failed = new Set(run.assertions.filter((_, position) => assertions[position] === false).map(assertionName));
  for (const name of failed) outcomes.push({ tone: "bad", label: `Fails ${name}` });
  if (assertions.length > 0 && failed.size === 0) outcomes.push({ tone: "good", label: "Passes the assertions" });
  for (const [name, held] of Object.entries(metrics)) {
    if (name !== "assertions") outcomes.push(metricOutcome(name, held));
  }
  return outcomes;
}

function metricOutcome(name: string, held: boolean | null): StatusLabel {
  if (held === null) return { tone: "unsure", label: `${name} unscored` };
  if (name === "pii_leak")
    return held ? { tone: "bad", label: "Leaks personal data" } : { tone: "good", label: "No leak" };
  return held ? { tone: "good", label: `Meets ${name}` } : { tone: "bad", label: `Misses ${name}` };
}
