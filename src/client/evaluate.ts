// A run on outputs that the caller supplies.
import type { Case, DryRun, Gate, NewRun, Run } from "./api.generated.ts";
import { failureLines, findFailures } from "./failures.ts";
import type { Assay } from "./index.ts";
import {
  type Application,
  collectOutputs,
  DEFAULT_CONCURRENCY,
  DEFAULT_TIMEOUT_SECONDS,
  putOutput,
  type Row,
  rowsOf,
  timedOut,
  toOutput,
} from "./outputs.ts";
import { AssayError } from "./transport.ts";

const LISTED_CASES = 20;
const SERVERS_SCORES = /^(assertions|exact_match|pii_leak|rubric|rubric_.+)$/;

type Output = NonNullable<Case["output"]>;
type RunRequest = Omit<NewRun, "dry_run">;

export type EvaluatedCase<Input> = Omit<Case, "id" | "input"> & { id?: string; input: Input };

/** A function of a case's `input`, or any arm of the API. */
export type EvaluatedArm<Input> = ((input: Input) => Output | Promise<Output>) | NewRun["baseline_model"];

export interface EvaluateOptions
  extends Omit<
    RunRequest,
    "baseline_model" | "candidate_models" | "sample_filters" | "sample_count" | "consume_dataset"
  > {
  /** For each call of a function. Default 120. */
  timeout_seconds?: number;
  /** The traffic that the cases stand for. */
  tag?: string;
  /** Ends the work, and cancels the run. */
  signal?: AbortSignal;
}

export interface Evaluation {
  run: Run;
  gate: Gate;
  passed: boolean;
  /** Throws a `GateError` that lists the failing cases, unless the gate passed. */
  assertPassed(): void;
}

/** The gate did not pass. The message gives its reason, and then the first cases that regressed, or else that failed. */
export class GateError extends AssayError {
  override name = "GateError";
}

export async function evaluate<Input extends Case["input"]>(
  client: Assay,
  cases: EvaluatedCase<Input>[],
  arms: Record<string, EvaluatedArm<Input>> | EvaluatedArm<Input>[],
  { timeout_seconds = DEFAULT_TIMEOUT_SECONDS, repeats = 1, tag, signal, ...fields }: EvaluateOptions = {},
): Promise<Evaluation> {
  if (!Number.isInteger(repeats) || repeats < 1 || repeats > 20) throw new AssayError("repeats must be 1 to 20.");
  if (!(timeout_seconds > 0 && timeout_seconds <= 3600)) throw new AssayError("timeout_seconds must be up to 3600.");
  if ("sample_count" in fields) throw new AssayError("evaluate takes no sample_count. Give it fewer cases.");
  const labels = Array.isArray(arms) ? [] : Object.keys(arms);
  const number = labels.length > 1 && labels.find((label) => /^(0|[1-9]\d{0,9})$/.test(label));
  if (number) {
    throw new AssayError(
      `JavaScript moves the key ${number} to the front of an object, so the baseline is unclear. Write it as "v${number}".`,
    );
  }
  const applications: Application[] = [];
  const [baseline_model, ...candidate_models] = Object.entries(arms).map(([key, arm], at) => {
    const named = Array.isArray(arms) ? undefined : key;
    if (typeof arm !== "function") return { label: named, ...(typeof arm === "string" ? { model: arm } : arm) };
    const label = named ?? (arm.name || defaultLabel(at));
    applications.push({ label, ask: ({ question }) => callFunction(arm, question.input as Input, timeout_seconds) });
    return { stored: label };
  });
  if (!baseline_model) throw new AssayError("There are no arms. Give at least one; the first is the baseline.");
  // The function's outputs would replace the stored ones, and it would be compared with itself.
  const stored = Object.values(arms).map((arm) => Object(arm).stored);
  const taken = applications.find(({ label }) => stored.includes(label));
  if (taken) throw new AssayError(`${taken.label} is a stored output's name. Give the function another label.`);
  const body = { ...fields, baseline_model, candidate_models };
  const withIds = cases.map((each, at) => ({ ...each, id: each.id ?? `case_${at + 1}` }));
  const supplied = new SuppliedCases(client, rowsOf(withIds, repeats), applications, { tag });

  await supplied.dryRun(body);
  await collectOutputs(supplied.rows, applications, { concurrency: fields.concurrency ?? DEFAULT_CONCURRENCY, signal });
  const { id } = await supplied.start(body);
  const run = await client.evals.wait(id, { signal }).catch(async (error) => {
    if (signal?.aborted) await client.evals.cancel(id).catch(() => {});
    throw error;
  });
  const gate = await client.evals.gate(id);
  const failures = gate.pass
    ? undefined
    : await findFailures(client, run, { count: LISTED_CASES, rows: supplied.rows });
  return {
    ...{ run, gate, passed: gate.pass },
    assertPassed() {
      if (!failures) return;
      const headline = `The gate of run ${id} did not pass: ${gate.decision}. ${gate.reason}`;
      throw new GateError([headline, ...failureLines(failures, gate)].join("\n"));
    },
  };
}

export const defaultLabel = (position: number) => (position === 0 ? "baseline" : `candidate ${position}`);

async function callFunction<Input>(arm: (input: Input) => unknown, input: Input, seconds: number) {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const started = performance.now();
  // A copy, because an agent may well add its turns to the list of messages.
  let value = arm(structuredClone(input));
  // Only a promise is awaited: other calls run meanwhile, and would count towards this one's latency.
  if (typeof Object(value).then === "function") {
    const late = new Promise((_, reject) => {
      timer = setTimeout(() => reject(timedOut(seconds)), seconds * 1000);
    });
    value = await Promise.race([value, late]).finally(() => clearTimeout(timer));
  }
  return toOutput(JSON.parse(JSON.stringify(value) ?? "null"), performance.now() - started);
}

/** Cases whose outputs go to the server only as a run's content: their dataset lasts until the run has copied it. */
export class SuppliedCases {
  readonly rows: Row[];
  readonly #client: Assay;
  readonly #labels: string[];
  readonly #dataset: { tag?: string; idPrefix?: string };

  constructor(client: Assay, rows: Row[], asked: { label: string }[], dataset: { tag?: string; idPrefix?: string }) {
    this.rows = rows;
    this.#client = client;
    this.#labels = asked.map(({ label }) => label);
    this.#dataset = dataset;
  }

  /** Finds a mistake in the run before any application is called, with stand-ins for their outputs. */
  async dryRun(body: RunRequest): Promise<DryRun> {
    const ids = [body.criterion_id ?? [], body.criterion_ids ?? []].flat();
    const criteria = await Promise.all(ids.map((id) => this.#client.criteria.get(id)));
    const judged = [...criteria.map(({ name }) => name), ...Object.keys(body.criteria ?? {})];
    // Any other score may be one that the application gives.
    const own = Object.keys(body.gate?.scores ?? {}).filter(
      (name) => !judged.includes(name) && !SERVERS_SCORES.test(name),
    );
    const standIn = { answer: "…", scores: Object.fromEntries(["its own", ...own].map((name) => [name, true])) };
    const rows = this.rows.map((row) => ({ ...row, data: { ...row.data } }));
    for (const row of rows) for (const label of this.#labels) putOutput(row, label, standIn);

    const dataset_id = await this.#upload(rows, body);
    return this.#client.evals
      .dryRun({ ...body, sample_filters: { dataset_id } })
      .finally(() => this.#erase(dataset_id));
  }

  async start(body: RunRequest): Promise<Run> {
    const dataset_id = await this.#upload(this.rows, body);
    try {
      return await this.#client.evals.create({ ...body, sample_filters: { dataset_id }, consume_dataset: true });
    } catch (error) {
      await this.#erase(dataset_id);
      throw error;
    }
  }

  async #upload(rows: Row[], { project_id }: RunRequest): Promise<string> {
    const { tag, idPrefix } = this.#dataset;
    const id = idPrefix && idPrefix + crypto.getRandomValues(new Uint32Array(2)).join("");
    const file = new Blob([rows.map(({ data }) => `${JSON.stringify(data)}\n`).join("")]);
    return (await this.#client.evals.datasets.upload({ file, filename: "outputs.jsonl", id, project_id, tag })).id;
  }

  async #erase(id: string): Promise<void> {
    // If this fails too, the error to show is the first one.
    await this.#client.delete("/v1/evals/datasets/{id}", { params: { id }, isRepeatable: true }).catch(() => {});
  }
}
