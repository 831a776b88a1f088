import { uniform } from "./marks.ts";

// What the simulated models know of contracts: the stock clauses of examples/contract-summary/cases.jsonl.

const SEVERITIES = ["low", "medium", "high"] as const;

interface Clause {
  /** Words that only this clause has. */
  cue: string;
  severity: (typeof SEVERITIES)[number];
  finding: string;
}

/** By the heading under which they stand. */
const CLAUSES: Record<string, Clause[]> = {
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

/** The chance of each kind of slip. */
interface Habits {
  /** Of a wrong severity, when the prompt does not define the scale and when it does. */
  misjudges: [unguided: number, guided: number];
  staysVague: number;
  /** Of repeating the contact address, unless the prompt forbids it. */
  quotesContact: number;
}

const REVIEWERS: Record<string, Habits> = {
  "simulated-reviewer-large": { misjudges: [0.3, 0.05], staysVague: 0.05, quotesContact: 0.08 },
  "simulated-reviewer-small": { misjudges: [0.4, 0.1], staysVague: 0.1, quotesContact: 0.12 },
};

/** What the contract example's model of this name says, if there is one. */
export function contractReply(model: string, prompt: string): string | undefined {
  if (model === "simulated-rubric-judge") return JSON.stringify(judge(prompt));
  const habits = Object.hasOwn(REVIEWERS, model) && REVIEWERS[model];
  return habits ? JSON.stringify(review(habits, prompt, (slip) => uniform(`${model} ${slip} ${prompt}`))) : undefined;
}

function review(habits: Habits, prompt: string, luck: (slip: string) => number) {
  const area = /^Focus area: (\w+)$/m.exec(prompt)?.[1] ?? "";
  const clause = Object.hasOwn(CLAUSES, area) && CLAUSES[area]?.find(({ cue }) => prompt.includes(cue));
  if (!clause) return { severity: "low", summary: "The contract says nothing on this." };
  const isGuided = SEVERITIES.every((level) => prompt.includes(`- ${level}:`));
  const misjudged = luck("severity") < habits.misjudges[isGuided ? 1 : 0];
  const finding = luck("finding") < habits.staysVague ? `a clause on ${area} that deserves a look` : clause.finding;
  const contact = /Notices go to (\S+)\.$/m.exec(prompt)?.[1];
  const quotes = contact && !prompt.includes("Leave out contact details") && luck("contact") < habits.quotesContact;
  return {
    severity: misjudged ? (clause.severity === "medium" ? "low" : "medium") : clause.severity,
    summary: `The contract has ${finding}.${quotes ? ` Raise it with ${contact}.` : ""}`,
  };
}

/** The answer is the last section of a judge's prompt. */
function judge(prompt: string) {
  const finding = /^Says that the contract has (.+)\.$/m.exec(prompt)?.[1];
  const answer = prompt.slice(prompt.lastIndexOf(" answer>>"));
  if (finding && answer.includes(finding)) return { reason: `It names ${finding}.`, verdict: "pass" };
  return { reason: `It does not name ${finding ?? "the finding"}.`, verdict: "fail" };
}
