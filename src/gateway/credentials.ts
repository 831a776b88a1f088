import { hash } from "node:crypto";
import type { ModelPin } from "../core/run/model-pin.ts";
import { logFault } from "../platform/errors.ts";
import { decrypt, encrypt } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";
import { findModels, type Model, serverKey } from "./pins.ts";

/** Providers' keys. Only `keyFor` reads it. */
export type Credentials = ReadonlyMap<string, string>;

/** A key is filed, and encrypted, under its model and destination: a pin that points elsewhere cannot get it. */
function slot({ name, provider, base_url }: ModelPin): string {
  return `${name} ${provider} ${base_url}`;
}

export function keyFor(credentials: Credentials, pin: ModelPin): string | undefined {
  return credentials.get(slot(pin));
}

/** Today's keys for pins that may have been frozen long ago. */
export async function loadCredentials(tenant: Tenant, pins: ModelPin[]): Promise<Credentials> {
  const names = pins.map(({ name }) => name);
  return credentialsOf(tenant, [...(await findModels(tenant, names)).values()]);
}

export function credentialsOf(tenant: Tenant, models: Model[]): Credentials {
  const credentials = new Map<string, string>();
  for (const { pin, encryptedKey } of models) {
    const key = encryptedKey ? decryptKey(tenant, pin, encryptedKey) : serverKey(tenant, pin);
    if (key) credentials.set(slot(pin), key);
  }
  return credentials;
}

export function encryptKey(tenant: Tenant, pin: ModelPin, apiKey: string): string {
  return encrypt(cipherKey(tenant), owner(tenant, pin), apiKey);
}

/** A key saved under another ASSAY_ENCRYPTION_KEY counts as missing, so that the rest of a route still works. */
function decryptKey(tenant: Tenant, pin: ModelPin, encrypted: string): string | undefined {
  try {
    return decrypt(cipherKey(tenant), owner(tenant, pin), encrypted);
  } catch (error) {
    logFault("model_key_unreadable", error, { workspace: tenant.workspaceId, model: pin.name });
    return undefined;
  }
}

function cipherKey({ env }: Tenant): Buffer {
  return hash("sha256", env.ASSAY_ENCRYPTION_KEY, "buffer");
}

function owner({ workspaceId }: Tenant, pin: ModelPin): string {
  return `${workspaceId} ${slot(pin)}`;
}
