import { InputError } from "../../input.ts";
import type { StoredBundle } from "../../v1/rules.ts";
import { APPROVAL_EVIDENCE } from "../approval-bundle.ts";
import { RUN_EVIDENCE } from "../bundle.ts";
import type { Checkpoint, VerifierKey } from "../note.ts";
import { APPROVAL_CHECKS } from "./approval-checks.ts";
import type { Check, CheckResult } from "./check.ts";
import { extension, inclusionProofs, proofs, requireCheckpoint, serverReport, signature } from "./log-checks.ts";
import { type BundleSource, readBundle } from "./read.ts";
import { RUN_CHECKS } from "./run-checks.ts";
import { spotChecks } from "./spot-checks.ts";

/** What each kind of evidence must pass, beyond its signature and the proofs of its rows. */
const CHECKS_BY_OBJECT = new Map<string, Check[]>([
  [RUN_EVIDENCE, [...RUN_CHECKS, spotChecks]],
  [APPROVAL_EVIDENCE, [...RUN_CHECKS, spotChecks, ...APPROVAL_CHECKS]],
]);

const MAX_FAILURES_SHOWN = 20;

export interface Verification {
  verified: boolean;
  /** Null if the file is not a bundle. */
  run_id: string | null;
  /** Empty unless `verified`. */
  proved: string[];
  failures: string[];
}

export interface Trust {
  keys: VerifierKey[];
  /** An earlier bundle, or the text of an earlier checkpoint, that this bundle's log must extend. */
  previous?: BundleSource | string | undefined;
}

/** Throws an `InputError` only if a source cannot be read as JSON. Whatever else goes wrong is a failure. */
export async function verifyBundle(source: BundleSource, { keys, previous }: Trust): Promise<Verification> {
  const reading = await readBundle(source).catch(failureOf);
  if ("failures" in reading) return verificationOf(null, [reading]);
  const { object, run, attestation } = reading.bundle;
  const evidence = { ...reading, rows: inclusionProofs(attestation).map(({ row }) => row) };
  const unknownKind = () => failureOf(new Error(`This release does not know evidence of the kind ${object}.`));
  const checks = [() => signature(reading, keys), () => serverReport(attestation)];
  // A server that found a fault gives no proofs, and their absence would only bury its reason.
  if (attestation.ok) {
    checks.push(() => proofs(attestation, keys));
    checks.push(...(CHECKS_BY_OBJECT.get(object) ?? [unknownKind]).map((check) => () => check(evidence)));
  }
  if (previous !== undefined) {
    const earlier = await earlierCheckpoint(previous, reading.bundle, keys).catch((error) =>
      failureOf(error, "In the earlier file: "),
    );
    checks.push(() => ("failures" in earlier ? earlier : extension(attestation, earlier, keys)));
  }
  return verificationOf(run.id, checks.map(attempt));
}

async function earlierCheckpoint(
  previous: BundleSource | string,
  later: StoredBundle,
  keys: VerifierKey[],
): Promise<Checkpoint> {
  if (typeof previous === "string") return requireCheckpoint(previous, keys);
  const reading = await readBundle(previous);
  const [change] = signature(reading, keys).failures;
  if (change) throw new Error(change);
  const { run, attestation } = reading.bundle;
  // A second closing row, with other results, would leave the log a true extension of the first.
  const [first, second] = [attestation, later.attestation].map(({ inclusion_proof }) => inclusion_proof?.row);
  if (run.id === later.run.id && first && second && first.seq !== second.seq) {
    throw new Error(`The same run finished in row ${first.seq}, not in row ${second.seq}.`);
  }
  return requireCheckpoint(attestation.checkpoint, keys);
}

function attempt(check: () => CheckResult): CheckResult {
  try {
    return check();
  } catch (error) {
    return failureOf(error);
  }
}

function failureOf(error: unknown, prefix = ""): CheckResult {
  const message = prefix + (error as Error).message;
  if (error instanceof InputError) throw new InputError(message);
  return { proves: "", failures: [message] };
}

function verificationOf(run_id: string | null, findings: CheckResult[]): Verification {
  const all = [...new Set(findings.flatMap(({ failures }) => failures))];
  const failures = all.slice(0, MAX_FAILURES_SHOWN);
  if (all.length > failures.length) failures.push(`And ${all.length - failures.length} more.`);
  const verified = all.length === 0;
  return { verified, run_id, proved: verified ? findings.flatMap(({ proves }) => proves || []) : [], failures };
}
