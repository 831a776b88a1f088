import { createReadStream } from "node:fs";
import type { Assay, QueryOf } from "../client/index.ts";
import { parseVerifierKey } from "../core/proof/note.ts";
import { verifyBundle } from "../core/proof/verify/verify.ts";
import { saveBody } from "./files.ts";

type Query = QueryOf<"get", "/v1/evals/{id}/evidence">;

/** Streams evidence to a file and verifies it, because a server that finds a fault in its log still serves it. */
export async function exportEvidence(client: Assay, id: string, file: string, query: Query = {}) {
  const path = id.startsWith("apr_") ? "/v1/approvals/{id}/evidence" : "/v1/evals/{id}/evidence";
  await saveBody(await client.raw("get", path, { params: { id }, query }), file);
  const { verifier_key, previous_keys } = await client.get("/v1/audit/key");
  const keys = [verifier_key, ...previous_keys].map(parseVerifierKey);
  const { verified, failures } = await verifyBundle(() => createReadStream(file), { keys });
  return { file, verified, failures, verifier_key };
}
