import { Button, Checkbox, Group, Text } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";
import type { QueryOf, Run } from "../../client/index.ts";
import { counted, GRAVEST_FIRST, gravest } from "../../core/gate/wording.ts";
import { usePages } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { RunProgress } from "../report/decision.tsx";
import { BASES, decidedArms, figureOf, markOf, untestedScores } from "../report/scores.ts";
import { runKind, runStatus, runTitle } from "../report/wording.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName, count, moment } from "../ui/format.ts";
import { Figure } from "../ui/intervals.tsx";
import { Captioned } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { compareHref, historyHref } from "./address.ts";
import { History } from "./history.tsx";

interface RunListProps {
  query: QueryOf<"get", "/v1/evals">;
  empty: ReactNode;
}

/** The runs of one name or one suite are a series, and get a chart. */
export function RunList({ query, empty }: RunListProps) {
  const runs = usePages("/v1/evals", { query }, { isBusy: ({ status }) => status === "RUNNING" });
  const isSeries = query.name !== undefined || query.suite_id !== undefined;
  return (
    <Paged query={runs} empty={empty}>
      {(rows) => (
        <>
          {isSeries && <History runs={rows} />}
          <RunTable runs={rows} isSeries={isSeries} />
        </>
      )}
    </Paged>
  );
}

function RunTable({ runs, isSeries }: { runs: Run[]; isSeries: boolean }) {
  const reportHref = useReportHref();
  const [tickedIds, setTickedIds] = useState<string[]>([]);
  const ticked = runs.filter(({ id }) => tickedIds.includes(id));
  const canCompare = runs.filter(({ results }) => results).length > 1;
  const toggle = (id: string) =>
    setTickedIds(tickedIds.includes(id) ? tickedIds.filter((each) => each !== id) : [...tickedIds.slice(-1), id]);

  const title = (run: Run) => (
    <Group gap="sm" wrap="nowrap" align="flex-start">
      {canCompare && (
        <Checkbox
          aria-label={`Compare ${runTitle(run)}, ${moment(run.created_at)}`}
          disabled={!run.results}
          checked={tickedIds.includes(run.id)}
          onChange={() => toggle(run.id)}
        />
      )}
      <div className="run-title">
        <Captioned caption={[run.revision, runKind(run)].filter(Boolean).join(" · ")}>
          <Link href={reportHref(run.id)}>{runTitle(run)}</Link>
        </Captioned>
        {run.name !== null && <div className="caption">{armsOf(run)}</div>}
      </div>
    </Group>
  );
  const started = ({ actor, created_at, name, project_id }: Run) => (
    <Captioned
      caption={
        <>
          {actor}
          {!isSeries && name !== null && (
            <>
              {" · "}
              <Link href={historyHref(project_id, name)} aria-label={`History of ${name}`} className="in-text">
                History
              </Link>
            </>
          )}
        </>
      }
    >
      <span className="nowrap">{moment(created_at)}</span>
    </Captioned>
  );
  return (
    <>
      {canCompare && <CompareBar ticked={ticked} />}
      <DataTable
        name="Runs"
        rows={runs}
        rowKey={({ id }) => id}
        columns={[
          { title: "Run", cell: title },
          { title: "Decision", cell: outcome },
          { title: "Scores", cell: (run) => <Scores run={run} /> },
          { title: "Started", cell: started },
        ]}
      />
    </>
  );
}

/** The list has the newest run first. */
function CompareBar({ ticked: [later, earlier] }: { ticked: Run[] }) {
  const [, navigate] = useLocation();
  return (
    <Group className="compare-bar" data-active={later !== undefined} gap="sm">
      <Button
        size="xs"
        disabled={!earlier}
        onClick={() => later && earlier && navigate(compareHref(earlier.id, later.id))}
      >
        Compare
      </Button>
      <Text c="dimmed">
        {earlier ? "Two runs are ticked." : later ? "Tick one more run." : "Tick two runs to see what changed."}
      </Text>
    </Group>
  );
}

function outcome(run: Run): ReactNode {
  if (run.status === "RUNNING") return <RunProgress {...run.progress} />;
  const awaitsLabels = run.gate_result?.checks.some(
    ({ basis, decision, actual }) => basis === "spot_check" && decision === "underpowered" && actual === null,
  );
  return (
    <Captioned caption={awaitsLabels && "Awaits labels"}>
      <Status {...runStatus(run)} />
    </Captioned>
  );
}

export function armsOf({ suite, arms, baseline_model, candidate_models }: Run): string {
  if (suite || candidate_models.length === 0) return arms.map(({ label }) => armName(label)).join(", ");
  const candidates =
    candidate_models.length > 2 ? counted(candidate_models.length, "candidate") : candidate_models.join(", ");
  return `${candidates} against ${armName(baseline_model)}`;
}

const MOST_LINES = 3;

/** The scores of the arms that the gate decides for. One that did not pass comes first, so it is never left out. */
function Scores({ run }: { run: Run }) {
  const arms = decidedArms(run);
  const untested = untestedScores(run);
  const lines = run.scorers
    .flatMap((scorer) =>
      arms.flatMap(({ label }) => {
        const figure = figureOf(run, scorer, label);
        const checks = run.gate_result?.checks.filter(({ score, model }) => score === scorer.name && model === label);
        const worst = gravest(checks ?? []);
        const rank = worst ? GRAVEST_FIRST.indexOf(worst.decision) : GRAVEST_FIRST.length;
        const name = scorer.kind === "pairwise" ? "win rate" : scorer.name;
        if (!figure) return [];
        const notes = [
          figure.basis !== "exact" && BASES[figure.basis],
          figure.unscored > 0 && `${count(figure.unscored)} unscored`,
          worst?.slice && worst.decision !== "pass" && "short in a slice",
          untested.includes(scorer.name) && "no threshold",
        ];
        return { figure, rank, notes, name: arms.length > 1 ? `${name}, ${armName(label)}` : name };
      }),
    )
    .sort((a, b) => a.rank - b.rank);
  return (
    <>
      {lines.slice(0, MOST_LINES).map(({ name, figure, notes }) => (
        <div key={name}>
          {name} <Figure {...figure} thresholds={figure.checks.map(markOf)} />{" "}
          <span className="caption">{notes.filter(Boolean).join(", ")}</span>
        </div>
      ))}
      {lines.length > MOST_LINES && <div className="caption">and {lines.length - MOST_LINES} more</div>}
    </>
  );
}
