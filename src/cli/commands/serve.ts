import { existsSync, writeFileSync } from "node:fs";
import { Command, InvalidArgumentError } from "commander";
import { DEFAULT_DATA_FOLDER, parseNonEmpty, STOP_SIGNALS } from "../program.ts";
import type { Server } from "../server/start.ts";
import { note, print } from "../terminal.ts";

interface ServeOptions {
  port: number;
  host: string;
  data: string;
  demo: boolean;
}

export const serveCommand = new Command("serve")
  .description("Run the API and the dashboard on this machine.")
  .option("--port <number>", "the port to listen on; 0 takes a free one", parsePort, 8787)
  .option("--host <address>", "the address to listen on", parseNonEmpty, "127.0.0.1")
  .option("--data <folder>", "where all state and the generated secrets are kept", parseNonEmpty, DEFAULT_DATA_FOLDER)
  .option("--no-demo", "leave out the demo and its simulated models")
  .addHelpText(
    "after",
    `
Environment:
  ASSAY_ADMIN_KEY    the root key, in place of the generated one
  OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY
                     let models such as openai/NAME work unregistered`,
  )
  .action(serve);

async function serve(options: ServeOptions): Promise<void> {
  const { startServer } = await import("../server/start.ts");
  const server = await startServer({ port: options.port, host: options.host, dataDir: options.data });
  for (const signal of STOP_SIGNALS) process.on(signal, () => server.close().then(() => process.exit()));
  await Promise.all([server.stopped, greet(server, options)]);
}

async function greet(server: Server, { data, demo }: ServeOptions): Promise<void> {
  const { addressFile, secretFile } = await import("../server/data-folder.ts");
  writeFileSync(addressFile(data), server.url);
  print(`Assay is serving at ${server.url}`);
  if (demo) {
    const { openDemo } = await import("../demo.ts");
    await openDemo(server, data).catch(({ message }: Error) =>
      note(`warning: The demo stopped, and the next start tries it again. ${message}`),
    );
  }
  const cliKeyFile = secretFile(data, "CLI_KEY");
  if (existsSync(cliKeyFile)) print(`The key to the results of assay run is in ${cliKeyFile}`);
  print(`The admin key is in ${server.adminKeyFile ?? "the variable ASSAY_ADMIN_KEY"}`);
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError("Give a number from 0 to 65535.");
  return Number(text);
}
