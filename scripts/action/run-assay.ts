import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { exitCodeOf } from "../../src/cli/outcome.ts";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { EXIT_ERROR, STOP_SIGNALS } from "../../src/cli/program.ts";
import { tether } from "../../src/cli/server/tether.js";
import type { Gate, Run } from "../../src/client/index.ts";

export interface Outcome {
  decision: Gate["decision"] | "error";
  reason: string;
  runId: string;
  exitCode: number;
}

export function failure(reason: string, runId = ""): Outcome {
  return { decision: "error", reason, runId, exitCode: EXIT_ERROR };
}

/** Runs `assay run`, with its progress in the log. A job that is cancelled cancels the run. */
export async function runAssay(args: string[]): Promise<Outcome> {
  const command = [join(PACKAGE_ROOT, "src/cli/main.ts"), "run", "--json", ...args];
  const child = spawn(process.execPath, command, { stdio: ["ignore", "pipe", "pipe"] });
  tether(child, "TERM");
  for (const signal of STOP_SIGNALS) process.on(signal, () => child.kill(signal));

  let mistake: string | undefined;
  createInterface(child.stderr).on("line", (line) => {
    console.log(line);
    mistake = /^error: (.*)/.exec(line)?.[1] ?? mistake;
  });
  const [stdout, [exitCode, signal]] = await Promise.all([text(child.stdout), once(child, "close")]);

  // The gate is printed before the evidence is verified, so it counts only if the command then ended as it implies.
  const printed = parsePrinted(stdout);
  if (!printed || mistake || exitCode !== exitCodeOf(printed.gate, args.includes("--allow-underpowered"))) {
    return failure(mistake ?? `The command ended with ${signal ?? `exit code ${exitCode}`}.`, printed?.run.id);
  }
  return { decision: printed.gate.decision, reason: printed.gate.reason, runId: printed.run.id, exitCode };
}

function parsePrinted(stdout: string): { run: Run; gate: Gate } | undefined {
  try {
    return JSON.parse(stdout);
  } catch {
    return undefined;
  }
}
