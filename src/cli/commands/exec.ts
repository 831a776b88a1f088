import { spawn } from "node:child_process";
import { once } from "node:events";
import { Command } from "commander";
import { InputError } from "../../core/input.ts";
import { DEFAULT_PROJECT_ID } from "../../core/schemas/fields.ts";
import { connected, setRedaction } from "../connect.ts";
import { DEFAULT_DATA_FOLDER, EXIT_ERROR, parseNonEmpty, STOP_SIGNALS } from "../program.ts";

export const execCommand = new Command("exec")
  .summary("Run a program, such as pytest, with a server for its client.")
  .description(
    "Run a program with ASSAY_URL and ASSAY_API_KEY set. Unless ASSAY_URL is set already, a server runs for its duration.",
  )
  .usage("[options] <program> [arguments...]")
  .passThroughOptions()
  .argument("<program>")
  .argument("[arguments...]")
  .option("--data <folder>", "the embedded server's data", parseNonEmpty, DEFAULT_DATA_FOLDER)
  .addHelpText("after", "\nThe exit code is the program's.")
  .action(exec);

function exec(program: string, args: string[], options: { data: string }): Promise<void> {
  return connected(options, async ({ client, apiKey, isShared }) => {
    if (!isShared) await setRedaction(client, DEFAULT_PROJECT_ID);
    const env = { ...process.env, ASSAY_URL: client.url, ASSAY_API_KEY: apiKey };
    const child = spawn(program, args, { env, stdio: "inherit" });
    // A terminal sends its Ctrl-C to the program too, and a second would cut the program's own clean-up short.
    const passOn = (signal: NodeJS.Signals) => (signal === "SIGINT" && process.stdin.isTTY) || child.kill(signal);
    for (const signal of STOP_SIGNALS) process.on(signal, passOn);
    const [code] = await once(child, "exit").catch(({ code }: NodeJS.ErrnoException) => {
      throw new InputError(`${program} could not be started (${code}). Check its name.`);
    });
    process.exitCode = code ?? EXIT_ERROR;
  });
}
