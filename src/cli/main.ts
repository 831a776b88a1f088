import { Command } from "commander";
import { serveCommand } from "./commands/serve.ts";
import { verifyCommand } from "./commands/verify.ts";
import { VERSION } from "./package.ts";
import { runProgram } from "./run-program.ts";

// Every command is loaded on every call, so each imports what is slow to load inside its action.
const program = new Command("assay")
  .description("Tells you whether a model, prompt or routing change is safe to ship.")
  .version(VERSION)
  .addCommand(serveCommand)
  .addCommand(verifyCommand);

await runProgram(program);
