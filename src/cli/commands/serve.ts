import { Command, InvalidArgumentError } from "commander";
import type { Server } from "../server/start.ts";

interface ServeOptions {
  port: number;
  host: string;
  data: string;
  demo: boolean;
}

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

export const serveCommand = new Command("serve")
  .description("Run the API on this machine.")
  .option("--port <number>", "the port to listen on; 0 takes a free one", parsePort, 8787)
  .option("--host <address>", "the address to listen on", parseNonEmpty, "127.0.0.1")
  .option("--data <folder>", "where all state and the generated secrets are kept", parseNonEmpty, ".assay")
  .option("--no-demo", "do not run the demo on a first start")
  .addHelpText(
    "after",
    `
Environment:
  ASSAY_ADMIN_KEY    the root key, in place of the generated one
  OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY
                     let models such as openai/NAME work unregistered`,
  )
  .action(serve);

async function serve({ port, host, data }: ServeOptions): Promise<void> {
  const { startServer } = await import("../server/start.ts");
  const server = await startServer({ port, host, dataDir: data });
  for (const signal of STOP_SIGNALS) process.on(signal, () => server.close().then(() => process.exit()));
  await Promise.all([server.stopped, greet(server)]);
}

async function greet({ url, adminKeyFile }: Server): Promise<void> {
  console.log(`Assay is serving at ${url}`);
  console.log(`The admin key is in ${adminKeyFile ?? "the variable ASSAY_ADMIN_KEY"}`);
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError("Give a number from 0 to 65535.");
  return Number(text);
}

function parseNonEmpty(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("It is empty.");
  return text;
}
