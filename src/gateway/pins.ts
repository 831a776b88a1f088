import { and, eq } from "drizzle-orm";
import { DEFAULT_SILENCE_SECONDS } from "../core/limits.ts";
import type { ModelPin, Provider } from "../core/run/model-pin.ts";
import { KEY_VARIABLES } from "../core/secrets.ts";
import { DEFAULT_WORKSPACE_ID } from "../platform/ids.ts";
import { inList } from "../platform/rows.ts";
import { type ModelRow, models } from "../platform/schema/models.ts";
import type { Tenant } from "../platform/tenant.ts";

type Maker = keyof typeof KEY_VARIABLES;

/** A pin, with its key as stored. */
export interface Model {
  pin: ModelPin;
  encryptedKey: string | null;
}

export function toPin(row: Omit<ModelRow, "seq" | "encrypted_key">): ModelPin {
  const { id, provider, upstream_model, base_url, region, price, params, timeout_seconds } = row;
  return { name: id, provider, upstream_model, base_url, region, price, params, timeout_seconds };
}

/** Today's models of these names, in one query. A name that stands for none is absent. */
export async function findModels(tenant: Tenant, names: string[]): Promise<Map<string, Model>> {
  const rows = await tenant.db
    .select()
    .from(models)
    .where(and(eq(models.workspace_id, tenant.workspaceId), inList(models.id, names)));
  const found = new Map<string, Model>(
    rows.map((row) => [row.id, { pin: toPin(row), encryptedKey: row.encrypted_key }]),
  );
  for (const name of names) {
    const pin = unregisteredPin(name);
    if (pin && serverKey(tenant, pin)) found.set(name, { pin, encryptedKey: null });
  }
  return found;
}

/** What a name such as `openai/NAME` stands for. Registered names hold no slash, so neither hides the other. */
export function unregisteredPin(name: string): (ModelPin & { provider: Maker }) | undefined {
  const [, maker, upstream_model] = /^(openai|anthropic|gemini)\/(\w[\w.:@-]{0,150})$/.exec(name) ?? [];
  if (!upstream_model) return undefined;
  const defaults = { base_url: null, price: null, params: {}, timeout_seconds: DEFAULT_SILENCE_SECONDS };
  return { name, provider: maker as Maker, upstream_model, region: "global", ...defaults };
}

/** Where a pin's calls go, and so the only place to which its key may go. */
export interface Destination {
  provider: Provider;
  base_url: string | null;
}

/** The server's own keys are for the default workspace, and for their maker's own address. */
export function serverKey({ env, workspaceId }: Tenant, { provider, base_url }: Destination): string | undefined {
  if (workspaceId !== DEFAULT_WORKSPACE_ID || base_url !== null || provider === "openai_compatible") return undefined;
  return env[KEY_VARIABLES[provider]] || undefined;
}
