// A run's answers as a table, a row for each.

import { promptText } from "../core/chat.ts";
import { csvLines } from "../core/csv.ts";
import { MAX_PAGE_SIZE } from "../core/limits.ts";
import { named, type RunSpec } from "../core/run/spec.ts";
import type { RunSample } from "../core/schemas/runs.ts";
import { firstCriterion, kindOf, type Scorer } from "../core/scorers/scorers.ts";
import type { Selection } from "../engine/read-samples.ts";
import { listSamples } from "../engine/read-samples.ts";
import { specOf } from "../engine/run-row.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";

type Answered = RunSample["arms"][number];
type Column = [name: string, cell: (answer: Answered, sample: RunSample) => unknown];

/** Holds one page of samples at a time. */
export async function* samplesCsv(
  tenant: Tenant,
  row: RunRow,
  selection: Pick<Selection, "withContent" | "keep">,
): AsyncGenerator<string> {
  const columns = columnsOf(specOf(row), selection.withContent);
  // Without the byte-order mark, Excel reads UTF-8 as its own code page.
  yield `\uFEFF${csvLines([columns.map(([name]) => name)])}`;
  for (let cursor: string | null = "0"; cursor !== null; ) {
    const found = await listSamples(tenant, row, { ...selection, limit: MAX_PAGE_SIZE, cursor: Number(cursor) });
    yield csvLines(
      found.data.flatMap((sample) =>
        sample.arms.map((answer) => columns.map(([, cell]) => cell(answer, sample) ?? "")),
      ),
    );
    cursor = found.next_cursor;
  }
}

function columnsOf({ scorers, slice_by, repeats }: RunSpec, withContent: boolean): Column[] {
  const comparisonOf = ({ model }: Answered, sample: RunSample) =>
    sample.comparisons.find((each) => each.model === model);
  const scores = scorers.map(
    ({ name, kind }): Column => [
      name,
      (answer, sample) => {
        const value = kind === "pairwise" ? comparisonOf(answer, sample)?.outcome : named(answer.scores, name);
        return value === null ? "unscored" : value;
      },
    ],
  );
  const outcomes: Column[] = [
    ["sample", (_, { index }) => index],
    ["id", (_, { source_id }) => source_id],
    ...(repeats > 1 ? [["repeat", (_, { repeat }) => repeat] satisfies Column] : []),
    ...slice_by.map((key): Column => [key, (_, { slices }) => named(slices, key)]),
    ["model", ({ model }) => model],
    ["status", ({ status, incomplete }) => incomplete ?? status],
    ...scores,
    ["error", ({ error, score_errors = {} }) => error ?? Object.values(score_errors)[0]],
    ...(["served_by", "cost_usd", "latency_ms"] as const).map((name): Column => [name, (answer) => answer[name]]),
  ];
  if (!withContent) return outcomes;

  const first = firstCriterion(scorers);
  const reasonOf = (scorer: Scorer, answer: Answered, sample: RunSample) => {
    if (scorer.kind === "pairwise") return comparisonOf(answer, sample)?.reasons?.join("\n");
    return scorer === first ? answer.reason : named(answer.metric_reasons, scorer.name);
  };
  return [
    ...outcomes,
    ["prompt", (answer, sample) => promptText(answer.prompt ?? sample.prompt ?? [])],
    [
      "expected",
      (_, { reference = null }) =>
        typeof reference === "object" && reference !== null ? JSON.stringify(reference) : reference,
    ],
    ["context", ({ context }) => context?.join("\n\n")],
    ["answer", ({ answer }) => answer],
    ...scorers
      .filter((scorer) => kindOf(scorer).judging)
      .map((scorer): Column => [`${scorer.name} reason`, (answer, sample) => reasonOf(scorer, answer, sample)]),
    ["error_detail", ({ error_detail }) => error_detail],
  ];
}
