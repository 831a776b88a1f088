import type { ReactNode } from "react";
import type { ModelResults, Results, Run } from "../../client/index.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName, count, dollars, duration } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { Status } from "../ui/status.tsx";
import { assertionName, INCOMPLETE, whyNull } from "./wording.ts";

/** What was counted rather than estimated: assertions, gaps, cost and time. */
export function Tallies({ run, results }: { run: Run; results: Results }) {
  const assertionsOf = (arm: ModelResults) =>
    arm.assertions.map((tally, position) => ({ ...tally, ...run.assertions[position], model: arm.model, position }));
  const passingAll = ({ assertion_pass_rate: share }: ModelResults) =>
    share !== null && `${count(Math.round(share * results.sample_count))} of ${count(results.sample_count)}`;
  const hasAssertions = run.assertions.length > 0;
  return (
    <>
      {hasAssertions && (
        <Section title="Assertions" about="Exact counts. An answer that never came fails them all.">
          <DataTable
            name="Assertions"
            rows={results.per_model.flatMap(assertionsOf).sort((a, b) => a.position - b.position)}
            rowKey={({ model, position }) => `${position} ${model}`}
            columns={[
              { title: "Assertion", cell: (row) => <code>{assertionName(row)}</code> },
              { title: "Model", cell: ({ model }) => armName(model) },
              { title: "Passed", end: true, cell: ({ passed }) => count(passed) },
              { title: "Failed", end: true, cell: ({ failed }) => flagged(failed, "bad") },
            ]}
          />
        </Section>
      )}
      <Section
        title="Gaps and cost"
        about="A pass must also hold with each unscored or incomplete answer as a failure."
      >
        <DataTable
          name="Gaps and cost"
          rows={results.per_model}
          rowKey={({ model }) => model}
          columns={[
            { title: "Model", cell: ({ model }) => armName(model) },
            hasAssertions && { title: "All assertions", end: true, cell: passingAll },
            { title: "Unscored", end: true, cell: unscoredOf },
            { title: "Incomplete", end: true, cell: incompleteOf },
            { title: "Cost of answers", end: true, cell: costOf },
            { title: "Median / p95", end: true, cell: latencyOf },
          ]}
        />
      </Section>
    </>
  );
}

const flagged = (value: number, tone: "bad" | "warning") =>
  value > 0 ? <Status tone={tone} label={count(value)} /> : 0;

/** Each score has its own count, and one answer may be in several. */
function unscoredOf({ scores, unscored }: ModelResults): ReactNode {
  const gaps = Object.entries(scores).filter(([, score]) => score.unscored > 0);
  if (gaps.length === 0) return flagged(unscored, "warning");
  return gaps.map(([name, score]) => <Gap key={name} label={`${count(score.unscored)} on ${name}`} />);
}

function incompleteOf({ incomplete }: ModelResults): ReactNode {
  const gaps = Object.entries(incomplete).filter(([, answers]) => answers > 0);
  if (gaps.length === 0) return 0;
  return gaps.map(([cause, answers]) => <Gap key={cause} label={`${count(answers)} ${INCOMPLETE[cause]}`} />);
}

const Gap = ({ label }: { label: string }) => (
  <div>
    <Status tone="warning" label={label} />
  </div>
);

function costOf({ cost_usd, null_reasons }: ModelResults): ReactNode {
  return cost_usd === null ? <span className="dimmed">{whyNull(null_reasons.cost_usd)}</span> : dollars(cost_usd);
}

function latencyOf({ latency_ms: { p50, p95 }, null_reasons }: ModelResults): ReactNode {
  if (p50 === null || p95 === null) return <span className="dimmed">{whyNull(null_reasons.latency_ms)}</span>;
  return `${duration(p50)} / ${duration(p95)}`;
}
