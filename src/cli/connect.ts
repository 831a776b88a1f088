import { existsSync, readFileSync } from "node:fs";
import { Assay } from "../client/index.ts";
import { InputError } from "../core/input.ts";
import { createWorkspace, openWorkspace, readKey } from "./local-workspace.ts";
import { note } from "./output/terminal.ts";
import { addressFile, FolderInUse, secretFile } from "./server/data-folder.ts";

export interface Connection {
  client: Assay;
  /** Whether others may rely on the workspace, as opposed to it being the CLI's own. */
  isShared: boolean;
}

interface Needs {
  data: string;
  /** The command only reads, so an empty data folder is a mistake. */
  onlyReads?: boolean;
}

/** Lends the server of `ASSAY_URL`, or else the CLI's own workspace in the data folder. */
export async function connected<T>({ data, onlyReads }: Needs, use: (to: Connection) => Promise<T>): Promise<T> {
  if (process.env.ASSAY_URL) return use({ client: new Assay(), isShared: true });

  const keyFile = secretFile(data, "CLI_KEY");
  if (onlyReads && !existsSync(keyFile)) {
    throw new InputError(
      `ASSAY_URL is not set, and ${data} holds no runs. Set it, or name another folder with --data.`,
    );
  }
  if (process.env.ASSAY_API_KEY) note(`warning: ASSAY_API_KEY is set but ASSAY_URL is not, so this uses ${data}.`);
  const { url, adminKey, close } = await localServer(data);
  try {
    const client = (await openWorkspace(url, keyFile)) ?? (await createWorkspace(url, adminKey, "CLI", keyFile));
    return await use({ client, isShared: false });
  } finally {
    await close();
  }
}

/** An embedded server, or the `assay serve` that already has the folder. */
async function localServer(dataDir: string) {
  const { startServer } = await import("./server/start.ts");
  try {
    return await startServer({ port: 0, host: "127.0.0.1", dataDir });
  } catch (error) {
    if (!(error instanceof FolderInUse && existsSync(addressFile(dataDir)))) throw error;
    const adminKey = process.env.ASSAY_ADMIN_KEY || readKey(secretFile(dataDir, "ASSAY_ADMIN_KEY"));
    return { url: readFileSync(addressFile(dataDir), "utf8"), adminKey, close: async () => {} };
  }
}
