import { randomBytes } from "node:crypto";

export const DEFAULT_WORKSPACE_ID = "ws_default";
/** The actor of what the server does by itself. */
export const SERVER_ACTOR = "assay";

export function newId(prefix: string): string {
  return `${prefix}_${randomBytes(12).toString("hex")}`;
}

export function now(): string {
  return new Date().toISOString();
}

export function fromNow(ms: number): string {
  return new Date(Date.now() + ms).toISOString();
}
