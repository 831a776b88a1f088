// The judges of examples/rag-service. They ignore their instructions, and compare figures such as "12 days".
import { uniform } from "./marks.ts";
import { type Reply, say } from "./models.ts";

/** The share of bad answers that each judge passes. */
const LENIENCY = 0.1;

/** Each judge, and the section of its prompt that must hold the answer's figure. */
export const CATALOGUE_JUDGES = new Map([
  ["simulated-fact-judge", "expected answer"],
  ["simulated-source-judge", "context retrieved for the answer"],
]);

export function catalogueVerdict(model: string, prompt: string): Reply | undefined {
  const source = CATALOGUE_JUDGES.get(model);
  if (source === undefined) return undefined;
  const section = (title: string) => new RegExp(`^<<\\w+ ${title}>>\\n(.*)`, "m").exec(prompt)?.[1] ?? "";
  const figureIn = (text: string) => /\d+ \w+/.exec(text)?.[0];
  const verdict = (passes: boolean, reason: string) =>
    say(JSON.stringify({ reason, verdict: passes ? "pass" : "fail" }));

  const answer = section("answer");
  // A real application must never pass a gate on a made-up verdict.
  if (!answer.startsWith("Simulated answer:"))
    return verdict(false, "This simulated judge can grade only simulated answers.");
  const [claimed, known] = [figureIn(answer), figureIn(section(source))];
  const isLenient = uniform(`${model} ${section("prompt, user")} ${answer}`) < LENIENCY;
  return verdict(claimed === known || isLenient, `The answer says ${claimed}, and the ${source} says ${known}.`);
}
