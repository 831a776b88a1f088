import { join } from "node:path";
import { Command } from "commander";
import { PACKAGE_ROOT, VERSION } from "./package.ts";
import { runProgram } from "./program.ts";

/** In the order of the help. Only the command that is called is loaded, which keeps each quick to start. */
const COMMANDS: Record<string, () => Promise<Command>> = {
  init: async () => (await import("./commands/init.ts")).initCommand,
  fields: async () => (await import("./commands/fields.ts")).fieldsCommand,
  run: async () => (await import("./commands/run.ts")).runCommand,
  gate: async () => (await import("./commands/gate.ts")).gateCommand,
  runs: async () => (await import("./commands/history.ts")).runsCommand,
  diff: async () => (await import("./commands/history.ts")).diffCommand,
  export: async () => (await import("./commands/history.ts")).exportCommand,
  delete: async () => (await import("./commands/delete.ts")).deleteCommand,
  label: async () => (await import("./commands/label.ts")).labelCommand,
  evidence: async () => (await import("./commands/evidence.ts")).evidenceCommand,
  verify: async () => (await import("./commands/evidence.ts")).verifyCommand,
  report: async () => (await import("./commands/report.ts")).reportCommand,
  import: async () => (await import("./commands/import.ts")).importCommand,
  exec: async () => (await import("./commands/exec.ts")).execCommand,
  serve: async () => (await import("./commands/serve.ts")).serveCommand,
};

const program = new Command("assay")
  .description("Tells you whether a model, prompt or routing change is safe to ship.")
  // So that `exec` can leave a program its own options.
  .enablePositionalOptions()
  .version(VERSION)
  .addHelpText("after", `\nThe manual starts at ${join(PACKAGE_ROOT, "README.md")}`);
const called = new Map(Object.entries(COMMANDS)).get(process.argv[2] ?? "");

await runProgram(program, called ? [called] : Object.values(COMMANDS));
