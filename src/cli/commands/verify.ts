import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { Command } from "commander";
import { InputError } from "../../core/input.ts";
import type { BundleSource } from "../../core/proof/verify/read.ts";
import type { Verdict } from "../../core/proof/verify/verify.ts";
import { print, printJson } from "../output/terminal.ts";

interface VerifyOptions {
  key: string[];
  previous?: string;
  json?: boolean;
}

const CHUNK_BYTES = 2 ** 20;
const WITHOUT_PREVIOUS =
  "Not proved: that the holder of the signing key never rewrote the log. Keep this bundle, and give it as --previous with the next.";

export const verifyCommand = new Command("verify")
  .description("Check an evidence bundle, with no server.")
  .argument("<bundle>", "the file that assay evidence, or the API, gave")
  .argument("[more_keys...]", "so that several keys can follow one --key")
  .requiredOption("--key <verifier_key>", "a key that you trust, from GET /v1/audit/key; may be repeated", gather)
  .option("--previous <file>", "an earlier bundle or checkpoint, whose log this one must extend")
  .option("--json", "print the verdict as JSON")
  .addHelpText("after", "\nExit codes: 0 verified, 1 not verified, 2 a file or a key could not be read.")
  .action(verify);

function gather(key: string, earlier: string[] = []): string[] {
  return [...earlier, key];
}

async function verify(path: string, moreKeys: string[], options: VerifyOptions): Promise<void> {
  const { parseVerifierKey } = await import("../../core/proof/note.ts");
  const { verifyBundle } = await import("../../core/proof/verify/verify.ts");
  const keys = [...options.key, ...moreKeys].map((key) => parseVerifierKey(key.trim()));
  const previous = options.previous === undefined ? undefined : await earlierEvidence(options.previous);
  const verdict = await verifyBundle(fileSource(path), { keys, previous });
  if (options.json) printJson(verdict);
  else print(...inWords(verdict, previous !== undefined));
  process.exitCode = verdict.verified ? 0 : 1;
}

function fileSource(path: string): BundleSource {
  return async function* () {
    try {
      yield* createReadStream(path, { highWaterMark: CHUNK_BYTES });
    } catch (error) {
      throw new InputError(`${path} cannot be read (${(error as NodeJS.ErrnoException).code}). Check the path.`);
    }
  };
}

/** A checkpoint is a few short lines, the first of which is its log's origin. Anything else is read as a bundle. */
async function earlierEvidence(path: string): Promise<BundleSource | string> {
  const file = await stat(path).catch(() => undefined);
  const text = file?.isFile() && file.size < CHUNK_BYTES ? await readFile(path, "utf8") : "";
  return text.startsWith("assay/") ? text : fileSource(path);
}

function inWords({ verified, run_id, proved, failures }: Verdict, hadPrevious: boolean): string[] {
  const heading = `${verified ? "Verified" : "NOT verified"}${run_id === null ? "" : `: run ${run_id}`}`;
  const lines = [heading, ...[...proved, ...failures].map((sentence) => `  - ${sentence}`)];
  if (verified && !hadPrevious) lines.push(WITHOUT_PREVIOUS);
  return lines;
}
