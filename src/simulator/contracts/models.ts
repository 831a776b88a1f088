import { uniform } from "../marks.ts";
import { CLAUSES, SEVERITIES } from "./clauses.ts";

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
