import { Command } from "commander";
import { parseCount, parseNonEmpty, type ServerOptions, usingServer } from "../options.ts";
import { print, printJson } from "../output/terminal.ts";

interface EvidenceOptions extends ServerOptions {
  out?: string;
  withContent?: boolean;
  extends?: number;
}

export const evidenceCommand = usingServer(
  new Command("evidence")
    .summary("Save the signed evidence of a run or an approval.")
    .description("Save the signed evidence of a finished run or an approval, and verify it under the server's key.")
    .argument("<id>", "the run (evr_…), or an approval (apr_…)")
    .option("--out <file>", "where to save it (default: ID.evidence.json)", parseNonEmpty)
    .option("--with-content", "include prompts, answers and the judge's reasons")
    .option("--extends <seq>", "prove that the log extends an earlier export's chain_head.seq", parseCount)
    .addHelpText("after", "\nExit codes: 0 verified, 1 saved but not verified, 2 error."),
).action(evidence);

async function evidence(id: string, options: EvidenceOptions): Promise<void> {
  const { connected } = await import("../connect.ts");
  const { exportEvidence } = await import("../evidence.ts");
  const { out = `${id}.evidence.json`, withContent } = options;
  const saved = await connected({ ...options, onlyReads: true }, ({ client }) =>
    exportEvidence(client, id, out, { with_content: withContent, extends: options.extends }),
  );
  process.exitCode = saved.verified ? 0 : 1;
  if (options.json) printJson(saved);
  else if (saved.verified) print(`Wrote ${out}. It verifies under the server's key:`, `  ${saved.verifier_key}`);
  else print(`Wrote ${out}, which does NOT verify:`, ...saved.failures.map((failure) => `  - ${failure}`));
}
