// The demo and `assay run` each keep a workspace on the local server, so that neither touches the default one.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { ApiError, Assay } from "../client/index.ts";
import { InputError } from "../core/input.ts";
import { addressFile, FolderInUse, secretFile } from "./server/data-folder.ts";
import type { ServerOptions } from "./server/start.ts";
import { note } from "./terminal.ts";

export interface Connection {
  client: Assay;
  apiKey: string | undefined;
  /** Whether others may rely on the workspace, as opposed to it being the CLI's own. */
  isShared: boolean;
}

interface Needs extends Pick<ServerOptions, "meanwhile"> {
  data: string;
  /** The command needs earlier runs, so an empty data folder is a mistake. */
  onlyReads?: boolean;
}

/** Lends the server of `ASSAY_URL`, or else the CLI's own workspace in the data folder. */
export async function connected<T>(needs: Needs, use: (to: Connection) => Promise<T>): Promise<T> {
  const { data, onlyReads } = needs;
  if (process.env.ASSAY_URL) return use({ client: new Assay(), apiKey: process.env.ASSAY_API_KEY, isShared: true });

  const keyFile = secretFile(data, "CLI_KEY");
  if (onlyReads && !existsSync(keyFile)) {
    throw new InputError(
      `ASSAY_URL is not set, and ${data} holds no runs. Set it, or name another folder with --data.`,
    );
  }
  if (process.env.ASSAY_API_KEY) note(`warning: ASSAY_API_KEY is set but ASSAY_URL is not, so this uses ${data}.`);
  const { url, adminKey, close } = await localServer(needs);
  try {
    const client = (await openWorkspace(url, keyFile)) ?? (await createWorkspace(url, adminKey, "CLI", keyFile));
    return await use({ client, apiKey: readKey(keyFile), isShared: false });
  } finally {
    await close();
  }
}

/** The CLI's own workspace serves every eval, so one that says nothing must not inherit another's choice. */
export async function setRedaction(client: Assay, id: string, redact_pii = true): Promise<void> {
  const params = { id };
  const project = await client.get("/v1/projects/{id}", { params });
  if (project.redact_pii !== redact_pii) await client.patch("/v1/projects/{id}", { params, body: { redact_pii } });
}

/** An embedded server, or the `assay serve` that already has the folder. */
async function localServer({ data: dataDir, meanwhile }: Needs) {
  const { startServer } = await import("./server/start.ts");
  try {
    return await startServer({ port: 0, host: "127.0.0.1", dataDir, meanwhile });
  } catch (error) {
    if (!(error instanceof FolderInUse && existsSync(addressFile(dataDir)))) throw error;
    const adminKey = process.env.ASSAY_ADMIN_KEY || readKey(secretFile(dataDir, "ASSAY_ADMIN_KEY"));
    return { url: readFileSync(addressFile(dataDir), "utf8"), adminKey, close: async () => {} };
  }
}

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
