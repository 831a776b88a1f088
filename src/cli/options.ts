import { type Command, InvalidArgumentError } from "commander";

export const DEFAULT_DATA_FOLDER = ".assay";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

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
    .option("--failures <count>", "also print that many failing samples", parseCount)
    .option("--summary <file>", "write the gate and the results as Markdown", parseNonEmpty)
    .option("--junit <file>", "write the gate as JUnit XML", parseNonEmpty)
    .option("--evidence <file>", "write the evidence, without content", parseNonEmpty)
    .addHelpText("after", "\nExit codes: 0 pass, 1 fail, 2 error or refused, 3 underpowered.");
  return usingServer(command);
}
