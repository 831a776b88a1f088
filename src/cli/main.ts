import { Command } from "commander";
import { evidenceCommand } from "./commands/evidence.ts";
import { gateCommand } from "./commands/gate.ts";
import { importCommand } from "./commands/import.ts";
import { initCommand } from "./commands/init.ts";
import { reportCommand } from "./commands/report.ts";
import { runCommand } from "./commands/run.ts";
import { serveCommand } from "./commands/serve.ts";
import { verifyCommand } from "./commands/verify.ts";
import { VERSION } from "./package.ts";
import { runProgram } from "./run-program.ts";

// Every command is loaded on every call, so each imports what is slow to load inside its action.
const program = new Command("assay")
  .description("Tells you whether a model, prompt or routing change is safe to ship.")
  .version(VERSION)
  .addCommand(initCommand)
  .addCommand(runCommand)
  .addCommand(gateCommand)
  .addCommand(evidenceCommand)
  .addCommand(verifyCommand)
  .addCommand(reportCommand)
  .addCommand(importCommand)
  .addCommand(serveCommand);

await runProgram(program);
