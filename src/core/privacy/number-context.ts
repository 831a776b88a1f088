// Digits alone rarely say what they are. These patterns read what stands around them.

import { matchAt } from "./finding.ts";

// Models and word processors write non-breaking spaces and hyphens, and en dashes.
export const SPACE = String.raw` \u00a0\u202f`;
export const DASH = String.raw`\-\u2010-\u2013`;

/** The number goes no further: what follows is no part of an id, a decimal, a time or an amount. */
export const END = String.raw`(?![\w%€]|-\w|[.:]\d)`;

/** What can stand between a label and its number: `phone number is `, `"order_id": "`, `Tel. no: `. */
const FILLER = String.raw`(?:[\s"'*_.:=#>-]|number|num|no|nr|id|is|was|me|us|at|on){0,12}`;

/** A test of whether one of the `labels` introduces the number at an index. */
export function labelledBy(labels: string): (text: string, index: number) => boolean {
  const pattern = new RegExp(`(?<=(?:${labels})${FILLER})`, "iy");
  return (text, index) => matchAt(pattern, text, index) !== null;
}

export const isReference = labelledBy(
  "(?<![a-z])(?:order|invoice|ticket|tracking|ref|reference|sku|serial|isbn|imei|build|version|timestamp)",
);

export function digitsOf(text: string): string {
  return text.replace(/\D/g, "");
}
