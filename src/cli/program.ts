// What every command shares: how it ends, and its common options.
import { debuglog, stripVTControlCharacters } from "node:util";
import { type Command, CommanderError, InvalidArgumentError } from "commander";
import { printable } from "./terminal.ts";

/** Exit codes 1 and 3 are the gate's "fail" and "underpowered", so no mistake may end with either. */
export const EXIT_ERROR = 2;

export const DEFAULT_DATA_FOLDER = ".assay";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const debug = debuglog("assay");

/** Runs a command line so that whatever goes wrong ends as one line on stderr. `NODE_DEBUG=assay` adds the stack. */
export async function runProgram(program: Command, commands: (() => Promise<Command>)[] = []): Promise<void> {
  // Node 22 warns that node:sqlite is experimental, which no user can act on.
  process.removeAllListeners("warning").on("warning", (warning) => debug("%O", warning));
  process.on("uncaughtException", exitWith);
  for (const load of commands) program.addCommand(await load().catch(exitWith));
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

export function parseNonEmpty(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("It is empty.");
  return text;
}

export function parseCount(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1.");
  return Number(text);
}

export interface ServerOptions {
  data: string;
  json?: boolean;
}

/** Adds what every command that uses a server has. */
export function usingServer(command: Command): Command {
  return command
    .option("--json", "print the result as JSON")
    .option("--data <folder>", "the embedded server's data, without ASSAY_URL", parseNonEmpty, DEFAULT_DATA_FOLDER)
    .addHelpText(
      "after",
      `
Environment:
  ASSAY_URL, ASSAY_API_KEY  the server to use. Without ASSAY_URL, an embedded
                            one runs for the duration of the command`,
    );
}

export interface OutcomeOptions extends ServerOptions {
  allowUnderpowered?: boolean;
  failures?: number;
  summary?: string;
  junit?: string;
  evidence?: string;
}

/** Adds what the commands that end with a gate's decision have. */
export function endingInGate(command: Command): Command {
  command
    .option("--allow-underpowered", "exit 0, with a warning, when the gate cannot decide")
    .option("--failures <count>", "print that many failing samples, even after a pass", parseCount)
    .option("--summary <file>", "write the gate and the results as Markdown", parseNonEmpty)
    .option("--junit <file>", "write the gate as JUnit XML", parseNonEmpty)
    .option("--evidence <file>", "write the evidence, without content", parseNonEmpty)
    .addHelpText("after", "\nExit codes: 0 pass, 1 fail, 2 error or refused, 3 underpowered.");
  return usingServer(command);
}
