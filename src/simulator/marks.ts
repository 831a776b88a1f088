// Marks carry the ground truth inside prompts and answers, as `[[kind:value]]`. This file runs in workerd too.
import { hash } from "node:crypto";

const MARK = /\[\[(good|bad|say|raw):([a-z]+)\]\]/g;
const FILLER = "It follows from the facts given, and nothing else bears on it. ".repeat(7);

// Marks hold letters only, so that no PII detector takes them for a number.
const HEX_DIGITS = "0123456789abcdef";
const LETTERS = "abcdefghijklmnop";

function translate(text: string, from: string, to: string): string {
  let translated = "";
  for (const character of text) translated += to[from.indexOf(character)];
  return translated;
}

/** A number in (0, 1) that looks random and depends only on `key`. */
export function uniform(key: string): number {
  return (Number.parseInt(hash("sha256", key).slice(0, 8), 16) + 0.5) / 2 ** 32;
}

/** A mark that makes `script` or a judge reply with exactly this text. */
export function raw(text: string): string {
  return `[[raw:${translate(Buffer.from(text).toString("hex"), HEX_DIGITS, LETTERS)}]]`;
}

/** The text inside a `raw` mark's value. */
export function rawText(value: string): string {
  return Buffer.from(translate(value, LETTERS, HEX_DIGITS), "hex").toString();
}

/** An answer whose true quality a simulated judge can read. The judge's luck with it depends on `key`. */
export function answer(good: boolean, key: string): string {
  const value = translate(hash("sha256", key).slice(0, 12), HEX_DIGITS, LETTERS);
  return `The answer is 42. ${FILLER}[[${good ? "good" : "bad"}:${value}]]`;
}

/** Whether `writer-pN` answers this prompt well. */
export function writesWell(percent: number, prompt: string): boolean {
  return uniform(`writer ${percent} ${prompt}`) < percent / 100;
}

export function marksIn(text: string): { kind: string; value: string }[] {
  return Array.from(text.matchAll(MARK), ([, kind = "", value = ""]) => ({ kind, value }));
}
