import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, Option } from "commander";
import { InputError } from "../../core/input.ts";
import { evalJsonSchema } from "../eval/eval-spec.ts";
import { writeFile } from "../files.ts";
import { PACKAGE_ROOT } from "../package.ts";
import { print, printJson } from "../terminal.ts";

const EXAMPLES = ["support-desk", "rag-service", "refund-agent"];
const SCHEMA_FILE = "eval.schema.json";

export const initCommand = new Command("init")
  .summary("Write an example eval that runs at once, with no key.")
  .description("Write an example eval on simulated models, with the JSON Schema for editors. No file is overwritten.")
  .argument("[folder]", "where to write it", ".")
  .addOption(new Option("--example <name>", "which example").choices(EXAMPLES).default(EXAMPLES[0]).conflicts("from"))
  .option("--from <config>", "convert a promptfoo config, in place of the example")
  .option("--partial", "with --from, leave out what cannot be converted")
  .option("--schema", "only print the JSON Schema of eval files")
  .option("--json", "print the files' paths as JSON")
  .action(init);

function exampleFiles(example: string): Map<string, string> {
  const folder = join(PACKAGE_ROOT, "examples", example);
  const entries = readdirSync(folder, { withFileTypes: true }).filter((each) => each.isFile());
  return new Map(entries.map(({ name }) => [name, readFileSync(join(folder, name), "utf8")]));
}

async function init(
  folder: string,
  options: { example: string; from?: string; partial?: boolean; schema?: boolean; json?: boolean },
): Promise<void> {
  if (options.schema) return printJson(evalJsonSchema());

  const { from, partial = false } = options;
  if (partial && from === undefined) throw new InputError("--partial goes with --from. Add that, or remove this.");
  const byName =
    from === undefined
      ? exampleFiles(options.example)
      : await (await import("../promptfoo/convert.ts")).filesFrom(from, partial);

  const contents = new Map<string, string>();
  for (const [name, text] of byName) {
    const header = name === "eval.yaml" ? `# yaml-language-server: $schema=${SCHEMA_FILE}\n` : "";
    contents.set(join(folder, name), header + text);
  }
  contents.set(join(folder, SCHEMA_FILE), `${JSON.stringify(evalJsonSchema(), null, 2)}\n`);

  const files = [...contents.keys()];
  const taken = files.find(existsSync);
  if (taken) throw new InputError(`${taken} already exists, so nothing was written. Name another folder.`);
  for (const [path, text] of contents) writeFile(path, text);
  if (options.json) return printJson({ files });
  print(...files.map((path) => `Wrote ${path}`), "", `Run it with: assay run ${join(folder, "eval.yaml")}`);
}
