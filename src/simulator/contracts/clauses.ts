// What the simulated models know of contracts: the stock clauses of examples/contract-summary/cases.jsonl.

export const SEVERITIES = ["low", "medium", "high"] as const;

interface Clause {
  /** Words that only this clause has. */
  cue: string;
  severity: (typeof SEVERITIES)[number];
  finding: string;
}

/** By the heading under which they stand. */
export const CLAUSES: Record<string, Clause[]> = {
  indemnity: [
    { cue: "without limit", severity: "high", finding: "an uncapped indemnity" },
    { cue: "times the annual fees", severity: "medium", finding: "a one-sided indemnity with a high cap" },
    { cue: "indemnifies the other", severity: "low", finding: "a mutual indemnity capped at the fees" },
  ],
  termination: [
    { cue: "without notice", severity: "high", finding: "a right to terminate without notice or refund" },
    { cue: "of the remaining fees", severity: "medium", finding: "a fee for early termination" },
    { cue: "Either party may", severity: "low", finding: "a mutual right to terminate on notice" },
  ],
  renewal: [
    { cue: "in its sole discretion", severity: "high", finding: "an automatic renewal at any price" },
    {
      cue: "unless the Customer objects",
      severity: "medium",
      finding: "an automatic renewal with a long notice period",
    },
    { cue: "only by written agreement", severity: "low", finding: "a renewal by agreement only" },
  ],
  data: [
    { cue: "for any purpose", severity: "high", finding: "an unrestricted use of customer data" },
    { cue: "subcontractors of its choice", severity: "medium", finding: "a free choice of subcontractors" },
    { cue: "only on the Customer's instructions", severity: "low", finding: "a use of data on instructions only" },
  ],
};
