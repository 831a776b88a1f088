import { LRUCache } from "lru-cache";
import { decideGate } from "../core/gate/decide.ts";
import { gateJUnit, gateMarkdown } from "../core/gate/format.ts";
import type { Gate } from "../core/gate/schema.ts";
import { MB } from "../core/limits.ts";
import type { GateQuery } from "../core/schemas/runs.ts";
import { awaitRun } from "../engine/control.ts";
import { isIntact, stateOf, tamperedRun } from "../engine/run-row.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";

export const GATE_MEDIA_TYPES = { markdown: "text/markdown", junit: "application/xml" };

interface Answer {
  body: Uint8Array;
  init: ResponseInit;
}

/** A finished run never changes, so neither does the answer to any one question about it. */
const answers = new LRUCache<string, Answer>({
  maxSize: 8 * MB,
  sizeCalculation: ({ body }, key) => body.length + key.length,
});

const keyOf = ({ workspaceId }: Tenant, url: string) => `${workspaceId} ${url}`;

export function recallGate(tenant: Tenant, url: string): Response | undefined {
  const answer = answers.get(keyOf(tenant, url));
  return answer && new Response(answer.body, answer.init);
}

export async function gateResponse(tenant: Tenant, url: string, id: string, query: GateQuery): Promise<Response> {
  const { wait, format, ...requested } = query;
  const row = await awaitRun(tenant, id, wait);
  const isTrusted = isIntact(tenant, row);
  const gate: Gate = isTrusted
    ? decideGate(stateOf(row), requested)
    : { pass: false, decision: "refused", status: row.status, reason: tamperedRun(id).message, checks: [] };
  const answer = render(row, gate, format);
  if (isTrusted && row.status === "DONE") answers.set(keyOf(tenant, url), answer);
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
