// The demo and `assay run` each keep a workspace on the local server, so that neither touches the default one.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { ApiError, Assay } from "../client/index.ts";

/** Creates a workspace that keeps content, and saves its admin key. */
export async function createWorkspace(url: string, rootKey: string, name: string, keyFile: string): Promise<Assay> {
  const { key } = await new Assay({ url, apiKey: rootKey }).post("/v1/workspaces", { body: { name } });
  const client = new Assay({ url, apiKey: key });
  await client.patch("/v1/workspace", { body: { request_logging: true } });
  writeFileSync(keyFile, `${key}\n`, { mode: 0o600 });
  return client;
}

export function readKey(keyFile: string): string {
  return existsSync(keyFile) ? readFileSync(keyFile, "utf8").trim() : "";
}

/** Null if no key was saved, or the server no longer knows it. */
export async function openWorkspace(url: string, keyFile: string): Promise<Assay | null> {
  const apiKey = readKey(keyFile);
  if (!apiKey) return null;
  const client = new Assay({ url, apiKey });
  try {
    await client.get("/v1/workspace");
    return client;
  } catch (error) {
    if (error instanceof ApiError && error.code === "unauthorized") return null;
    throw error;
  }
}
