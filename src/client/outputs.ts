// Asks the user's own application for its outputs. The CLI and `evaluate` share this, so it imports nothing of core/.
import type { Case, StructuredOutput } from "./api.generated.ts";
import { AssayError } from "./transport.ts";

export const DEFAULT_CONCURRENCY = 16;
export const DEFAULT_TIMEOUT_SECONDS = 120;
/** The server's limit on a case, which holds every arm's output, less room for their names. */
const MAX_ROW_BYTES = 1024 * 1024 - 4096;
const MAX_OUTPUT_DEPTH = 32;
const MAX_ERROR_LENGTH = 500;
/** An application that fails on this many cases in a row is taken for dead. */
const DEAD_AFTER = 20;

/** All that an application sees of a case. */
export interface Question {
  id: string;
  input: Case["input"];
  metadata: Record<string, unknown>;
}

/** One repeat of one case: what is asked, and the row of the dataset that takes the outputs. */
export interface Row {
  question: Question;
  data: Case;
}

export interface Application {
  label: string;
  /** What it throws leaves the case unscored, unless that is an `ApplicationDown`. */
  ask(row: Row): Promise<StructuredOutput>;
}

/** An application cannot answer at all, so no run was started. */
export class ApplicationDown extends AssayError {
  override name = "ApplicationDown";
}

/** A row for each repeat. Rows with the same prompt count as one group on the server. */
export function rowsOf(cases: Case[], repeats = 1): Row[] {
  return cases.flatMap((each) => {
    // A column may be metadata too, as in `slice_by: [expected]`.
    const { expected: _, rubric: __, label: ___, ...metadata } = each.metadata ?? {};
    const question = { id: each.id, input: each.input, metadata };
    return Array.from({ length: repeats }, (_, n) => ({
      question,
      data: { ...each, id: repeats > 1 ? `${each.id}#${n + 1}` : each.id },
    }));
  });
}

export function putOutput({ data }: Row, name: string, output: NonNullable<Case["output"]>): void {
  data.outputs = { ...data.outputs, [name]: output };
}

interface CollectOptions {
  concurrency: number;
  signal?: AbortSignal;
  onOutput?(application: Application, row: Row, output: StructuredOutput): void;
}

/** Puts each application's output into each row, under the application's label. */
export async function collectOutputs(rows: Row[], applications: Application[], options: CollectOptions): Promise<void> {
  const order = spreadOrder(rows);
  const room = order.map(({ data }) => (MAX_ROW_BYTES - byteLength(data)) / applications.length);
  let hasEnded = false;

  function workersOf(application: Application): Promise<void>[] {
    const hasFailed = new Uint8Array(order.length);
    const queue = order.entries();
    return Array.from({ length: options.concurrency }, async () => {
      for (const [at, row] of queue) {
        options.signal?.throwIfAborted();
        const output = await outputOrError(application, row, room[at] as number);
        if (hasEnded) return;
        putOutput(row, application.label, output);
        options.onOutput?.(application, row, output);
        if (output.error === undefined) continue;
        hasFailed[at] = 1;
        const streak = streakAround(hasFailed, at);
        if (streak < Math.min(DEAD_AFTER, order.length)) continue;
        const extent = streak === order.length ? "every case" : `${streak} cases in a row`;
        throw new ApplicationDown(`${application.label} failed on ${extent}. On ${row.data.id}: ${output.error}`);
      }
    });
  }
  await Promise.all(applications.flatMap(workersOf)).finally(() => {
    hasEnded = true;
  });
}

/** Files are often sorted by kind. In this order, a kind that always fails does not look like a dead application. */
function spreadOrder(rows: Row[]): Row[] {
  const placed = rows.map((row, at) => ({ row, place: (at * 0.6180339887498949) % 1 }));
  return placed.sort((a, b) => a.place - b.place).map(({ row }) => row);
}

/** In the order of asking, because failures often come back sooner or later than answers do. */
function streakAround(hasFailed: Uint8Array, at: number): number {
  let [first, last] = [at, at];
  while (hasFailed[first - 1]) first -= 1;
  while (hasFailed[last + 1]) last += 1;
  return last - first + 1;
}

async function outputOrError(application: Application, row: Row, room: number): Promise<StructuredOutput> {
  try {
    const output = await application.ask(row);
    if (byteLength(output) <= room) return output;
    return { error: "The output is too large: a case and all its outputs may take 1 MB." };
  } catch (error) {
    if (error instanceof ApplicationDown) throw error;
    return {
      error: (error instanceof Error ? error.message : String(error)).slice(0, MAX_ERROR_LENGTH) || "It threw.",
    };
  }
}

const encoder = new TextEncoder();
const byteLength = (value: unknown) => encoder.encode(JSON.stringify(value)).length;

export const timedOut = (seconds: number) => new Error(`It gave no output within ${seconds} seconds.`);

type Check = (value: unknown) => boolean;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const isText = (value: unknown) => typeof value === "string";
const isUpTo = (most: number) => (value: unknown) => typeof value === "number" && value >= 0 && value <= most;
const isName = (name: string) => name === name.trim() && name.length <= 200 && /^\P{Cc}+$/u.test(name);
const isListOf = (value: unknown, check: Check) => Array.isArray(value) && value.every(check);
const isShallow = (value: unknown, depth = MAX_OUTPUT_DEPTH): boolean =>
  typeof value !== "object" || (depth > 0 && Object.values(value ?? {}).every((each) => isShallow(each, depth - 1)));

const isPart: Check = (part) => isObject(part) && isText(part.type) && isText(part.text ?? "");
const isToolCall: Check = (call) =>
  isObject(call) &&
  isText(call.id ?? "") &&
  (call.type ?? "function") === "function" &&
  isObject(call.function) &&
  isText(call.function.name) &&
  isText(call.function.arguments);

function isMessage(message: unknown, roles = ["system", "developer", "user", "assistant", "tool"]): boolean {
  if (!isObject(message) || !roles.includes(message.role as string)) return false;
  const { role, content, tool_calls, tool_call_id } = message;
  const mayBeSilent = role === "assistant" && (content === null || Boolean(tool_calls));
  return (
    (content == null ? mayBeSilent : isText(content) || isListOf(content, isPart)) &&
    isListOf(tool_calls ?? [], isToolCall) &&
    isText(tool_call_id ?? "")
  );
}

export const OUTPUT_FIELDS = new Map<string, [shape: string, check: Check]>([
  ["answer", ["text or an assistant message", (value) => isText(value) || isMessage(value, ["assistant"])]],
  ["context", ["text or a list of texts", (value) => isText(value) || isListOf(value, isText)]],
  ["steps", ["a list of messages in OpenAI's chat format", (value) => isListOf(value, (step) => isMessage(step))]],
  [
    "scores",
    [
      "an object of true or false by name, and a name one unpadded line of up to 200 characters",
      (value) =>
        isObject(value) && Object.entries(value).every(([name, it]) => isName(name) && typeof it === "boolean"),
    ],
  ],
  ["error", ["text", (value) => isText(value) && value !== ""]],
  ["latency_ms", ["a number from 0 to a billion", isUpTo(1e9)]],
  ["cost_usd", ["a number from 0 to a million", isUpTo(1e6)]],
]);

/** Checks parsed JSON as the server will, because the server would refuse all the cases for one wrong output. */
export function toOutput(value: unknown, latency_ms?: number): StructuredOutput {
  const wrong = (what: string) => new Error(`The output has the wrong shape: ${what}.`);
  const given = isObject(value) && !("role" in value) ? value : { answer: value };
  const fields = Object.entries(given).filter(([, each]) => each != null);
  for (const [name, each] of fields) {
    const [shape, check] = OUTPUT_FIELDS.get(name) ?? [];
    if (!check) throw wrong(`${JSON.stringify(name)} is none of ${[...OUTPUT_FIELDS.keys()].join(", ")}`);
    if (!check(each)) throw wrong(`${name} must be ${shape}`);
  }
  if (given.answer == null && given.error == null) throw wrong("it has no answer");
  if (!isShallow(given)) throw wrong(`it nests over ${MAX_OUTPUT_DEPTH} levels deep`);
  return { latency_ms: latency_ms && Math.round(latency_ms), ...Object.fromEntries(fields) };
}
