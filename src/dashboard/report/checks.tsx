import { Anchor } from "@mantine/core";
import { useState } from "react";
import type { GateCheck } from "../../client/index.ts";
import { counted, GRAVEST_FIRST } from "../../core/gate/wording.ts";
import { DataTable } from "../ui/data-table.tsx";
import { armName } from "../ui/format.ts";
import { Figure } from "../ui/intervals.tsx";
import { Captioned, Section } from "../ui/layout.tsx";
import { Status } from "../ui/status.tsx";
import { Reason } from "./decision.tsx";
import { BASES, markOf } from "./scores.ts";
import { DECISIONS, measureName, requirement } from "./wording.ts";

/** A run may have hundreds of checks, with one for each slice. */
const ROWS_AT_FIRST = 8;

/** The gravest come first, so that none hides behind passes. */
export function Checks({ checks }: { checks: GateCheck[] }) {
  const [showsAll, setShowsAll] = useState(false);
  const rows = checks
    .map((check, position) => ({ ...check, position }))
    .sort(
      (a, b) =>
        GRAVEST_FIRST.indexOf(a.decision) - GRAVEST_FIRST.indexOf(b.decision) || Number(!!a.slice) - Number(!!b.slice),
    );
  return (
    <Section title="Checks" about="The run passes only if every one does.">
      <DataTable
        name="Checks"
        rows={showsAll ? rows : rows.slice(0, ROWS_AT_FIRST)}
        rowKey={({ position }) => position}
        columns={[
          { title: "Check", cell: subjectOf },
          {
            title: "Required",
            cell: (check) => <Captioned caption={measureName(check)}>{requirement(check)}</Captioned>,
          },
          { title: "Measured", cell: measuredOf },
          { title: "Decision", cell: decisionOf },
        ]}
      />
      {!showsAll && rows.length > ROWS_AT_FIRST && (
        <Anchor component="button" mr="auto" onClick={() => setShowsAll(true)}>
          Show all {counted(rows.length, "check")}
        </Anchor>
      )}
    </Section>
  );
}

const subjectOf = ({ score, model, slice }: GateCheck) => (
  <Captioned caption={armName(model) + (slice ? `, where ${slice.key} is ${slice.value}` : "")}>
    {score ?? "No such score"}
  </Captioned>
);

function measuredOf(check: GateCheck) {
  const { actual, ci, bound, basis } = check;
  return (
    <Captioned caption={basis !== "exact" && BASES[basis]}>
      <Figure value={actual} ci={ci} unit={bound === "margin" ? " pts" : "%"} thresholds={[markOf(check)]} />
    </Captioned>
  );
}

const decisionOf = ({ decision, reason }: GateCheck) => (
  <details className="why">
    <summary>
      <Status {...DECISIONS[decision]} /> <span className="caption">Why?</span>
    </summary>
    <Reason text={reason} />
  </details>
);
