import { Group, Text } from "@mantine/core";
import { useDidUpdate } from "@mantine/hooks";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import type { Monitor, MonitorRun } from "../../client/index.ts";
import { counted, gravest } from "../../core/gate/wording.ts";
import { usePages } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { Reason } from "../report/decision.tsx";
import { markOf } from "../report/scores.ts";
import { DECISIONS, measureName, requirement } from "../report/wording.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName, moment } from "../ui/format.ts";
import { Figure } from "../ui/intervals.tsx";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { TrendChart, type TrendPoint } from "../ui/trend-chart.tsx";
import { STATES } from "./wording.ts";

type Check = MonitorRun["checks"][number];

export function History({ monitor: { id, running_run_id, measured_at, state } }: { monitor: Monitor }) {
  const periods = usePages("/v1/monitors/{id}/runs", { params: { id } }, { isBusy: false });
  // The history must not lag behind the state above it.
  useDidUpdate(() => void periods.refetch(), [running_run_id, measured_at, state]);
  const empty = <Empty title="No period has ended yet">Wait for the next check, or choose Check now.</Empty>;
  return (
    <Paged query={periods} empty={empty}>
      {(rows) => (
        <>
          <Charts periods={rows} />
          <Periods periods={rows} />
        </>
      )}
    </Paged>
  );
}

const nameOf = (check: Check) =>
  check.score === "assertions" ? measureName(check) : `${check.score}: ${measureName(check).toLowerCase()}`;
const unitOf = ({ bound }: Check) => (bound === "margin" ? " pts" : "%");

/** A chart for each thing that a gate has tested. A period that was refused leaves a gap. */
function Charts({ periods }: { periods: MonitorRun[] }) {
  const [, navigate] = useLocation();
  const reportHref = useReportHref();
  const [pointedId, setPointedId] = useState<string>();
  const ended = periods.filter(({ decision }) => decision !== "pending").toReversed();
  const pointed = ended.find(({ id }) => id === pointedId) ?? ended.at(-1);
  const points = ended.flatMap(pointsOf);
  if (!pointed || ended.length < 2 || points.length === 0) return null;
  const arms = [...new Set(points.map(({ check }) => check.model))];
  function open(periodId: string) {
    const runId = ended.find(({ id }) => id === periodId)?.run_id;
    if (runId) navigate(reportHref(runId));
  }
  return (
    <Section
      title="Over time"
      about={`The last ${counted(ended.length, "period")}, each with its interval and a dash at its threshold.`}
    >
      <Group gap="xs">
        <Status {...DECISIONS[pointed.decision]} />
        Period {pointed.period}, until {moment(pointed.created_at)}
      </Group>
      <div className="columns charts">
        {[...Map.groupBy(points, ({ measure }) => measure)].map(([title, own]) => (
          <TrendChart
            key={title}
            title={title}
            unit={own[0] && unitOf(own[0].check)}
            steps={ended}
            series={arms.map((arm) => ({ name: armName(arm), points: own.filter(({ check }) => check.model === arm) }))}
            pointedId={pointed.id}
            onPoint={setPointedId}
            onOpen={open}
          />
        ))}
      </div>
    </Section>
  );
}

/** Several thresholds on one figure make one point. */
function pointsOf({ id, checks }: MonitorRun): (TrendPoint & { check: Check })[] {
  const figures = Map.groupBy(checks, (check) => JSON.stringify([nameOf(check), check.model]));
  return [...figures.values()].flatMap((same) => {
    const check = gravest(same);
    if (!check || check.actual === null || check.decision === "refused") return [];
    return { stepId: id, value: check.actual, ci: check.ci, marks: same.map(markOf), measure: nameOf(check), check };
  });
}

function Periods({ periods }: { periods: MonitorRun[] }) {
  const reportHref = useReportHref();
  const title = ({ period, since, created_at, run_id }: MonitorRun) => (
    <Captioned caption={span(since, created_at)}>
      {run_id ? <Link href={reportHref(run_id)}>Period {period}</Link> : `Period ${period}`}
    </Captioned>
  );
  return (
    <DataTable
      name="Periods"
      rows={periods}
      rowKey={({ id }) => id}
      columns={[
        { title: "Period", cell: title },
        { title: "Decision", cell: ({ decision }) => <Status {...DECISIONS[decision]} /> },
        { title: "Found", cell: finding },
        { title: "State after", cell: ({ state }) => state && STATES[state].label },
      ]}
    />
  );
}

const span = (since: string, until: string) =>
  new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }).formatRange(
    new Date(since),
    new Date(until),
  );

/** The check that decided the period, or why none did. */
function finding({ decision, checks, reason, sample_count }: MonitorRun) {
  const check = gravest(checks);
  if (!check || check.actual === null || decision === "refused" || check.decision !== decision)
    return (
      <Text size="xs" maw="30rem">
        <Reason text={reason} />
      </Text>
    );
  return (
    <Captioned caption={`${nameOf(check)}, ${requirement(check)}. ${counted(sample_count, "sample")}`}>
      <Figure value={check.actual} ci={check.ci} unit={unitOf(check)} thresholds={[markOf(check)]} />
    </Captioned>
  );
}
