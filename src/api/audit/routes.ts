import { z } from "zod";
import { attest, examineLog } from "../../audit/attest.ts";
import { logOf } from "../../audit/stub.ts";
import { Attestation, AuditRow, outcomeOf } from "../../core/proof/attestation.ts";
import { parseRow } from "../../core/proof/chain.ts";
import { ApiError, notFound } from "../../platform/errors.ts";
import { page } from "../../platform/rows.ts";
import { listOf, PageQuery, queryNumber } from "../http/fields.ts";
import { route } from "../http/route.ts";

export const Extends = queryNumber(z.int().min(1))
  .optional()
  .describe("An earlier `chain_head.seq`. Adds the proof that today's log extends that one.");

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
