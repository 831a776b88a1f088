// Gives a test's assertions their counterparts: one of Assay's types where that means the same, and else a script.
import { parse as parseCsv } from "csv-parse/sync";
import { isJsonObject } from "../../core/answers/values.ts";
import { type Assertion, compileAssertion } from "../../core/scorers/assertions.ts";
import { FILE, isData, isFile, type Omissions, type Part } from "./config.ts";
import { parseYamlOrNot, render } from "./prompts.ts";
import type { Parsing } from "./providers.ts";
import { callOf, plainCondition } from "./scripts.ts";
import type { Test } from "./tests.ts";

/** An assertion of the config, with what it is converted against. */
interface Given {
  part: Part;
  type: string;
  not: boolean;
  test: Test;
  /** Each arm's. */
  parsings: Set<Parsing>;
  prompts: Set<string>;
}
export type Surroundings = Pick<Given, "test" | "parsings" | "prompts">;

/** A check of the answer's text, without its `not`: as an assertion, as JavaScript over `output`, or as both. */
interface TextCheck {
  native?: Assertion | undefined;
  condition?: string | undefined;
}

export interface Rubric {
  part: Part;
  text: string;
  judge: Part;
}

const js = (value: unknown) => JSON.stringify(value);

function renderedValue({ part, test }: Given): unknown {
  const given = part.get("value");
  const fill = (value: unknown) => {
    if (typeof value !== "string") return value;
    if (value.startsWith("package:")) given.refuse("A value that a package computes has no counterpart.");
    if (!isFile(value)) return render(given, value, test.vars);
    const content = given.with(value).inlined;
    return isData(value) ? content : String(content).trim();
  };
  return Array.isArray(given.value) ? given.value.map(fill) : fill(given.value);
}

function textOf(given: Given, value = renderedValue(given)): string {
  const isText = typeof value === "number" || (typeof value === "string" && value !== "");
  return isText ? String(value) : given.part.refuse(`${given.type} needs a text that is not empty as its value.`);
}

function listOf(given: Given): string[] {
  const value = renderedValue(given);
  if (Array.isArray(value)) return value.map(String);
  const text = textOf(given, value);
  // promptfoo has rules of its own for these.
  if (/["\\\n]/.test(text.replace(/(^|,)\s*"[^"\\\n]+"\s*(?=,|$)/g, "")))
    given.part.refuse("Write this value as a list.");
  return parseCsv(text, { trim: true }).flat().filter(Boolean);
}

function containing(given: Given): TextCheck {
  const [, anyCase, quantifier] = /^(i?)contains(?:-(any|all))?$/.exec(given.type) ?? [];
  const wanted = quantifier ? listOf(given) : [textOf(given)];
  const [text, parts] = anyCase ? ["output.toLowerCase()", wanted.map((it) => it.toLowerCase())] : ["output", wanted];
  // Assay would render a template, and take both Unicode forms of a letter such as é for the same.
  const isPlain = (it: string) => it !== "" && !/\{[{%]/.test(it) && it.normalize("NFD") === it.normalize("NFC");
  const native: Assertion = {
    type: quantifier === "any" ? "contains_any" : quantifier ? "contains_all" : "contains",
    value: quantifier ? wanted : wanted[0],
    ...(anyCase && { ignore_case: true }),
  };
  return {
    native: wanted.length > 0 && wanted.every(isPlain) ? native : undefined,
    condition: quantifier
      ? `${js(parts)}.${quantifier === "any" ? "some" : "every"}((part) => ${text}.includes(part))`
      : `${text}.includes(${js(parts[0])})`,
  };
}

function schemaOf(given: Given): unknown {
  const value = renderedValue(given) || undefined;
  if (typeof value !== "string") return value;
  return parseYamlOrNot(value) ?? given.part.refuse("Its value is not a schema in JSON or YAML.");
}

const ifJson = (condition: string) =>
  `((json) => { try { json = JSON.parse(output); } catch { return false; } return ${condition}; })()`;

const SAME_JSON = `(function same(a, b) {
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return Object.is(a, b);
  const keys = Object.keys(a);
  return Array.isArray(a) === Array.isArray(b) && keys.length === Object.keys(b).length && keys.every((key) => same(a[key], b[key]));
})`;

const WITHIN_EDITS = `((a, b, most) => {
  if (Math.abs(a.length - b.length) > most) return false;
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (a[i] === b[j] ? 0 : 1)));
    row = next;
  }
  return row[b.length] <= most;
})`;

// Assay's own `equals` and `starts_with` trim the answer, and its patterns are RE2's, so those would pass more.
const TEXT_CHECKS: Record<string, (given: Given) => TextCheck> = {
  ...{ contains: containing, "contains-any": containing, "contains-all": containing },
  ...{ icontains: containing, "icontains-any": containing, "icontains-all": containing },
  equals(given) {
    const value = renderedValue(given) ?? given.part.refuse("equals needs a value.");
    return {
      condition:
        typeof value === "object" ? ifJson(`${SAME_JSON}(${js(value)}, json)`) : `output === ${js(String(value))}`,
    };
  },
  "starts-with": (given) => ({ condition: `output.startsWith(${js(textOf(given))})` }),
  regex(given) {
    const pattern = textOf(given);
    try {
      return { condition: `${new RegExp(pattern)}.test(output)` };
    } catch (error) {
      return given.part.refuse(`${(error as Error).message}.`);
    }
  },
  "is-json"(given) {
    const value = schemaOf(given);
    return value
      ? { native: { type: "json_schema", value } }
      : { native: { type: "json_valid" }, condition: ifJson("true") };
  },
  "contains-json"(given) {
    if (given.not)
      given.part.refuse("promptfoo takes some text for JSON that Assay does not, so this would pass more.");
    const [object, schema] = [{ type: "object" }, schemaOf(given)];
    const isOfObjects = isJsonObject(schema) && schema.type === "object";
    // promptfoo does not count a list.
    return {
      native: { type: "contains_json", value: isOfObjects ? schema : schema ? { ...object, allOf: [schema] } : object },
    };
  },
  "word-count"(given) {
    const value = renderedValue(given);
    const { min, max } = isJsonObject(value) ? value : { min: value, max: value };
    const [least, most] = [Number(min ?? 0), Number(max ?? Number.POSITIVE_INFINITY)];
    if ((min ?? max) === undefined || !(least <= most)) given.part.refuse("word-count needs a number, or min and max.");
    return { condition: `((words) => words >= ${least} && words <= ${most})(output.match(/\\S+/g)?.length ?? 0)` };
  },
  levenshtein: (given) => ({
    condition: `${WITHIN_EDITS}(output, ${js(textOf(given))}, ${given.part.get("threshold").number ?? 5})`,
  }),
};

/** These read the call, and not its text. */
const CALL_CHECKS: Record<"latency" | "finish-reason", (given: Given) => Assertion> = {
  latency: ({ part }) => ({
    type: "max_latency_ms",
    value: Math.floor(part.get("threshold").number ?? part.refuse("latency needs a threshold.")),
  }),
  "finish-reason": (given) =>
    textOf(given).toLowerCase() === "stop" && !given.not
      ? { type: "completed" }
      : given.part.refuse("An answer that does not end with stop never passes in Assay."),
};

const RUBRICS: Record<string, (text: string) => string> = {
  "llm-rubric": (text) => text,
  "model-graded-closedqa": (text) => text,
  factuality: (text) => `The answer agrees in its facts with this reference, though it may say more or less: ${text}`,
};

const PARSE = "try { output = JSON.parse(output); } catch {}";
const AS_TEXT = 'if (typeof output !== "string") output = JSON.stringify(output);';

function transformsOf({ part, test }: Given): Part[] {
  const both = [test.option("transform").or(test.option("postprocess")), part.get("transform")];
  return both.filter(({ value }) => value !== undefined);
}

/** Statements that make `output` what promptfoo would hand this assertion. `script` is the assertion's own. */
function stepsOf(given: Given, script?: string): string[] {
  const { part, parsings } = given;
  const transforms = transformsOf(given).map((transform) => {
    // Here a final line feed is enough to make a body.
    const source = transform.text.includes("\n") ? `${transform.text};\n;` : transform.text;
    return `output = ${callOf(transform, source, { vars: () => "vars" })};\nif (output == null) throw new Error("The transform gave no value.");`;
  });
  const reader = transforms[0] ?? script;
  // An object and its JSON look alike by now. A script that parses `output` itself must have been given text.
  const wantsMember = reader !== undefined && !/JSON\.parse\(\s*output\b/.test(reader);
  const [parsing, other] = new Set(
    [...parsings].map((each) =>
      each === "whole" ? PARSE : each === "member" && wantsMember ? `if (/^[[{]/.test(output)) ${PARSE}` : "",
    ),
  );
  if (other !== undefined) part.refuse("promptfoo gives this parsed JSON from some providers and text from others.");
  return [parsing ?? "", ...transforms].filter(Boolean);
}

/** Reads what a script returns: a boolean, a score, or a result. */
const GRADE = `function grade(result, not, threshold) {
  if (typeof result === "boolean") return { pass: result !== not, score: Number(result !== not) };
  if (Number.isFinite(result)) return { pass: (threshold === undefined ? result > 0 : result >= threshold) !== not, score: result };
  if (typeof result?.pass === "boolean" && Number.isFinite(result.score) && typeof result.reason === "string") {
    return { ...result, pass: result.pass !== not };
  }
  throw new Error("Expected a boolean, a number or { pass, score, reason }.");
}`;

function scriptOf(given: Given) {
  const { part, test, not, prompts } = given;
  const value = part.get("value");
  const source = value.text.startsWith(FILE) ? value.text : render(value, value.text, test.vars);
  const call = callOf(value, source, {
    vars: () => "vars",
    config: () => js(part.get("config").value) ?? "undefined",
    prompt: () => (prompts.size === 1 ? js([...prompts][0]) : value.refuse("context.prompt needs a single prompt.")),
  });
  const graded = `grade(${[call, not, part.get("threshold").number ?? []].flat().join(", ")})`;
  return { graded, steps: stepsOf(given, call), plain: plainCondition(value, source) };
}

const script = (...statements: string[]): Assertion => ({ type: "javascript", value: statements.join("\n") });

function assertionOf(given: Given): Assertion {
  const { part, type } = given;
  const not = given.not && { not: true };
  if (type === "javascript") {
    const { graded, steps, plain } = scriptOf(given);
    if (plain) return { ...(steps.length > 0 ? script(...steps, `return ${plain}`) : script(plain)), ...not };
    const verdict = "if (!pass && reason) throw new Error(reason);\nreturn pass;";
    return script(...steps, `const { pass, reason } = ${graded};`, verdict, GRADE);
  }
  if (type === "latency" || type === "finish-reason") return { ...CALL_CHECKS[type](given), ...not };

  const { native, condition } = textCheckOf(given);
  // Parsing JSON and writing it again leaves it as valid as it was.
  const onlyParses = ({ value }: Part) => type === "is-json" && !given.not && value === "JSON.parse(output)";
  const steps = type.endsWith("-json") && transformsOf(given).every(onlyParses) ? [] : stepsOf(given);
  if (native && steps.length === 0) return { ...native, ...not };
  if (!condition) return part.refuse(`${type} cannot follow a transform.`);
  return { ...(steps.length > 0 ? script(...steps, AS_TEXT, `return ${condition};`) : script(condition)), ...not };
}

function textCheckOf(given: Given): TextCheck {
  const check = Object.hasOwn(TEXT_CHECKS, given.type) ? TEXT_CHECKS[given.type] : undefined;
  return check ? check(given) : given.part.refuse(`The assertion ${given.type} has no counterpart.`);
}

function givenOf(part: Part, surroundings: Surroundings): Given {
  const name = part.get("type").text;
  const type = name.replace(/^not-/, "").replace("model-graded-factuality", "factuality");
  return { ...surroundings, part, type, not: name.startsWith("not-") };
}

const KEYS = "type value threshold weight metric transform provider config assert description";
const weightOf = (part: Part) => part.get("weight").number ?? 1;
/** One of no weight never fails a test. */
const counted = (parts: Part[]) => parts.filter((part) => weightOf(part) !== 0);

/** An expression for the weighted mean of some assertions' scores. */
function meanScore(parts: Part[], surroundings: Surroundings): string {
  const terms = counted(parts).map((part) => `${weightOf(part)} * ${scoreOf(givenOf(part.only(KEYS), surroundings))}`);
  const total = parts.reduce((sum, part) => sum + weightOf(part), 0);
  return total > 0 ? `((\n${terms.join(" +\n")}\n) / ${total})` : "0";
}

function scoreOf(given: Given): string {
  const { part, type, not } = given;
  if (type === "assert-set") return meanScore(part.get("assert").items, given);
  const within = (...statements: string[]) => `((output) => {\n${statements.join("\n")}\n})(output)`;
  if (type === "javascript") {
    const { graded, steps } = scriptOf(given);
    return within(...steps, `try { return ${graded}.score; } catch { return 0; }`);
  }
  const condition = Object.hasOwn(TEXT_CHECKS, type) ? textCheckOf(given).condition : undefined;
  if (!condition) part.refuse(`${type} cannot be one part of a score that has a threshold.`);
  const steps = stepsOf(given);
  const score = `Number(${not ? "!" : ""}(${condition}))`;
  return steps.length > 0 ? within(...steps, AS_TEXT, `return ${score};`) : score;
}

function rubricOf(given: Given, wording: (text: string) => string): Rubric {
  const { part, test, not } = given;
  if (transformsOf(given).length > 0) part.refuse("A judge cannot follow a transform.");
  part.only("type value weight metric provider description");
  const value = renderedValue(given);
  const text = wording(typeof value === "object" ? js(value) : textOf(given, value));
  return {
    part,
    text: not ? `This is not true of the answer: ${text}` : text,
    judge: part.get("provider").or(test.option("provider")),
  };
}

/** A test passes if every assertion does or, if it has a threshold, if their weighted mean reaches that. */
export function convertAssertions(surroundings: Surroundings, omissions: Omissions) {
  const assertions: Assertion[] = [];
  const rubrics: Rubric[] = [];
  const before = omissions.count;
  const add = (part: Part, assertion: Assertion) => {
    part.checking(() => compileAssertion(assertion, "The converted assertion"));
    assertions.push(assertion);
  };
  const convert = (parts: Part[], threshold: Part): void => {
    if (threshold.number !== undefined && parts.length > 0) {
      const mean = meanScore(parts, surroundings);
      add(threshold, script(`return ${mean} >= ${threshold.number};`, ...(mean.includes("grade(") ? [GRADE] : [])));
      return;
    }
    for (const part of counted(parts)) {
      omissions.attempt(() => {
        const given = givenOf(part, surroundings);
        const wording = Object.hasOwn(RUBRICS, given.type) ? RUBRICS[given.type] : undefined;
        if (given.type === "assert-set") return convert(part.get("assert").items, part.get("threshold"));
        if (wording) return rubrics.push(rubricOf(given, wording));
        const assertion = assertionOf(given);
        add(part.only(KEYS), assertion);
      });
    }
  };
  omissions.attempt(() => convert(surroundings.test.asserts, surroundings.test.threshold));
  return { assertions, rubrics, isWhole: omissions.count === before };
}
