import { and, eq, isNull } from "drizzle-orm";
import { LRUCache } from "lru-cache";
import type { KeyOwner } from "../access/caller.ts";
import { decideGate } from "../core/gate/decide.ts";
import { gateJUnit, gateMarkdown } from "../core/gate/format.ts";
import type { Gate } from "../core/gate/schema.ts";
import { MB, SETTINGS_CACHE_MS } from "../core/limits.ts";
import type { GateQuery } from "../core/schemas/runs.ts";
import { settledRun } from "../engine/control.ts";
import { isIntact, stateOf, tamperedRun } from "../engine/run-row.ts";
import { notFound } from "../platform/errors.ts";
import { type RunRow, runs } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { gateChangeCount, withSpotChecksSettled } from "../runs/spot-checks.ts";

export const GATE_MEDIA_TYPES = { markdown: "text/markdown", junit: "application/xml" };

interface Answer {
  body: Uint8Array;
  init: ResponseInit;
}

/** From before the run was read. */
interface Validity {
  gateChanges: number;
  expires: number;
}

/**
 * Only a spot check or a deletion changes the answer to a question about a finished run. A change made through this
 * isolate is seen at once, and one made through another within the expiry.
 */
const answers = new LRUCache<string, Answer & { validity: Validity }>({
  maxSize: 8 * MB,
  sizeCalculation: ({ body }, key) => body.length + key.length,
});

const keyOf = ({ workspaceId }: Tenant, url: string) => `${workspaceId} ${url}`;

export function recallGate(tenant: Tenant, url: string): Response | undefined {
  const answer = answers.get(keyOf(tenant, url));
  const validity = answer?.validity;
  if (validity && (validity.gateChanges !== gateChangeCount() || Date.now() >= validity.expires)) return undefined;
  return answer && new Response(answer.body, answer.init);
}

interface Reading {
  id: string;
  row: RunRow | undefined;
  validity: Validity;
}

export async function readRun({ db, workspaceId }: KeyOwner, id: string): Promise<Reading> {
  const validity = { gateChanges: gateChangeCount(), expires: Date.now() + SETTINGS_CACHE_MS };
  const [row] = await db
    .select()
    .from(runs)
    .where(and(eq(runs.workspace_id, workspaceId), eq(runs.id, id), isNull(runs.deleted)));
  return { id, row, validity };
}

export async function gateResponse(tenant: Tenant, url: string, reading: Reading, query: GateQuery): Promise<Response> {
  const { wait, format, ...requested } = query;
  const { id, validity } = reading;
  if (!reading.row) throw notFound("run", id);
  const found = await settledRun(tenant, reading.row, wait);
  const isTrusted = isIntact(tenant, found);
  const row = isTrusted ? await withSpotChecksSettled(tenant, found) : found;
  const gate: Gate = isTrusted
    ? decideGate(stateOf(row), requested)
    : { pass: false, decision: "refused", status: row.status, reason: tamperedRun(id).message, checks: [] };
  const answer = render(row, gate, format);
  if (isTrusted && row.status === "DONE") answers.set(keyOf(tenant, url), { ...answer, validity });
  return new Response(answer.body, answer.init);
}

function render({ frozen }: RunRow, gate: Gate, format: GateQuery["format"]): Answer {
  const text = format === "json" ? JSON.stringify(gate) : (format === "junit" ? gateJUnit : gateMarkdown)(frozen, gate);
  const headers = {
    "content-type": format === "json" ? "application/json" : `${GATE_MEDIA_TYPES[format]}; charset=utf-8`,
    ...(gate.decision === "pending" && { "retry-after": "2" }),
  };
  return { body: new TextEncoder().encode(text), init: { status: gate.pass ? 200 : 412, headers } };
}
