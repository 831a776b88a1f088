import { z } from "zod";
import { attest, examineLog } from "../audit/attest.ts";
import { logOf } from "../audit/audit-log.ts";
import { Attestation, AuditRow, outcomeOf } from "../core/proof/attestation.ts";
import { Bundle, RUN_EVIDENCE } from "../core/proof/bundle.ts";
import { parseRow } from "../core/proof/chain.ts";
import { Certificate } from "../core/schemas/criteria.ts";
import { listOf, PageQuery } from "../core/schemas/fields.ts";
import { RunSample } from "../core/schemas/runs.ts";
import { loadUncheckedRun } from "../engine/run-row.ts";
import { ApiError, notFound } from "../platform/errors.ts";
import { page } from "../platform/rows.ts";
import { EvidenceQuery, Extends, evidenceResponse } from "../runs/evidence.ts";
import { route } from "./http/route.ts";

export const Evidence = Bundle.extend({
  object: z.literal(RUN_EVIDENCE),
  instrument: Bundle.shape.instrument.extend({
    certificate: Certificate.nullable().describe("The criterion as it stands at the export."),
  }),
  samples: Bundle.shape.samples.extend({ lineage: z.array(RunSample.extend({ salt: z.string().optional() })) }),
}).meta({ id: "Evidence" });

export const evidenceRoutes = [
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/evidence",
      summary: "Export a finished run's evidence",
      scope: "evals:read",
      query: EvidenceQuery,
      response: Evidence,
    },
    async ({ caller, params, query }) => evidenceResponse(caller, await loadUncheckedRun(caller, params.id), query),
  ),
];

const read = { method: "get", scope: "evals:read" } as const;

export const auditRoutes = [
  route(
    {
      ...read,
      path: "/v1/audit",
      summary: "List the audit log, oldest first",
      query: PageQuery.extend({ order: z.enum(["asc", "desc"]).default("asc") }),
      response: listOf(AuditRow),
    },
    async ({ caller, query }) => {
      const { rows, hasMore } = await logOf(caller).list(query);
      return page(rows.map(parseRow), hasMore ? rows.at(-1)?.seq : null);
    },
  ),
  route(
    { ...read, path: "/v1/audit/{seq}", summary: "Get a row of the audit log", response: AuditRow },
    async ({ caller, params }) => {
      const seq = /^[1-9]\d{0,14}$/.test(params.seq) ? Number(params.seq) : 0;
      const [row] = (await logOf(caller).list({ order: "desc", cursor: seq + 1, limit: 1 })).rows;
      if (row?.seq !== seq) throw notFound("audit row", params.seq);
      return parseRow(row);
    },
  ),
  route(
    {
      ...read,
      path: "/v1/audit/checkpoint",
      summary: "Get the log's signed head, as a C2SP checkpoint",
      response: z.string(),
      mediaTypes: ["text/plain"],
    },
    async ({ caller, http }) => {
      const { checkpoint, problems } = await logOf(caller).checkpoint();
      if (checkpoint && problems.length === 0) return http.text(checkpoint.text);
      throw new ApiError("integrity_error", `The log cannot be signed. ${outcomeOf(problems).reason}`);
    },
  ),
  route(
    {
      ...read,
      path: "/v1/audit/key",
      summary: "Get the keys that verify checkpoints and evidence",
      response: z
        .object({ verifier_key: z.string(), previous_keys: z.array(z.string()).describe("The newest first.") })
        .meta({ id: "VerifierKeys" }),
    },
    ({ caller }) => logOf(caller).verifierKeys(),
  ),
  route(
    {
      ...read,
      path: "/v1/audit/verify",
      summary: "Rehash the whole log and attest to it",
      query: z.strictObject({ extends: Extends }),
      response: Attestation,
    },
    async ({ caller, query }) => attest(caller, await examineLog(caller, { eventIds: [], oldSize: query.extends })),
  ),
];
