// Posts a monitor's alerts, in order and at least once, as Standard Webhooks 1.0.0 specifies.

import { createHmac, randomBytes } from "node:crypto";
import { and, eq, isNotNull, lte, type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import pLimit from "p-limit";
import { quoted } from "../core/gate/wording.ts";
import {
  MAX_WAITING_ALERTS,
  MAX_WEBHOOK_BACKOFF_MS,
  PLATFORM,
  WEBHOOK_TIMEOUT_MS,
  WEBHOOKS_PER_MINUTE,
} from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { logFault } from "../platform/errors.ts";
import { fromNow, newId, now } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { rowExists } from "../platform/rows.ts";
import { type MonitorRow, type MonitorStatus, monitorAlerts, monitors } from "../platform/schema/monitors.ts";
import { cipherKey, decrypt, encrypt } from "../platform/seal.ts";
import { database, type Tenant, tenantOf } from "../platform/tenant.ts";

const SECRET_PREFIX = "whsec_";
const FIRST_BACKOFF_MS = 30_000;
/** Outlasts a post, so that only a crash lets a second sender in. */
const LEASE_MS = 3 * WEBHOOK_TIMEOUT_MS;
const NEVER = "9999";

interface Webhook {
  url: string;
  secret: string;
}

const ownerOf = ({ workspaceId }: Tenant, monitorId: string) => `webhook ${workspaceId} ${monitorId}`;

/** The address is encrypted with the secret, because whoever knows one of Slack's can post to it. */
export function newWebhook(tenant: Tenant, monitorId: string, url: string): string {
  const webhook: Webhook = { url, secret: SECRET_PREFIX + randomBytes(32).toString("base64") };
  return encrypt(cipherKey(tenant.env), ownerOf(tenant, monitorId), JSON.stringify(webhook));
}

/** Null if it has none, or one that was saved under another ASSAY_ENCRYPTION_KEY. */
export function webhookOf(tenant: Tenant, { id, webhook }: MonitorRow): Webhook | null {
  try {
    return webhook === null ? null : JSON.parse(decrypt(cipherKey(tenant.env), ownerOf(tenant, id), webhook));
  } catch {
    return null;
  }
}

const alertsOf = ({ seq }: MonitorRow) => eq(monitorAlerts.monitor_seq, seq);
const nowIfAnyWaits = (row: MonitorRow) => sql`case when ${rowExists(monitorAlerts, alertsOf(row))} then ${now()} end`;
const NO_FAILURES = { failed_deliveries: 0, delivery_error: null };

/** Sets or removes the address. Alerts that are waiting go to it at once, or are dropped with it. */
export function webhookChanges(tenant: Tenant, row: MonitorRow, url: string | null): BatchItem<"sqlite">[] {
  const { db } = tenant;
  const isSame = url === webhookOf(tenant, row)?.url;
  const webhook = isSame ? row.webhook : url && newWebhook(tenant, row.id, url);
  return [
    ...(url === null ? [db.delete(monitorAlerts).where(alertsOf(row))] : []),
    db
      .update(monitors)
      .set({ webhook, deliver_at: nowIfAnyWaits(row), ...NO_FAILURES })
      .where(eq(monitors.seq, row.seq)),
  ];
}

/** Queues the message for a change of state. Commit it with that change. */
export function alertWrites(
  { db }: Tenant,
  row: MonitorRow,
  status: MonitorStatus,
  summary: string,
): BatchItem<"sqlite">[] {
  if (row.webhook === null) return [];
  const newestDropped = sql`(select seq from ${monitorAlerts} where ${alertsOf(row)}
    order by seq desc limit 1 offset ${MAX_WAITING_ALERTS})`;
  return [
    db.insert(monitorAlerts).values({ monitor_seq: row.seq, id: newId("msg"), body: messageOf(row, status, summary) }),
    db.delete(monitorAlerts).where(and(alertsOf(row), lte(monitorAlerts.seq, newestDropped))),
    db
      .update(monitors)
      .set({ deliver_at: sql`ifnull(${monitors.deliver_at}, ${now()})` })
      .where(eq(monitors.seq, row.seq)),
  ];
}

function messageOf(row: MonitorRow, { state, state_since, alerting_since }: MonitorStatus, summary: string): string {
  const { id: monitor_id, name, project_id } = row;
  const run_id = row.running?.run_id ?? null;
  const text = [
    `Monitor ${quoted(name)} is ${state}. ${summary}`,
    state === "broken" && alerting_since && "Its alert still stands.",
    `See ${run_id ? `run ${run_id}` : `GET /v1/monitors/${monitor_id}`}.`,
  ];
  return JSON.stringify({
    type: `monitor.${state}`,
    timestamp: state_since,
    data: { monitor_id, name, project_id, state, previous_state: row.status.state, alerting_since, run_id },
    // Slack makes links and mentions of what stands between < and >. The last two fields turn its other markup off.
    text: text.filter(Boolean).join(" ").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),
    mrkdwn: false,
    parse: "none",
  });
}

/** The cron's work. */
export async function deliverDueAlerts(env: Env): Promise<void> {
  const due = await database(env)
    .select({ workspace_id: monitors.workspace_id, seq: monitors.seq })
    .from(monitors)
    .where(and(isNotNull(monitors.deliver_at), lte(monitors.deliver_at, now())))
    .orderBy(monitors.deliver_at)
    .limit(WEBHOOKS_PER_MINUTE);
  const each = Math.floor(WEBHOOKS_PER_MINUTE / due.length);
  // One connection stays free for the database.
  await pLimit(PLATFORM.connectionsAwaitingHeaders - 1).map(due, ({ workspace_id, seq }) =>
    deliverAlerts(tenantOf(env, workspace_id), seq, each),
  );
}

/** Sends up to `most` of a monitor's alerts that are due, oldest first. It never throws: the cron tries again. */
export async function deliverAlerts(tenant: Tenant, monitorSeq: number, most = 1): Promise<void> {
  try {
    for (let sent = 0; sent < most && !isShareSpent(tenant.env) && (await deliverOldest(tenant, monitorSeq)); ) sent++;
  } catch (error) {
    logFault("alert_delivery_failed", error, { workspace: tenant.workspaceId, monitor: monitorSeq });
  }
}

/** A crash after the post sends the alert again, under the same `webhook-id`. */
async function deliverOldest(tenant: Tenant, monitorSeq: number): Promise<boolean> {
  const { db } = tenant;
  const lease = fromNow(LEASE_MS);
  const thisMonitor = eq(monitors.seq, monitorSeq);
  const [row] = await db
    .update(monitors)
    .set({ deliver_at: lease })
    .where(and(thisMonitor, lte(monitors.deliver_at, now())))
    .returning();
  if (!row) return false;
  const release = (deliver_at: string | SQL, changes: Pick<MonitorRow, keyof typeof NO_FAILURES>) =>
    db
      .update(monitors)
      .set({ deliver_at, ...changes })
      .where(and(thisMonitor, eq(monitors.deliver_at, lease)));

  const [alert] = await db.select().from(monitorAlerts).where(alertsOf(row)).orderBy(monitorAlerts.seq).limit(1);
  const failure = alert && (await post(webhookOf(tenant, row), alert));
  if (!failure) {
    const sent = db.delete(monitorAlerts).where(eq(monitorAlerts.seq, alert?.seq ?? 0));
    await db.batch([sent, release(nowIfAnyWaits(row), NO_FAILURES)]);
    return true;
  }
  const backoff = FIRST_BACKOFF_MS * 2 ** row.failed_deliveries * (1 + Math.random() / 2);
  const wait = Math.min(Math.max(backoff, failure.retryAfterMs ?? 0), MAX_WEBHOOK_BACKOFF_MS);
  await release(failure.isGone ? NEVER : fromNow(wait), {
    failed_deliveries: row.failed_deliveries + 1,
    delivery_error: failure.message,
  });
  return false;
}

/** `message` is shown to every reader, so it holds nothing of the address or of the reply but its status. */
interface Failure {
  message: string;
  retryAfterMs?: number;
  isGone?: boolean;
}

async function post(webhook: Webhook | null, { id, body }: { id: string; body: string }): Promise<Failure | null> {
  if (!webhook) return { message: "The address was saved under another ASSAY_ENCRYPTION_KEY. Set webhook_url again." };
  const timestamp = String(Math.floor(Date.now() / 1000));
  const key = Buffer.from(webhook.secret.slice(SECRET_PREFIX.length), "base64");
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64")}`,
  };
  const signal = AbortSignal.timeout(WEBHOOK_TIMEOUT_MS);
  const reply = await fetch(webhook.url, { method: "POST", headers, body, redirect: "manual", signal }).catch(
    () => null,
  );
  if (!reply) {
    const cause = signal.aborted ? `did not answer in ${WEBHOOK_TIMEOUT_MS / 1000} seconds` : "could not be reached";
    return { message: `The webhook ${cause}. The alert will be sent again.` };
  }
  await reply.body?.cancel().catch(() => {});
  if (reply.ok) return null;
  if (reply.status === 410)
    return { message: "The webhook answered 410 Gone. Alerts are held until webhook_url is set again.", isGone: true };
  const redirect = reply.status < 400 ? ", and redirects are not followed" : "";
  return {
    message: `The webhook answered ${reply.status}${redirect}. The alert will be sent again.`,
    retryAfterMs: Number(reply.headers.get("retry-after")) * 1000 || 0,
  };
}
