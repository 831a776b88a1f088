import { type Attestation, outcomeOf, type Problem, signDocument } from "../core/proof/attestation.ts";
import { invalid, logFault } from "../platform/errors.ts";
import type { Tenant } from "../platform/tenant.ts";
import { logOf } from "./audit-log.ts";
import type { ProofRequest } from "./merkle-tree.ts";
import { signerOf } from "./signing-keys.ts";

export type LogVerification = Omit<Attestation, "ok" | "reason" | "signature">;

const UNCHECKED: LogVerification = {
  checked_rows: 0,
  problems: [{ seq: null, kind: "log_unavailable" }],
  chain_head: null,
  checkpoint: null,
  inclusion_proof: null,
  related_proofs: [],
  consistency_proof: null,
};

/** Verifies the whole log. The first event's proof is `inclusion_proof`. If it cannot be read, that is a problem too. */
export async function examineLog(tenant: Tenant, request: ProofRequest): Promise<LogVerification> {
  const found = await logOf(tenant)
    .verify(request)
    .catch((error) => logFault("audit_verification_failed", error, { workspace: tenant.workspaceId }));
  if (!found) return UNCHECKED;
  const { checked, problems, head, checkpoint, inclusions, consistency } = found;
  if (request.oldSize !== undefined && problems.length === 0 && !consistency) {
    throw invalid(
      `The log has ${head.seq} rows, so it cannot extend one of ${request.oldSize}. Give the chain_head.seq of an earlier export from this workspace. If this is one, rows have been removed since.`,
      "extends",
    );
  }
  const [inclusion_proof = null, ...related_proofs] = inclusions;
  return {
    checked_rows: checked,
    problems,
    chain_head: { seq: head.seq, last_hash: head.hash },
    checkpoint: checkpoint?.text ?? null,
    inclusion_proof,
    related_proofs,
    consistency_proof: consistency,
  };
}

/** Signs the log's verification together with the `sections` of the document that they are about, and its own `problems`. */
export function attest(tenant: Tenant, log: LogVerification, sections = {}, problems: Problem[] = []): Attestation {
  const { problems: ofLog, ...verification } = log;
  return signDocument(signerOf(tenant), sections, { ...outcomeOf([...ofLog, ...problems]), ...verification });
}
