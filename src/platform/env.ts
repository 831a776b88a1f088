import { REQUIRED_SECRETS } from "../core/secrets.ts";

export interface Env {
  DB: D1Database;
  CONTENT_GLOBAL: R2Bucket;
  CONTENT_EU?: R2Bucket;
  CONTENT_US?: R2Bucket;
  GENERATE: Queue;
  JUDGE: Queue;
  AUDIT_LOG: DurableObjectNamespace;
  COORDINATOR: DurableObjectNamespace;
  MODEL_RELAY: DurableObjectNamespace;
  /** The built dashboard and API reference. */
  ASSETS: Fetcher;

  /** The root key: an admin of the default workspace. */
  ASSAY_ADMIN_KEY: string;
  /** Encrypts providers' keys and webhooks. This and the next two are 32 random bytes in base64url. */
  ASSAY_ENCRYPTION_KEY: string;
  /** The Ed25519 seed that signs checkpoints and evidence. */
  ASSAY_SIGNING_KEY: string;
  /** Authenticates stored summaries, so that an edit to the database cannot open a gate. */
  ASSAY_SEAL_KEY: string;
  /** Set by `assay serve`. It chooses a row of `CONSUMER_LIMITS`, and nothing else. */
  ASSAY_LOCAL?: string;

  OPENAI_API_KEY?: string;
  ANTHROPIC_API_KEY?: string;
  GEMINI_API_KEY?: string;
}

export function missingSecrets(env: Env): string[] {
  return REQUIRED_SECRETS.filter((name) => !env[name]);
}
