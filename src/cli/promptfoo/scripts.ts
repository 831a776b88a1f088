// Turns promptfoo's JavaScript, which runs in Node, into an expression for the sandbox, or says why it cannot run there.
import { type AnyNode, type Expression, type Program, parse, tokenizer } from "acorn";
import { isFile, type Part } from "./config.ts";

const GLOBALS = new Set(
  `output context arguments undefined NaN Infinity Object Array String Number Boolean Symbol BigInt RegExp JSON Math Map Set
  WeakMap WeakSet Error TypeError RangeError SyntaxError parseInt parseFloat isNaN isFinite encodeURI decodeURI
  encodeURIComponent decodeURIComponent atob btoa console`.split(/\s+/),
);
/** These depend on chance, a locale or the provider. */
const MISSING_MEMBERS = /^(random|localeCompare|toLocale\w+|providerResponse|logProbs)$/;

/** Each is asked for only if the script reads it. */
export type Context = Record<string, () => string>;

/** An expression that calls the script on `output`. */
export function callOf(part: Part, source: string, context: Context): string {
  const callee = isFile(source)
    ? exportedFunction(part, source)
    : `(function (output, context) {\n${bodyOf(source)}\n})`;
  const members = [...new Set(["vars", ...contextRead(part, callee)])].map((name) => {
    const value = Object.hasOwn(context, name) ? context[name] : undefined;
    return value ? `${name}: ${value()}` : part.refuse(`A script here has no context.${name}.`);
  });
  return `${callee}(output, { ${members.join(", ").replace("vars: vars", "vars")} })`;
}

/** Several lines are a body. One line is an expression, perhaps after some declarations. */
function bodyOf(source: string): string {
  if (source.trimEnd().includes("\n")) return source.trimEnd();
  const line = source.trim().replace(/;+$/, "");
  if (!/^(const|let|var)\s/.test(line)) return `return ${line}`;
  let [depth, last] = [0, 0];
  try {
    for (const { type, end } of tokenizer(line, { ecmaVersion: "latest" })) {
      if (/^\$?[([{]$/.test(type.label)) depth++;
      else if (/^[)\]}]$/.test(type.label)) depth--;
      else if (type.label === ";" && depth === 0) last = end;
    }
  } catch {
    // The syntax error is reported when the whole is parsed.
  }
  return last > 0 ? `${line.slice(0, last)} return ${line.slice(last).trim()}` : line;
}

/** The module's text, inside an expression whose value is the function. */
function exportedFunction(part: Part, reference: string): string {
  const [, file, name] = /^(.+\.[cm]?js)(?::([\w$]+))?$/.exec(reference) ?? [];
  if (!file) part.refuse("Only a script in a .js, .cjs or .mjs file can be carried over.");
  const text = part.read(part.files(file)[0] as string).trim();
  const commonJs = text
    .replace(/^export default /m, "module.exports = ")
    .replace(/^export (?=function|const|let)/gm, "");
  const chosen = name ? `module.exports.${name}${commonJs === text ? "" : ` ?? ${name}`}` : "module.exports";
  return `((module, exports = module.exports) => {\n${commonJs}\nreturn ${chosen};\n})({ exports: {} })`;
}

function syntaxOf(part: Part, source: string): Program {
  try {
    return parse(source, { ecmaVersion: "latest", allowReturnOutsideFunction: true });
  } catch (error) {
    if (/^\s*import\b/m.test(source)) part.refuse("A script here cannot import modules.");
    return part.refuse(`The script does not parse: ${(error as Error).message.replace(/ \(\d+:\d+\)$/, "")}.`);
  }
}

/** A node and all below it, without the names of members and labels, which are not variables. */
function* nodesOf(node: AnyNode): Generator<AnyNode> {
  yield node;
  for (const [key, child] of Object.entries(node)) {
    if (["property", "key", "label"].includes(key) && !("computed" in node && node.computed)) continue;
    for (const each of [child].flat()) if (typeof each?.type === "string") yield* nodesOf(each);
  }
}

const nameOf = (node: AnyNode | null | undefined) =>
  node?.type === "Identifier" ? node.name : node?.type === "Literal" ? String(node.value) : "";

/** Refuses a script that needs more than the sandbox has. Gives the members of `context` that it reads. */
function contextRead(part: Part, callee: string): string[] {
  const nodes = [...nodesOf(syntaxOf(part, callee))];
  const bindings = nodes.flatMap((node) => [
    ...("params" in node ? node.params : []),
    ...("id" in node && node.id ? [node.id] : []),
    ...("param" in node && node.param ? [node.param] : []),
  ]);
  const declared = new Set(bindings.flatMap((binding) => [...nodesOf(binding)].map(nameOf)));
  const seconds = nodes.flatMap(
    (node) => ("params" in node && nameOf(node.params[0]) === "output" && node.params[1]) || [],
  );
  const isContext = (node: AnyNode | null | undefined) =>
    node?.type === "Identifier" && ["context", "ctx", ...seconds.map(nameOf)].includes(node.name);
  const keysOf = (pattern: AnyNode) =>
    pattern.type === "ObjectPattern" ? pattern.properties.map((each) => ("key" in each ? nameOf(each.key) : "…")) : [];

  const read = seconds.flatMap(keysOf);
  for (const node of nodes) {
    if (node.type === "Identifier" && !GLOBALS.has(node.name) && !declared.has(node.name)) {
      part.refuse(`A script here has no ${node.name}.`);
    }
    if (("async" in node && node.async) || node.type === "ImportExpression")
      part.refuse("A script here cannot be async.");
    if (node.type === "VariableDeclarator" && isContext(node.init)) read.push(...keysOf(node.id));
    if (node.type !== "MemberExpression") continue;
    const member = nameOf(node.property);
    if (MISSING_MEMBERS.test(member)) part.refuse(`A script here has no ${member}.`);
    if (isContext(node.object)) read.push(member);
  }
  return read;
}

/** The script as Assay would have it written, if it is an expression that can give only true or false. */
export function plainCondition(part: Part, source: string): string | undefined {
  if (isFile(source) || !bodyOf(source).startsWith("return ") || source.trim().includes("\n")) return undefined;
  const line = source.trim().replace(/;+$/, "");
  const [statement, other] = syntaxOf(part, `return ${line}`).body;
  if (other || statement?.type !== "ReturnStatement" || !statement.argument || !isCondition(statement.argument))
    return undefined;
  const references = [...nodesOf(statement)].filter((node) => node.type === "Identifier" && node.name === "context");
  const shortened = line.replace(/\bcontext\.(?=vars\b)/g, "");
  // Unless every `context` is a variable that is followed by `.vars`, the text is left as it is.
  const isSafe =
    !/\bcontext\b/.test(shortened) && line.length - shortened.length === references.length * "context.".length;
  return isSafe ? shortened : undefined;
}

function isCondition(node: Expression): boolean {
  if (node.type === "LogicalExpression") return isCondition(node.left) && isCondition(node.right);
  if (node.type === "UnaryExpression") return node.operator === "!";
  if (node.type === "BinaryExpression") return /^([!=]==?|[<>]=?|in|instanceof)$/.test(node.operator);
  const method =
    node.type === "CallExpression" && node.callee.type === "MemberExpression" ? nameOf(node.callee.property) : "";
  return ["includes", "startsWith", "endsWith", "test", "every", "some", "isArray", "hasOwnProperty"].includes(method);
}
