// The arms whose outputs the CLI supplies: it reads them from files, or asks the user's applications.
import { dirname, resolve } from "node:path";
import { defaultLabel, SuppliedCases } from "../../client/evaluate.ts";
import type { Case, StructuredOutput } from "../../client/index.ts";
import {
  type Application,
  collectOutputs,
  isObject,
  putOutput,
  type Row,
  rowsOf,
  toOutput,
} from "../../client/outputs.ts";
import { openRows } from "../../core/cases/case-file.ts";
import { Faults, type Row as FileRow, feedRows } from "../../core/cases/rows.ts";
import { digestOf } from "../../core/digest.ts";
import { counted } from "../../core/gate/wording.ts";
import { InputError, quoted } from "../../core/input.ts";
import { MAX_CASES } from "../../core/limits.ts";
import type { EvalFile } from "../eval/eval-file.ts";
import { type ApplicationArm, isApplication } from "../eval/eval-spec.ts";
import type { CheckedCases, Job } from "../eval/inputs.ts";
import { openCases, reading } from "../files.ts";
import { note } from "../terminal.ts";
import { progressBar } from "../watch.ts";
import { functionCaller } from "./functions.ts";
import { httpCaller } from "./http.ts";
import type { Journal } from "./journal.ts";
import { type Caller, commandCaller } from "./processes.ts";
import { type Surroundings, Variables } from "./settings.ts";

/** An application that is loaded. Its identity says whether a saved output is its own. */
interface Loaded extends Application {
  identity: string;
}

export class Applications {
  readonly cases: SuppliedCases;
  /** Starts the id of a run's dataset, and so shows that a run was made from these cases and arms. */
  readonly idPrefix: string;
  readonly #file: EvalFile;
  readonly #loaded: Loaded[];

  /** Reads the stored files and loads the applications, which finds their mistakes. No case is asked yet. */
  static async load(job: Job, checked: CheckedCases): Promise<Applications> {
    const { file } = job;
    const { repeats, sample_count } = file.spec;
    const arms = file.arms.flatMap(({ field, arm }, at) =>
      isApplication(arm) ? { field, arm, label: arm.label ?? defaultLabel(at) } : [],
    );
    if (sample_count !== undefined && (repeats > 1 || arms.some(({ arm }) => !arm.stored))) {
      throw file.mistake(
        "sample_count",
        "An application is asked every case of its file. Remove this, or use a shorter file.",
      );
    }
    if (checked.cases.length * repeats > MAX_CASES) {
      throw file.mistake("repeats", `Cases × repeats is over ${MAX_CASES.toLocaleString("en")}. Use fewer.`);
    }
    const taken = arms.find(({ label }) => file.storedNames.includes(label));
    if (taken)
      throw file.mistake(`${taken.field}.label`, `${taken.label} is a stored output's name. Choose another label.`);

    const rows = rowsOf(
      checked.cases.map((each) => withOutputs(each, file.storedNames)),
      repeats,
    );
    const loaded: Loaded[] = [];
    for (const { field, arm, label } of arms) {
      const { stored } = arm;
      if (stored)
        await file.at(`${field}.stored`, () => putStored(file.pathOf(new Variables().fill(stored.file)), rows, label));
      else loaded.push(await load(file, field, { ...arm, label }, rows));
    }
    return new Applications(job, rows, loaded, checked.tag);
  }

  private constructor({ client, file }: Job, rows: Row[], loaded: Loaded[], tag: string | undefined) {
    const identity = digestOf([rows.map(({ data }) => data), loaded.map((each) => each.identity), tag ?? null]);
    this.idPrefix = `ds_${identity.slice(0, 24)}_`;
    this.cases = new SuppliedCases(client, rows, loaded, { tag, idPrefix: this.idPrefix });
    this.#file = file;
    this.#loaded = loaded;
  }

  get calls(): number {
    return this.cases.rows.length * this.#loaded.length;
  }

  /** Asks for every output that the journal lacks, and writes each to it as it comes. */
  async ask(journal: Journal): Promise<void> {
    if (this.calls === 0) return;
    const { concurrency, revision = null } = this.#file.spec;
    let reused = 0;
    const journaled = this.#loaded.map(({ label, identity, ask }) => ({
      label,
      async ask(row: Row) {
        const key = digestOf([identity, revision, row.data.id, row.question]).slice(0, 32);
        const saved = journal.get(key);
        if (saved) reused += 1;
        return saved ?? journal.add(key, await ask(row));
      },
    }));

    const failures = new Map<string, { count: number; first: string }>();
    const bar = progressBar("Asking", "calls");
    bar.start(this.calls, 0);
    function onOutput({ label }: Application, { data }: Row, { error }: StructuredOutput): void {
      bar.increment();
      if (error === undefined) return;
      const { count = 0, first = `On ${data.id}: ${error}` } = failures.get(label) ?? {};
      failures.set(label, { count: count + 1, first });
    }
    await collectOutputs(this.cases.rows, journaled, { concurrency, onOutput }).finally(() => bar.stop());
    if (journal.isResumed) note(`Used ${counted(reused, "saved output")}.`);
    for (const [label, { count, first }] of failures)
      note(`warning: ${label} left ${counted(count, "case")} unscored. ${first}`);
  }
}

/** Outputs that no arm uses are not uploaded. */
function withOutputs({ outputs = {}, ...rest }: Case, names: string[]): Case {
  const used = Object.entries(outputs).filter(([name]) => names.includes(name));
  return used.length > 0 ? { ...rest, outputs: Object.fromEntries(used) } : rest;
}

function load(file: EvalFile, field: string, arm: ApplicationArm & { label: string }, rows: Row[]): Promise<Loaded> {
  const variables = new Variables();
  const surroundings = {
    cwd: resolve(dirname(file.path)),
    concurrency: file.spec.concurrency,
    timeoutSeconds: arm.timeout_seconds ?? file.spec.timeout_seconds,
    variables,
  };
  const kind = (["http", "python", "js", "exec"] as const).find((name) => arm[name] !== undefined);
  return file.at(`${field}.${kind}`, async () => {
    const caller = await callerOf(arm, surroundings);
    for (const { question } of caller.check ? rows : []) {
      try {
        caller.check?.(question);
      } catch (error) {
        if (error instanceof InputError) throw new InputError(`Case ${question.id} does not fit. ${error.message}`);
      }
    }
    // A port that the CLI chose, or a key that was renewed, makes no other application of it.
    const address = arm.http && !arm.http.start ? variables.fill(arm.http.url) : null;
    return {
      label: arm.label,
      identity: digestOf([{ ...arm, timeout_seconds: null }, address]),
      async ask({ question }) {
        const output = await caller.ask(question);
        return output.error === undefined ? output : { ...output, error: variables.mask(output.error) };
      },
    };
  });
}

function callerOf({ http, python, js, exec }: ApplicationArm, surroundings: Surroundings): Caller | Promise<Caller> {
  if (http) return httpCaller(http, surroundings);
  if (exec) return commandCaller(exec, surroundings);
  return functionCaller(python ? "python" : "js", (python ?? js) as string, surroundings);
}

/** Gives each row the output that the file has for its case's id. */
async function putStored(path: string, rows: Row[], label: string): Promise<void> {
  const outputs = await reading(path, () => readStored(path));
  const matched = new Set<string>();
  for (const row of rows) {
    const output = outputs.get(row.question.id);
    if (output === undefined) continue;
    putOutput(row, label, output);
    matched.add(row.question.id);
  }
  if (matched.size === 0) {
    throw new InputError(`${path} has an output for no case. Give it the cases' ids, such as ${rows[0]?.question.id}.`);
  }
  const missing = rows.filter(({ question }) => !matched.has(question.id)).map(({ question }) => question.id);
  if (missing.length > 0) {
    note(`warning: ${path} has no output for ${counted(new Set(missing).size, "case")}, such as ${missing[0]}.`);
  }
}

/** Parts of an output that a row may hold beside its answer. Without them, an error or a tool call would go unseen. */
const PARTS = ["context", "steps", "scores", "error"];

async function readStored(path: string): Promise<Map<string, StructuredOutput | undefined>> {
  const outputs = new Map<string, StructuredOutput | undefined>();
  const faults = new Faults();
  const fieldOf = (name: string) => ["id", "output"].find((field) => field === name.trim().toLowerCase());
  function onRow({ names, values }: FileRow): void {
    const cell = (field: string) => values[names.findIndex((name) => name.trim().toLowerCase() === field)];
    const [id, output] = [cell("id"), cell("output")];
    if (!["string", "number"].includes(typeof id) || output === undefined)
      throw new InputError("A row needs an id and an output.");
    const key = String(id).trim();
    if (outputs.has(key)) throw new InputError(`The id ${quoted(key)} is on an earlier line too. Ids must be unique.`);
    const parts = PARTS.flatMap((part) => (cell(part) ? [[part, cell(part)]] : []));
    const answer = typeof output === "object" ? output : String(output);
    const given = isObject(answer) && !("role" in answer) ? answer : { answer };
    try {
      const isAbsent = output === null && !cell("error");
      outputs.set(key, isAbsent ? undefined : toOutput({ ...Object.fromEntries(parts), ...given }));
    } catch (error) {
      throw new InputError((error as Error).message);
    }
  }
  const { file, filename } = await openCases(path);
  const open = (head: string) => openRows(head, filename, { faults, fieldOf, onRow });
  for await (const _ of feedRows(file.stream(), faults, open));
  return outputs;
}
