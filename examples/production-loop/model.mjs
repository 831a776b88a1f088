// Invented support tickets, and a simulated model server that sorts them into queues by their keywords.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const TOPICS = [
  { queue: "billing", cue: /charged/, text: "I was charged twice for" },
  { queue: "delivery", cue: /waiting/, text: "I am still waiting for" },
  { queue: "returns", cue: /send back/, text: "I want to send back" },
];
export const QUEUES = TOPICS.map(({ queue }) => queue);

/** So many tickets, from this order number on, each with its right queue. */
export function tickets(first, count) {
  return Array.from({ length: count }, (_, n) => {
    const { queue, text } = TOPICS[n % TOPICS.length];
    return { ticket: `${text} order ${first + n}.`, expected: queue };
  });
}

export async function startModels() {
  const degraded = new Set();
  const server = createServer(async (request, response) => {
    const { model, messages } = await json(request);
    const ticket = messages.at(-1).content;
    const { queue } = TOPICS.find(({ cue }) => cue.test(ticket));
    const isChatty = degraded.has(model) && /[0-3]\.$/.test(ticket);
    const message = { role: "assistant", content: isChatty ? `Happy to help! I would say ${queue}.` : queue };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ model, choices: [{ index: 0, message, finish_reason: "stop" }] }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** As a provider's update might: under the same name, the model now chats in four replies of ten. */
    degrade: (model) => degraded.add(model),
  };
}
