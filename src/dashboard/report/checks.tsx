import type { GateCheck } from "../../client/index.ts";
import { DataTable } from "../ui/data-table.tsx";
import { Figure } from "../ui/figure.tsx";
import { armName } from "../ui/format.ts";
import { Captioned } from "../ui/layout.tsx";
import { Status } from "../ui/status.tsx";
import { DECISIONS, measureName, requirement } from "./wording.ts";

export function Checks({ checks }: { checks: GateCheck[] }) {
  return (
    <DataTable
      name="Checks"
      rows={checks}
      rowKey={({ model, check, measure, bound, required }) => [model, check, measure, bound, required].join(" ")}
      columns={[
        { title: "Check", cell: (check) => <Captioned caption={armName(check.model)}>{measureName(check)}</Captioned> },
        { title: "Required", cell: requirement },
        { title: "Measured", cell: (check) => <Measured {...check} /> },
        {
          title: "Decision",
          cell: ({ decision, reason }) => (
            <Captioned caption={(decision === "underpowered" || decision === "refused") && reason}>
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
