import { and, eq, or, sql } from "drizzle-orm";
import type { z } from "zod";
import type { Mutation } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { DEFAULT_SILENCE_SECONDS } from "../core/limits.ts";
import { type ModelPin, type OpenAiApi, pinIdentity } from "../core/run/model-pin.ts";
import type { NewModel } from "../core/schemas/models.ts";
import { KEY_VARIABLES } from "../core/secrets.ts";
import { ApiError, logFault } from "../platform/errors.ts";
import { DEFAULT_WORKSPACE_ID, now } from "../platform/ids.ts";
import { byId, inList, knownRows, loader, rowExists } from "../platform/rows.ts";
import { type ModelRow, models, routingPolicies } from "../platform/schema/models.ts";
import { projects } from "../platform/schema/tenancy.ts";

import { cipherKey, decrypt, encrypt } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";

type Maker = keyof typeof KEY_VARIABLES;

/** A pin, with its key as stored. */
export interface Model {
  pin: ModelPin;
  encryptedKey: string | null;
  /** What it would be if its staged change were promoted. */
  staged?: Model | undefined;
}

/** A pin to store. Without `encryptedKey`, the saved key stays unless the destination changes. */
export interface NewPin {
  pin: ModelPin;
  encryptedKey: string | null | undefined;
}

export const pinDigest = (pin: ModelPin) => digestOf(pinIdentity(pin));

export const loadModel = loader(models, "model");

export function toPin(row: ModelRow): ModelPin {
  const { id, provider, upstream_model, base_url, region, price, params, timeout_seconds, api, stream } = row;
  const options = { ...(api && { api }), ...(stream !== null && { stream }) };
  return { name: id, provider, upstream_model, base_url, region, price, params, timeout_seconds, ...options };
}

function toModel(row: ModelRow): Model {
  const live = { pin: toPin(row), encryptedKey: row.encrypted_key };
  if (!row.staged) return live;
  const { pin, api_key_changed } = row.staged;
  const keptKey = isSameDestination(pin, live.pin) ? live.encryptedKey : null;
  return { ...live, staged: { pin, encryptedKey: api_key_changed ? row.staged_key : keptKey } };
}

export const isSameDestination = (a: ModelPin, b: ModelPin) => slot(a) === slot(b);

/** Today's models of these names, in one query. A name that stands for none is absent. */
export async function findModels(tenant: Tenant, names: string[]): Promise<Map<string, Model>> {
  const registered = names.filter((name) => !unregisteredPin(name));
  const known = knownRows(tenant, models, ({ id }) => registered.includes(id)) ?? [];
  const rows =
    known.length === registered.length
      ? known
      : await tenant.db
          .select()
          .from(models)
          .where(and(eq(models.workspace_id, tenant.workspaceId), inList(models.id, registered)));
  const found = new Map(rows.map((row) => [row.id, toModel(row)]));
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
  const pin = { name, provider: maker as Maker, upstream_model, region: "global" as const, ...defaults };
  return maker === "openai" ? { ...pin, api: "responses" } : pin;
}

/**
 * OpenAI's current models take tools only on the Responses API. A pin from before there was a choice stays on Chat
 * Completions while it names the same model, so that a new key or price does not make its calibrations stale.
 */
async function apiFor(
  tenant: Tenant,
  name: string,
  settings: z.infer<typeof NewModel>,
): Promise<OpenAiApi | undefined> {
  const { api, provider, base_url, upstream_model } = settings;
  if (api || provider !== "openai" || base_url !== null) return api;
  const old = (await findModels(tenant, [name])).get(name)?.pin;
  const isSameModel = old?.provider === provider && old.base_url === null && old.upstream_model === upstream_model;
  return isSameModel && !old.api ? undefined : "responses";
}

export async function newPin(tenant: Tenant, name: string, body: z.infer<typeof NewModel>): Promise<NewPin> {
  const { api_key, ...given } = body;
  const api = await apiFor(tenant, name, given);
  const pin = { name, ...given, ...(api && { api }) };
  return { pin, encryptedKey: api_key && encryptKey(tenant, pin, api_key) };
}

export const nextRevision = sql`${models.revision} + 1`;

/** Commit it with `commitChange`, which protects published templates. So too with `deletion`. */
export function pinning({ db, workspaceId }: Tenant, { pin, encryptedKey }: NewPin): Mutation {
  const { name, ...settings } = pin;
  const sameDestination = sql`${models.provider} = ${settings.provider} and ${models.base_url} is ${settings.base_url}`;
  const keptKey = sql`case when ${sameDestination} then ${models.encrypted_key} end`;
  const row = { api: null, stream: null, ...settings, encrypted_key: encryptedKey, updated_at: now() };
  return {
    event: { type: "model.pinned", subject: name, data: { ...settings, api_key_changed: encryptedKey !== undefined } },
    writes: [
      db
        .insert(models)
        .values({ ...row, id: name, workspace_id: workspaceId, created_at: row.updated_at })
        .onConflictDoUpdate({
          target: [models.workspace_id, models.id],
          set: { ...row, encrypted_key: encryptedKey === undefined ? keptKey : encryptedKey, revision: nextRevision },
        }),
    ],
  };
}

export async function deletion(tenant: Tenant, name: string): Promise<Mutation> {
  await loadModel(tenant, name);
  await requireUnused(tenant, name);
  const thisRow = byId(tenant, models, name);
  return {
    event: { type: "model.deleted", subject: name },
    guard: rowExists(models, thisRow),
    writes: [tenant.db.delete(models).where(thisRow)],
  };
}

/** Deleting a model that a project relies on would break its traffic or its runs. */
async function requireUnused({ db, workspaceId }: Tenant, name: string): Promise<void> {
  const isRouted = sql`${name} in (select value from json_each(${routingPolicies.models}))`;
  const [project] = await db
    .select({ id: projects.id })
    .from(projects)
    .leftJoin(
      routingPolicies,
      and(eq(routingPolicies.workspace_id, workspaceId), eq(routingPolicies.id, projects.routing_policy_id)),
    )
    .where(and(eq(projects.workspace_id, workspaceId), or(eq(projects.judge_model, name), isRouted)))
    .limit(1);
  if (!project) return;
  const message = `Project ${project.id} uses ${name} as its judge_model or in its routing policy. Change that first.`;
  throw new ApiError("conflict", message);
}

/** The server's own keys are for the default workspace, and for their maker's own address. */
function serverKey({ env, workspaceId }: Tenant, { provider, base_url }: ModelPin): string | undefined {
  if (workspaceId !== DEFAULT_WORKSPACE_ID || base_url !== null || provider === "openai_compatible") return undefined;
  return env[KEY_VARIABLES[provider]] || undefined;
}

/** Providers' keys. Only `keyFor` reads it. */
export type Credentials = ReadonlyMap<string, string>;

/** A key is filed, and encrypted, under its model and destination: a pin that points elsewhere cannot get it. */
function slot({ name, provider, base_url }: ModelPin): string {
  return `${name} ${provider} ${base_url}`;
}

export function keyFor(credentials: Credentials, pin: ModelPin): string | undefined {
  return credentials.get(slot(pin));
}

/** Today's keys for pins that may have been frozen long ago. A run of a staged pin gets the staged key. */
export async function loadCredentials(tenant: Tenant, pins: ModelPin[]): Promise<Credentials> {
  const names = pins.map(({ name }) => name);
  const found = await findModels(tenant, names);
  const chosen = pins.flatMap((frozen) => {
    const live = found.get(frozen.name);
    const isFrozen = (model?: Model) => model && pinDigest(model.pin) === pinDigest(frozen);
    return (isFrozen(live?.staged) && !isFrozen(live) ? live?.staged : live) ?? [];
  });
  return credentialsOf(tenant, chosen);
}

export function credentialsOf(tenant: Tenant, models: Model[]): Credentials {
  const credentials = new Map<string, string>();
  for (const { pin, encryptedKey } of models) {
    const key = encryptedKey ? decryptKey(tenant, pin, encryptedKey) : serverKey(tenant, pin);
    if (key) credentials.set(slot(pin), key);
  }
  return credentials;
}

function encryptKey(tenant: Tenant, pin: ModelPin, apiKey: string): string {
  return encrypt(cipherKey(tenant.env), owner(tenant, pin), apiKey);
}

/** A key saved under another ASSAY_ENCRYPTION_KEY counts as missing, so that the rest of a route still works. */
function decryptKey(tenant: Tenant, pin: ModelPin, encrypted: string): string | undefined {
  try {
    return decrypt(cipherKey(tenant.env), owner(tenant, pin), encrypted);
  } catch (error) {
    logFault("model_key_unreadable", error, { workspace: tenant.workspaceId, model: pin.name });
    return undefined;
  }
}

function owner({ workspaceId }: Tenant, pin: ModelPin): string {
  return `${workspaceId} ${slot(pin)}`;
}
