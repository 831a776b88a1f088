import type { ReactNode } from "react";
import type { GateCheck, ModelResults, Results, Run } from "../../client/index.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName, count, dollars, duration } from "../ui/format.ts";
import { Figure } from "../ui/intervals.tsx";
import { Captioned, Section } from "../ui/layout.tsx";
import { Status } from "../ui/status.tsx";
import { Reason } from "./decision.tsx";
import { assertionName, DECISIONS, measureName, requirement, whyNull } from "./wording.ts";

export function Checks({ checks }: { checks: GateCheck[] }) {
  return (
    <DataTable
      name="Checks"
      rows={checks}
      rowKey={({ model, check, measure, bound, required }) => [model, check, measure, bound, required].join(" ")}
      columns={[
        {
          title: "Check",
          cell: (check) => (
            <Captioned caption={armName(check.model)}>
              {check.source === "suite" ? check.check : measureName(check)}
            </Captioned>
          ),
        },
        { title: "Required", cell: requirement },
        { title: "Measured", cell: (check) => <Measured {...check} /> },
        {
          title: "Decision",
          cell: ({ decision, reason }) => (
            <Captioned caption={(decision === "underpowered" || decision === "refused") && <Reason text={reason} />}>
              <Status {...DECISIONS[decision]} />
            </Captioned>
          ),
        },
      ]}
    />
  );
}

function Measured({ actual, ci, bound, required }: GateCheck) {
  const isMargin = bound === "margin";
  return (
    <Figure value={actual} ci={ci} unit={isMargin ? " pts" : "%"} thresholds={[isMargin ? -required : required]} />
  );
}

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
      <Section title="Gaps and cost" about="A pass must also hold with each unscored or cut-off answer as a failure.">
        <DataTable
          name="Gaps and cost"
          rows={results.per_model}
          rowKey={({ model }) => model}
          columns={[
            { title: "Model", cell: ({ model }) => armName(model) },
            hasAssertions && { title: "All assertions", end: true, cell: passingAll },
            { title: "Unscored", end: true, cell: ({ unscored }) => flagged(unscored, "warning") },
            { title: "Cut off", end: true, cell: ({ truncated }) => flagged(truncated, "warning") },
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

function costOf({ cost_usd, null_reasons }: ModelResults): ReactNode {
  return cost_usd === null ? <span className="dimmed">{whyNull(null_reasons.cost_usd)}</span> : dollars(cost_usd);
}

function latencyOf({ latency_ms: { p50, p95 }, null_reasons }: ModelResults): ReactNode {
  if (p50 === null || p95 === null) return <span className="dimmed">{whyNull(null_reasons.latency_ms)}</span>;
  return `${duration(p50)} / ${duration(p95)}`;
}
