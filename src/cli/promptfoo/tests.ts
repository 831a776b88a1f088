// Gathers a config's tests from its lists, files and scenarios, and gives each its defaults.
import { dirname, extname } from "node:path";
import { parse } from "csv-parse/sync";
import { isJsonObject, parseJson } from "../../core/answers/values.ts";
import { MAX_SAMPLES } from "../../core/limits.ts";
import type { Variables } from "../../core/templates.ts";
import { FILE, isData, isFile, type Omissions, type Part } from "./config.ts";

/** A test with one value for each of its variables. */
export interface Test {
  part: Part;
  vars: Variables;
  metadata: Variables;
  asserts: Part[];
  threshold: Part;
  option(name: string): Part;
}

const TEST_KEYS = "description vars assert threshold options metadata";
const OPTIONS = "prefix suffix transform postprocess provider disableVarExpansion disableDefaultAsserts runSerially";

export function readTests(config: Part, omissions: Omissions): Test[] {
  const defaults = omissions.attempt(() => config.get("defaultTest").loaded) ?? config.with({});
  const listed = (part: Part) => omissions.each(part.items, testsIn);
  // Each test is its layers, of which the last wins.
  const plain = listed(config.get("tests")).map((test) => [test]);
  const scenarios = omissions.attempt(() => config.get("scenarios").loadedItems) ?? [];
  const combined = scenarios.flatMap((scenario) => {
    const tests = scenario.get("tests").or(scenario.with({}));
    return listed(scenario.get("config")).flatMap((shared) => listed(tests).map((test) => [shared, test]));
  });
  const hasNone = config.get("tests").items.length + scenarios.length === 0;
  return omissions.each(hasNone ? [[config.with({})]] : [...plain, ...combined], (layers) => {
    for (const layer of [defaults, ...layers]) {
      omissions.otherKeys(layer, TEST_KEYS);
      omissions.otherKeys(layer.get("options"), OPTIONS);
    }
    return merged(defaults, layers);
  });
}

function merged(defaults: Part, own: Part[]): Test[] {
  const layers = [defaults, ...own];
  const part = own.at(-1) as Part;
  const last = (find: (layer: Part) => Part) => layers.map(find).reduce((earlier, later) => later.or(earlier));
  const option = (name: string) => last((layer) => layer.get("options").get(name));
  const description = own.map((layer) => layer.get("description").value).findLast(Boolean);
  const test = {
    ...{ part, option, threshold: last((layer) => layer.get("threshold")) },
    metadata: Object.assign({ description }, ...layers.map((layer) => layer.get("metadata").value)),
    asserts: (option("disableDefaultAsserts").value ? own : layers).flatMap((layer) => layer.get("assert").loadedItems),
  };

  let combinations: Variables[] = [{}];
  for (const [name, variable] of new Map(layers.flatMap((layer) => variablesOf(layer.get("vars"))))) {
    const values = valuesOf(variable, !option("disableVarExpansion").value);
    if (combinations.length * values.length > MAX_SAMPLES) part.refuse(`Its lists make over ${MAX_SAMPLES} cases.`);
    combinations = combinations.flatMap((vars) => values.map((value) => ({ ...vars, [name]: value })));
  }
  return combinations.map((vars) => ({ ...test, vars: resolved(vars) }));
}

function variablesOf(vars: Part): [string, Part][] {
  const holders = vars.items.flatMap((item) =>
    isJsonObject(item.value) ? item : item.files(item.text, dirname(item.place.file)).map((path) => item.parse(path)),
  );
  return holders.flatMap((holder) => holder.keys.map((name): [string, Part] => [name, holder.get(name)]));
}

/** A list of texts stands for one test with each, and so does a glob. */
function valuesOf(variable: Part, expand: boolean): unknown[] {
  const { value = null } = variable;
  const isList = expand && Array.isArray(value) && typeof value[0] === "string";
  return (isList ? value : [value]).flatMap((each) => {
    if (isFile(each)) return variable.files(each).map((path) => fileVariable(variable, path));
    if (typeof each === "string" && each.startsWith("package:"))
      variable.refuse("A variable that a package computes has no counterpart.");
    return [typeof each === "string" ? each.replace(/\n$/, "") : each];
  });
}

function fileVariable(variable: Part, path: string): string {
  if (/\.(py|[cm]?[jt]s)$/.test(path)) variable.refuse("A variable that a program computes has no counterpart.");
  if (/\.ya?ml$/.test(path)) return JSON.stringify(variable.parse(path).value);
  const text = variable.read(path);
  if (/\.(pdf|svg)$/i.test(path) || /[\0\ufffd]/.test(text)) variable.refuse(`${path} is not plain text.`);
  return text.trim();
}

/** A variable may name another. promptfoo replaces the first such name in each, five times over. */
function resolved(vars: Variables): Variables {
  for (let round = 0; round < 5; round++) {
    for (const [name, value] of Object.entries(vars)) {
      if (typeof value !== "string") continue;
      vars[name] = value.replace(/\{\{\s*(\w+)\s*\}\}/, (whole, other) =>
        Object.hasOwn(vars, other) ? String(vars[other]) : whole,
      );
    }
  }
  return vars;
}

function testsIn(entry: Part): Part[] {
  if (isJsonObject(entry.value) && !("path" in entry.value)) return [entry];
  const reference = entry.get("path").or(entry).text;
  if (/^\w+:\/\//.test(reference.replace(FILE, ""))) entry.refuse("Remote tests are not fetched. Save them as CSV.");
  if (/\.(py|[cm]?[jt]s)(:\w+)?$/.test(reference)) entry.refuse("Tests that a program makes must be saved as a file.");
  return entry.files(reference).flatMap((file) => {
    if (isData(file)) return entry.parse(file).loadedItems;
    if (extname(file) === ".csv") return csvTests(entry, file);
    if (extname(file) !== ".jsonl") entry.refuse(`Save ${file} as CSV, YAML, JSON or JSONL.`);
    return entry
      .read(file)
      .split("\n")
      .flatMap((text, index) => {
        const test = entry.with(parseJson(text), { file, line: index + 1 });
        return text.trim() === "" ? [] : isJsonObject(test.value) ? test : test.refuse("Expected a JSON object.");
      });
  });
}

function csvTests(entry: Part, file: string): Part[] {
  const text = entry.read(file);
  let rows: { record: Record<string, string>; info: { lines: number } }[];
  try {
    rows = parse(text, { columns: true, bom: true, relax_quotes: true, info: true });
  } catch (error) {
    return entry.refuse(`${file}: ${(error as Error).message}`);
  }
  return rows.map(({ record }, index) => {
    const row = entry.with(record, { file, line: (rows[index - 1]?.info.lines ?? 1) + 1 });
    return row.with(csvTest(row, record));
  });
}

function csvTest(row: Part, record: Record<string, string>): Variables {
  const vars: Variables = {};
  const options: Variables = {};
  const metadata: Variables = {};
  const rest: Variables = {};
  const assert: Variables[] = [];
  for (const [column, cell] of Object.entries(record)) {
    const [name, text] = [column.trim(), cell.trim()];
    if (!/^__(expected|metadata|config:|(prefix|suffix|description|threshold|metric|providerOutput)$)/.test(name))
      vars[name] = cell;
    else if (text === "" || name === "__metric" || name === "__metadata") continue;
    else if (name.startsWith("__expected")) assert.push(csvAssertion(text));
    else if (name.startsWith("__metadata:")) metadata[name.replace(/^__metadata:|\[\]$/g, "")] = cell;
    else if (name === "__prefix" || name === "__suffix") options[name.slice(2)] = cell;
    else if (name === "__threshold")
      rest.threshold = Number.isFinite(Number(text)) ? Number(text) : row.refuse("__threshold is no number.");
    else rest[name.slice(2)] = cell;
  }
  return { ...rest, vars, options, metadata, assert };
}

/** Every type that promptfoo knows, since a cell that starts with none of them is an answer to equal. */
const TYPES = `agent-rubric answer-relevance bleu classifier i?contains(?:-all|-any)? contains-(?:html|json|sql|xml)
  context-(?:faithfulness|recall|relevance) conversation-relevance cost equals factuality finish-reason g-eval gleu
  guardrails is-(?:html|json|refusal|sql|xml|valid-[a-z-]+) javascript latency levenshtein llm-rubric meteor
  model-graded-[a-z]+ moderation perplexity(?:-score)? pi python regex rouge-[lns] ruby search-rubric skill-used
  similar(?::cosine|:dot|:euclidean)? starts-with tool-call-f1 trace-[a-z-]+ trajectory:[a-z-]+ webhook word-count`;
const CELL = new RegExp(`^((?:not-)?(?:${TYPES.replace(/\s+/g, "|")}))(?:\\((\\d+(?:\\.\\d+)?)\\))?(?::(.*))?$`, "s");

function csvAssertion(cell: string): Variables {
  const spelled = cell
    .replace(/^(fn|eval):|^(?=file:\/\/.*\.[cm]?[jt]s$)/, "javascript:")
    .replace(/^(?=file:\/\/.*\.py($|:))/, "python:")
    .replace(/^grade:/, "llm-rubric:");
  const [, type, threshold, value] = CELL.exec(spelled) ?? [];
  if (type === undefined) return { type: "equals", value: cell };
  const usual = /(latency|levenshtein)$/.test(type) ? 0.75 : undefined;
  return { type, value: value?.trim(), threshold: threshold === undefined ? usual : Number(threshold) };
}
