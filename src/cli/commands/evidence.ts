// `assay evidence` saves a bundle, and `assay verify` checks one.
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { Command } from "commander";
import type { Assay, QueryOf } from "../../client/index.ts";
import { InputError } from "../../core/input.ts";
import { parseVerifierKey } from "../../core/proof/note.ts";
import type { BundleSource } from "../../core/proof/verify/read.ts";
import { type Verification, verifyBundle } from "../../core/proof/verify/verify.ts";
import { connected } from "../connect.ts";
import { saveBody } from "../files.ts";
import { parseCount, parseNonEmpty, type ServerOptions, usingServer } from "../program.ts";
import { print, printJson } from "../terminal.ts";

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
  const { out = `${id}.evidence.json`, withContent } = options;
  const saved = await connected({ ...options, onlyReads: true }, ({ client }) =>
    exportEvidence(client, id, out, { with_content: withContent, extends: options.extends }),
  );
  process.exitCode = saved.verified ? 0 : 1;
  if (options.json) printJson(saved);
  else if (saved.verified) print(`Wrote ${out}. It verifies under the server's key:`, `  ${saved.verifier_key}`);
  else print(`Wrote ${out}, which does NOT verify:`, ...saved.failures.map((failure) => `  - ${failure}`));
}

/** Streams evidence to a file and verifies it, because a server that finds a fault in its log still serves it. */
export async function exportEvidence(
  client: Assay,
  id: string,
  file: string,
  query?: QueryOf<"get", "/v1/evals/{id}/evidence">,
) {
  const path = id.startsWith("apr_") ? "/v1/approvals/{id}/evidence" : "/v1/evals/{id}/evidence";
  await saveBody(await client.raw("get", path, { params: { id }, query }), file);
  const { verifier_key, previous_keys } = await client.get("/v1/audit/key");
  const keys = [verifier_key, ...previous_keys].map(parseVerifierKey);
  const { verified, failures } = await verifyBundle(() => createReadStream(file), { keys });
  return { file, verified, failures, verifier_key };
}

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

function inWords({ verified, run_id, proved, failures }: Verification, hadPrevious: boolean): string[] {
  const heading = `${verified ? "Verified" : "NOT verified"}${run_id === null ? "" : `: run ${run_id}`}`;
  const lines = [heading, ...[...proved, ...failures].map((sentence) => `  - ${sentence}`)];
  if (verified && !hadPrevious) lines.push(WITHOUT_PREVIOUS);
  return lines;
}
