import { debuglog, stripVTControlCharacters } from "node:util";
import { type Command, CommanderError } from "commander";
import { printable } from "./output/terminal.ts";

/** Exit codes 1 and 3 are the gate's "fail" and "underpowered", so no mistake may end with either. */
export const EXIT_ERROR = 2;

const debug = debuglog("assay");

/** Runs a command line so that whatever goes wrong ends as one line on stderr. `NODE_DEBUG=assay` adds the stack. */
export async function runProgram(program: Command): Promise<void> {
  // Node 22 warns that node:sqlite is experimental, which no user can act on.
  process.removeAllListeners("warning").on("warning", (warning) => debug("%O", warning));
  process.on("uncaughtException", exitWith);
  takeOverErrors(program);
  await program.parseAsync().catch(exitWith);
}

function takeOverErrors(command: Command): void {
  command.exitOverride().configureOutput({ outputError: (text, write) => write(`${oneLine(text)}\n`) });
  command.commands.forEach(takeOverErrors);
}

function exitWith(error: unknown): never {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : EXIT_ERROR);
  debug("%O", error);
  console.error(`error: ${oneLine(error instanceof Error ? error.message : String(error))}`);
  process.exit(EXIT_ERROR);
}

function oneLine(text: string): string {
  const lines = text.split("\n").flatMap((line) => line.trim() || []);
  return printable(stripVTControlCharacters(lines.join(" ")));
}
