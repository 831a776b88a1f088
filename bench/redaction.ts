// Prints the redaction figures of docs/privacy.md. Run it with `npm run bench -- redaction`.

import { readFileSync } from "node:fs";
import { Redactor } from "../src/core/privacy/redactor.ts";

const KB = 1024;
const fill = (text: string, size: number) => text.repeat(Math.ceil(size / text.length)).slice(0, size);

/** CPU microseconds per KB to redact a message and restore its echo: the best of five rounds of 2 MB. */
function cost(content: string, terms: string[]): number {
  const calls = Math.ceil((2048 * KB) / content.length);
  const rounds = Array.from({ length: 5 }, () => {
    const before = process.cpuUsage();
    for (let call = 0; call < calls; call++) {
      const redactor = new Redactor(terms);
      for (const message of redactor.redactMessages([{ role: "user", content }])) redactor.restoreMessage(message);
    }
    const { user, system } = process.cpuUsage(before);
    return user + system;
  });
  return Math.min(...rounds) / ((calls * content.length) / KB);
}

const prose = readFileSync(new URL("../LICENSE", import.meta.url), "utf8");
const manyTerms = Array.from({ length: 1000 }, (_, index) => `${((index + 1) * 7919 ** 2).toString(36)} Ltd`);
const inputs: [name: string, text: string, terms: string[]][] = [
  ["Prose", prose, []],
  ["Prose, 1,000 terms", prose, manyTerms],
  ["Prose with an email and a phone in each KB", `a@example.com, +44 20 7946 0958. ${prose}`, []],
  ["Nothing but the beginnings of phone numbers", "+1 ", []],
];

const sizesInKb = [1, 100, 1000];
console.log(`${"µs per KB at".padEnd(44)}${sizesInKb.map((size) => `${size} KB`.padStart(9)).join("")}`);
for (const [name, text, terms] of inputs) {
  const costs = sizesInKb.map((size) => cost(fill(text, size * KB), terms));
  console.log(name.padEnd(44) + costs.map((each) => each.toFixed(1).padStart(9)).join(""));
}
