import { randomBytes } from "node:crypto";

/** The Worker refuses to serve without these. None has a default: `assay serve` and `npm run deploy` generate them. */
export const REQUIRED_SECRETS = [
  "ASSAY_ADMIN_KEY",
  "ASSAY_ENCRYPTION_KEY",
  "ASSAY_SIGNING_KEY",
  "ASSAY_SEAL_KEY",
] as const;

export type RequiredSecret = (typeof REQUIRED_SECRETS)[number];

/** Each lets the default workspace call that maker's models without registering them. */
export const KEY_VARIABLES = {
  openai: "OPENAI_API_KEY",
  anthropic: "ANTHROPIC_API_KEY",
  gemini: "GEMINI_API_KEY",
} as const;

export function generateSecret(name: RequiredSecret): string {
  return name === "ASSAY_ADMIN_KEY" ? generateApiKey() : randomBytes(32).toString("base64url");
}

export function generateApiKey(): string {
  return `assay_sk_${randomBytes(24).toString("hex")}`;
}
