import { counted } from "../../core/gate/wording.ts";
import { MAX_EXCERPT_LENGTH } from "../../platform/limits.ts";

/** Keeps both ends, because a prompt's question and an answer's conclusion tend to come last. */
export function excerpt(text: string): string {
  if (text.length <= MAX_EXCERPT_LENGTH) return text;
  const half = MAX_EXCERPT_LENGTH / 2;
  const head = text.slice(0, half).replace(/\p{Surrogate}$/u, "");
  const tail = text.slice(-half).replace(/^\p{Surrogate}/u, "");
  return `${head}\n[… ${counted(text.length - head.length - tail.length, "character")} left out …]\n${tail}`;
}
