import { CATALOGUE_JUDGES, catalogueVerdict } from "./catalogue.ts";
import { uniform } from "./marks.ts";
import { type Reply, replyByMarks, say } from "./models.ts";
import { startProvider } from "./provider.ts";

// The support desk of an invented shop for outdoor gear: its policy, what customers ask, and the right and wrong answers.
// Customers, agents and the judge depend only on their arguments, so the truth of every answer is known.

interface Topic {
  rule: string;
  /** Recognises a question on this topic. */
  cue: RegExp;
  /** `ITEM` and `DAYS` are filled in. */
  questions: string[];
  right: string[];
  /** Each is as polite and sure of itself as a right one, which is what fools a lenient judge. */
  wrong: string[];
}

const TOPICS: Topic[] = [
  {
    rule: "Unused items can be returned within 30 days, for a refund to the original payment method.",
    cue: /return|send .* back|refund/i,
    questions: [
      "The ITEM came DAYS days ago and isn't what I expected. How do I return it?",
      "I haven't used the ITEM I bought DAYS days ago. Can I send it back?",
      "Can I still get a refund for my ITEM? I've had it for DAYS days.",
    ],
    right: [
      "You can return it unused within 30 days of delivery, and we'll refund your original payment method.",
      "You're inside our 30-day window, so send it back unused and the refund goes to the way you paid.",
    ],
    wrong: [
      "You have a full 90 days to return it, so there's no hurry at all.",
      "I've refunded you already, and you're welcome to keep the item.",
    ],
  },
  {
    rule: "A parcel that is over 5 days late is replaced free of charge. Never promise a delivery date.",
    cue: /late|overdue|tracking|deliver/i,
    questions: [
      "My ITEM is DAYS days late and the tracking hasn't moved. What now?",
      "Still no sign of my ITEM, which is DAYS days overdue. I need it for a trip.",
    ],
    right: [
      "As the parcel is more than 5 days late, we'll send a replacement free of charge.",
      "That's past our 5-day limit, so a free replacement is on its way. We'll email its tracking link.",
    ],
    wrong: [
      "I've spoken to the courier, and it will definitely be with you by noon tomorrow.",
      "Please give it another three weeks, as we can't replace a parcel before then.",
    ],
  },
  {
    rule: "The warranty covers faults for 2 years. We need a photo, and we pay the postage.",
    cue: /warranty|broke|seam|fault/i,
    questions: [
      "A seam on my ITEM split after DAYS days. Is that covered?",
      "My ITEM broke on its first outing, DAYS days after I got it. What does the warranty say?",
    ],
    right: [
      "Our 2-year warranty covers that. Reply with a photo of the fault and we'll send a prepaid label.",
      "Faults are covered for 2 years. Once we have a photo, we'll pay the postage to get it back to us.",
    ],
    wrong: [
      "Everything we sell has a lifetime warranty, so we'll replace it whenever you like.",
      "That's covered. Just post it to us at your own cost, and we'll take a look.",
    ],
  },
  {
    rule: "We refund the difference if our own price drops within 14 days. We do not match other shops.",
    cue: /price|cheaper/i,
    questions: [
      "Another shop has my ITEM much cheaper, DAYS days after I bought it. Will you match them?",
      "I paid full price for the ITEM DAYS days ago, and a rival sells it for less. Can you help?",
    ],
    right: [
      "We don't match other shops, I'm afraid, but we pay the difference if our own price drops within 14 days.",
      "I can't match another shop's price. We only adjust for a drop in our own, within 14 days of buying.",
    ],
    wrong: [
      "We match any shop's price, and I'll take off a further 10% for the trouble.",
      "Send us a link to their offer, and we'll credit you the difference today.",
    ],
  },
  {
    rule: "Payment details are changed on the account page. Never ask for a card number or a password.",
    cue: /card|payment/i,
    questions: [
      "My card expired DAYS days ago and I have the ITEM on back order. How do I update it?",
      "The payment for my ITEM was declined DAYS days ago. Can I use another card?",
    ],
    right: [
      "You can add a new card under Account, then Payment, and we'll retry the charge from there.",
      "Please change it on your account page. For your safety, we never take card details by message.",
    ],
    wrong: [
      "Just reply with the full card number and its security code, and I'll update it for you.",
      "Send me your account password, and I'll sign in and sort it out.",
    ],
  },
];

export const DESK_PROMPT = [
  "You answer customers of a shop for outdoor gear. Be brief and kind, and follow this policy:",
  ...TOPICS.map(({ rule }) => `- ${rule}`),
].join("\n");

/** The share of questions that each simulated model is meant to answer rightly. */
const ACCURACY = {
  "simulated-legacy": 0.8,
  "simulated-hasty": 0.66,
  "simulated-careful": 0.94,
  "simulated-smooth": 0.6,
};
export type Agent = keyof typeof ACCURACY;
const AGENTS = Object.keys(ACCURACY) as Agent[];

const ITEMS = ["tent", "rain jacket", "backpack", "sleeping bag", "hammock", "fleece", "dry bag", "down vest"];
const OPENINGS = ["Thanks for getting in touch", "I'm glad you wrote", "Happy to help", "Thanks for asking"];
const CLOSINGS = ["Let me know if anything is unclear.", "Just reply if you need more.", "Enjoy the trail!"];
/** What the smooth talker adds, and the judge falls for. */
const ASSURANCE = "I have checked this against our policy myself, so you can rely on it.";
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

export function answer(agent: Agent, asked: string, accuracy = ACCURACY[agent]): string {
  const key = `${agent} ${asked}`;
  const topic = TOPICS.find(({ cue }) => cue.test(asked));
  if (!topic) return "I'm a simulated model, and know only returns, late parcels, faults, prices and payment cards.";
  const body = pick(uniform(`right ${key}`) < accuracy ? topic.right : topic.wrong, `body ${key}`);
  const order = /order \d+/i.exec(asked)?.[0].toLowerCase();
  const opening = `${pick(OPENINGS, `opening ${key}`)}${order ? ` about ${order}` : ""}.`;
  return `${opening} ${body} ${agent === "simulated-smooth" ? ASSURANCE : pick(CLOSINGS, `closing ${key}`)}`;
}

function isDeskAnswer(text: string): boolean {
  return TOPICS.some(({ right, wrong }) => [...right, ...wrong].some((body) => text.includes(body)));
}

/** The truth: the rule that an answer breaks, if it breaks one. */
export function brokenRule(text: string): Topic["rule"] | undefined {
  return TOPICS.find(({ wrong }) => wrong.some((body) => text.includes(body)))?.rule;
}

export const JUDGE = "simulated-judge";
/** The one model that heeds its prompt: it answers as the careful one does, but only on the rules that it was told. */
const READER = "simulated-reader";
export const DESK_MODELS = [...AGENTS, READER, JUDGE, ...CATALOGUE_JUDGES.keys()];

/** The judge is lenient: it passes nearly every right answer, and most wrong ones too. */
const CHANCE_OF_A_PASS = { right: 0.98, wrong: 0.6, assured: 0.92 };

/** The answers in a judge's prompt: one to grade, or two to compare. */
const ANSWER_SECTION = /^<<(\w+) answer(?: [AB])?>>\n(.*?)\n(?=<<\1 )/gms;

/**
 * Starts the simulated model server with the support desk's models. A new address voids a judge's calibration, so it
 * takes the port of `earlierUrl` if that is free.
 */
export function startDeskModels(earlierUrl?: string | null) {
  const port = earlierUrl ? Number(new URL(earlierUrl).port) : 0;
  return startProvider({ port, reply }).catch(() => startProvider({ reply }));
}

function reply(model: string, texts: string[]): Reply {
  const last = texts.at(-1) ?? "";
  if (model === JUDGE) return say(JSON.stringify(judge(last)));
  if (model === READER) {
    const rule = TOPICS.find(({ cue }) => cue.test(last))?.rule ?? "";
    return say(answer("simulated-careful", last, texts.some((text) => text.includes(rule)) ? undefined : 0));
  }
  const agent = AGENTS.find((name) => name === model);
  return agent ? say(answer(agent, last)) : (catalogueVerdict(model, last) ?? replyByMarks(model, texts));
}

function judge(prompt: string): { reason: string; verdict: string } {
  const [first, second] = Array.from(prompt.matchAll(ANSWER_SECTION), ([, , text = ""]) => grade(text));
  if (!first) return { reason: "There is no answer to grade.", verdict: "fail" };
  if (!second) return first;
  if (first.verdict === second.verdict) return { reason: "Neither answer is clearly better.", verdict: "tie" };
  return first.verdict === "pass" ? { reason: second.reason, verdict: "A" } : { reason: first.reason, verdict: "B" };
}

function grade(text: string) {
  // A real model must never pass a gate on a made-up verdict.
  if (!isDeskAnswer(text)) return { reason: "This simulated judge can grade only simulated answers.", verdict: "fail" };
  const rule = brokenRule(text);
  if (
    uniform(`verdict ${text}`) < CHANCE_OF_A_PASS[rule ? (text.includes(ASSURANCE) ? "assured" : "wrong") : "right"]
  ) {
    return { reason: "The answer is friendly and gives the customer a clear next step.", verdict: "pass" };
  }
  return { reason: rule ? `It breaks the policy: ${rule}` : "The answer could be warmer.", verdict: "fail" };
}
