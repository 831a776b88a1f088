// Simulated customers and agents. Everything depends only on its arguments, and the truth of every answer is known.
import { uniform } from "../marks.ts";
import { TOPICS, type Topic } from "./topics.ts";

export const DESK_PROMPT = [
  "You answer customers of a shop for outdoor gear. Be brief and kind, and follow this policy:",
  ...TOPICS.map(({ rule }) => `- ${rule}`),
].join("\n");

/** The share of questions that each simulated model is meant to answer rightly. */
const ACCURACY = { "simulated-legacy": 0.8, "simulated-hasty": 0.66, "simulated-careful": 0.94 };
export type Agent = keyof typeof ACCURACY;
export const AGENTS = Object.keys(ACCURACY) as Agent[];

const ITEMS = ["tent", "rain jacket", "backpack", "sleeping bag", "hammock", "fleece", "dry bag", "down vest"];
const OPENINGS = ["Thanks for getting in touch", "I'm glad you wrote", "Happy to help", "Thanks for asking"];
const CLOSINGS = ["Let me know if anything is unclear.", "Just reply if you need more.", "Enjoy the trail!"];
const FIRST_ORDER = 4100;

function pick<T>(choices: T[], key: string): T {
  return choices[Math.floor(uniform(key) * choices.length)] as T;
}

/** What customer number `n` asks. */
export function question(n: number): string {
  const days = 6 + Math.floor(uniform(`days ${n}`) * 20);
  const wording = pick(pick(TOPICS, `topic ${n}`).questions, `wording ${n}`);
  return `Order ${FIRST_ORDER + n}: ${wording.replace("ITEM", pick(ITEMS, `item ${n}`)).replace("DAYS", String(days))}`;
}

export function answer(agent: Agent, asked: string): string {
  const key = `${agent} ${asked}`;
  const topic = TOPICS.find(({ cue }) => cue.test(asked));
  if (!topic) return "I'm a simulated model, and know only returns, late parcels, faults, prices and payment cards.";
  const body = pick(uniform(`right ${key}`) < ACCURACY[agent] ? topic.right : topic.wrong, `body ${key}`);
  const order = /order \d+/i.exec(asked)?.[0].toLowerCase();
  const opening = `${pick(OPENINGS, `opening ${key}`)}${order ? ` about ${order}` : ""}.`;
  return `${opening} ${body} ${pick(CLOSINGS, `closing ${key}`)}`;
}

export function isDeskAnswer(text: string): boolean {
  return TOPICS.some(({ right, wrong }) => [...right, ...wrong].some((body) => text.includes(body)));
}

/** The truth: the rule that an answer breaks, if it breaks one. */
export function brokenRule(text: string): Topic["rule"] | undefined {
  return TOPICS.find(({ wrong }) => wrong.some((body) => text.includes(body)))?.rule;
}
