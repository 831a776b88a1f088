// Answers questions about an invented shop's catalogue. Usage: PORT=8000 node service.mjs a|b|c
// The search is real. The model that words the answer is simulated.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const passages = readFileSync(new URL("catalogue.txt", import.meta.url), "utf8")
  .trim()
  .split("\n");
const wordsOf = (text) => text.toLowerCase().match(/\w+/g) ?? [];

/** How each version turns a question into search terms. B knows some synonyms, and C cuts the query short. */
const SYNONYMS = new Map(Object.entries({ price: "costs", heavy: "weighs", guaranteed: "warranty", arrive: "ships" }));
const termsOf = {
  a: wordsOf,
  b: (question) => wordsOf(question).map((word) => SYNONYMS.get(word) ?? word),
  c: (question) => wordsOf(question).slice(0, 3),
}[process.argv[2]];

function retrieve(question) {
  const terms = termsOf(question);
  const matches = (passage) =>
    wordsOf(passage).filter((word) => terms.some((term) => word === term || word === `${term}s`)).length;
  return passages.reduce((best, passage) => (matches(passage) > matches(best) ? passage : best));
}

const UNITS = [
  [/cost|price/, "dollars"],
  [/weigh|heavy/, "grams"],
  [/warranty|guaranteed/, "years"],
  [/./, "days"],
];

/** As models do, it sometimes makes up a figure that its context lacks. */
function simulatedModel(question, context) {
  const [, unit] = UNITS.find(([cue]) => cue.test(question));
  const makesItUp = !context.includes(unit) && question.length % 3 > 0;
  return `Simulated answer: ${makesItUp ? `I believe it is ${question.length} ${unit}.` : context}`;
}

createServer(async (request, response) => {
  const { question } = await json(request);
  const text = retrieve(question);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ reply: simulatedModel(question, text), sources: [{ text }] }));
}).listen(process.env.PORT, "127.0.0.1");
