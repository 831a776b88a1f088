// Prints the redaction figures of docs/reference/privacy.md: `npm run bench -- redaction`.
// REDACTION_TEXTS names more folders to read, as PATH does. REDACTION_SHOW=tuning or held-out prints that half's matches.

import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, extname, join, relative, sep } from "node:path";
import { findPii } from "../src/core/privacy/detect.ts";
import { Redactor } from "../src/core/privacy/redactor.ts";
import { termFinder } from "../src/core/privacy/terms.ts";

const EXTENSIONS = {
  Docs: [".md", ".mdx", ".rst", ".txt"],
  JavaScript: [".js", ".mjs", ".cjs", ".ts"],
  Python: [".py"],
  SVG: [".svg"],
  Logs: [".log"],
};
/** So that a few generated bundles do not outweigh all else. */
const MAX_FILE_LENGTH = 400_000;
/** Up to 2,000 characters, ending with a line where one fits. */
const PIECE = /.{1,2000}$|.{1,2000}\n|.{1,2000}/gs;
/**
 * Packages name their authors, and show sample phones and keys. These rules, which are not the detector's, set a paragraph
 * apart whether or not redaction alters it. Any other alteration counts as false, even that of a sample card or password.
 */
const HOLDS_PERSONAL_DATA = [
  /\w@(?:[a-z\d-]+\.)+(?:com|org|net|edu|gov|info|io|me|co|dev|uk|de|fr|nl|ch|at|it|es|se|no|dk|fi|pl|cz|ru|jp|cn|in|au|nz|ca|br|us|eu)\b/i,
  /["'`]\+\d[\d ]{9,16}["'`]|\(\d{3}\) \d{3}-\d{4}/,
  /\bA[KS]IA[A-Z\d]{16}\b|-----BEGIN [A-Z ]*PRIVATE KEY/,
];

function* paragraphsIn(folder: string) {
  for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
    const [kind] = Object.entries(EXTENSIONS).find(([, known]) => known.includes(extname(entry.name))) ?? [];
    if (!kind || !entry.isFile()) continue;
    const path = join(entry.parentPath, entry.name);
    // Whole packages are held out, since the files of one resemble each other.
    const [owner = ""] = relative(folder, path).match(new RegExp(`^(?:@.*?\\${sep})?[^\\${sep}]*`)) ?? [];
    const half = Number.parseInt(hash("sha256", owner).charAt(0), 16) % 2 ? "held-out" : "tuning";
    for (const block of readFileSync(path, "utf8")
      .slice(0, MAX_FILE_LENGTH)
      .split(/\n[ \t\r]*\n/)) {
      for (const text of block.match(PIECE) ?? []) if (text.trim()) yield { kind, half, path, text };
    }
  }
}

function printFalseAlarms(folders: string[]): void {
  const seen = new Set<string>();
  const rows: Record<string, { paragraphs: number; "set apart": number; altered: number; "per 1,000": number }> = {};
  const noTerms = termFinder([]);
  for (const folder of folders) {
    for (const { kind, half, path, text } of paragraphsIn(folder)) {
      const digest = hash("md5", text, "base64");
      if (seen.has(digest)) continue;
      seen.add(digest);
      const isSetApart = HOLDS_PERSONAL_DATA.some((rule) => rule.test(text));
      const [found] = isSetApart ? [] : findPii(text, noTerms);
      for (const name of [`${half}, ${kind}`, `${half}, all`]) {
        rows[name] ??= { paragraphs: 0, "set apart": 0, altered: 0, "per 1,000": 0 };
        const row = rows[name];
        row[isSetApart ? "set apart" : "paragraphs"]++;
        if (found) row.altered++;
      }
      if (found && half === process.env.REDACTION_SHOW) {
        console.log(found.kind, JSON.stringify(text.slice(Math.max(0, found.start - 40), found.end + 15)), path);
      }
    }
  }
  for (const row of Object.values(rows)) row["per 1,000"] = Number(((1000 * row.altered) / row.paragraphs).toFixed(3));
  console.table(Object.fromEntries(Object.entries(rows).sort()));
}

printFalseAlarms([
  join(import.meta.dirname, "../node_modules"),
  ...(process.env.REDACTION_TEXTS?.split(delimiter) ?? []),
]);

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
