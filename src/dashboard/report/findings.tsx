import type { GateCheck, Results, Run } from "../../client/index.ts";
import { Section } from "../ui/layout.tsx";
import { Checks } from "./checks.tsx";
import { Noninferiority, WinRates } from "./paired-plots.tsx";
import { PassRates } from "./pass-rates.tsx";
import { Scores } from "./scores.tsx";

export interface FindingsProps {
  run: Run;
  results: Results;
  /** Their thresholds are drawn on the plots. */
  checks: GateCheck[];
}

/** Each plot that applies to the run, and its own checks one by one. */
export function Findings(props: FindingsProps) {
  const { run } = props;
  const ownChecks = run.gate_result?.checks ?? [];
  return (
    <>
      {run.certified && <Noninferiority {...props} />}
      <PassRates {...props} />
      {!run.certified && <Noninferiority {...props} />}
      <WinRates {...props} />
      <Scores {...props} />
      {ownChecks.length > 1 && (
        <Section title="Checks" about="The run passes only if every one does.">
          <Checks checks={ownChecks} />
        </Section>
      )}
    </>
  );
}
