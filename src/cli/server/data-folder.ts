import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, join, resolve } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { InputError } from "../../core/input.ts";
import { generateSecret, REQUIRED_SECRETS, type RequiredSecret } from "../../core/secrets.ts";

const SQLITE_BUSY = 5;

/** Another process has the data folder open. */
export class FolderInUse extends InputError {}

/** Where `assay serve` leaves its URL, so that other commands on the folder can use that server. */
export const addressFile = (dataDir: string) => join(dataDir, "url");

/** A secret of the server, or the admin key of the demo's workspace or of the CLI's. */
export const secretFile = (dataDir: string, name: RequiredSecret | "DEMO_KEY" | "CLI_KEY") =>
  resolve(dataDir, "secrets", name);

/** The folder that holds all of a local server's state, and that one server at a time may open. */
export class DataFolder {
  readonly path: string;
  readonly #lock: DatabaseSync;

  constructor(path: string) {
    this.path = resolve(path);
    this.#create();
    this.#lock = this.#takeLock();
    try {
      this.#requireWritable();
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** Where the database, the buckets and the Durable Objects are stored. */
  get statePath(): string {
    return join(this.path, "state");
  }

  /** Reads the secrets, and generates each that has no file. */
  secrets(): Record<RequiredSecret, string> {
    const folder = join(this.path, "secrets");
    if (existsSync(this.statePath) && !existsSync(folder)) {
      throw new InputError(
        `${folder} is missing, and the data beside it needs those secrets. Restore it from a backup, or use another --data folder.`,
      );
    }
    return keptSecrets(folder, REQUIRED_SECRETS);
  }

  /**
   * Miniflare's bucket writes a file before it lists it, and deletes a file after it has stopped listing it. A kill in
   * between leaves text that no erasure could reach. Call this only while the runtime is stopped.
   */
  deleteUnlistedBlobs(): void {
    const paths = pathsIn(join(this.statePath, "r2")).flatMap(pathsIn);
    const buckets = paths.filter((path) => basename(path) === "blobs");
    const lists = paths
      .filter((path) => path.endsWith(".sqlite"))
      .map(blobsListedIn)
      .filter((blobs) => blobs !== null);
    // A bucket's list is missing, as after a partial restore, and its files may still be wanted.
    if (lists.length < buckets.length) return;
    const listed = new Set(lists.flat());
    for (const folder of buckets) {
      for (const name of readdirSync(folder)) if (!listed.has(name)) rmSync(join(folder, name));
    }
  }

  release(): void {
    this.#lock.close();
  }

  #create(): void {
    try {
      const isNew = mkdirSync(this.path, { recursive: true, mode: 0o700 }) !== undefined;
      if (isNew) writeFileSync(join(this.path, ".gitignore"), "*\n");
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new InputError(`${this.path} cannot be made a folder (${code}). Choose another with --data.`);
    }
  }

  /** SQLite opens a read-only file without complaint, and the runtime would fail only at its first write. */
  #requireWritable(): void {
    const check = (folder: string) => {
      accessSync(folder, constants.W_OK);
      if (basename(folder) === "blobs") return;
      for (const entry of readdirSync(folder, { withFileTypes: true })) {
        if (entry.isDirectory()) check(join(folder, entry.name));
        else accessSync(join(folder, entry.name), constants.W_OK);
      }
    };
    try {
      // The last server's address is stale, so its file can serve for a trial write.
      writeFileSync(addressFile(this.path), "\n");
      rmSync(addressFile(this.path));
      if (existsSync(this.statePath)) check(this.statePath);
    } catch (error) {
      const { code, path = this.path } = error as NodeJS.ErrnoException;
      const remedy = code === "ENOSPC" ? "Free some space on its disk" : "Give this user write access to the folder";
      throw new InputError(`${path} cannot be written (${code}). ${remedy}, or choose another folder with --data.`);
    }
  }

  /** SQLite is Node's only way to a lock of the operating system, which ends with its process however that dies. */
  #takeLock(): DatabaseSync {
    let lock: DatabaseSync | undefined;
    try {
      lock = new DatabaseSync(join(this.path, "lock"));
      lock.exec("pragma journal_mode = memory; begin exclusive");
      return lock;
    } catch (error) {
      lock?.close();
      throw (error as { errcode?: number }).errcode === SQLITE_BUSY
        ? new FolderInUse(`Another Assay server is using ${this.path}. Stop it, or choose another folder with --data.`)
        : new InputError(`${this.path} cannot be written. Choose another folder with --data.`);
    }
  }
}

/** None if it is no folder. Hidden files are not ours: macOS leaves one beside each file that it copies to some disks. */
function pathsIn(path: string): string[] {
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const names = isFolder ? readdirSync(path) : [];
  return names.filter((name) => !name.startsWith(".")).map((name) => join(path, name));
}

/** Null if the database is not a bucket's. */
function blobsListedIn(file: string): string[] | null {
  const database = new DatabaseSync(file);
  try {
    if (!database.prepare("select 1 from sqlite_master where name = '_mf_objects'").get()) return null;
    const rows = database.prepare("select blob_id from _mf_objects").all();
    return rows.map(({ blob_id }) => String(blob_id));
  } finally {
    database.close();
  }
}

/** Reads each secret from the file of its name, which is generated, for its owner's eyes only, if there is none. */
export function keptSecrets<Name extends RequiredSecret>(folder: string, names: readonly Name[]): Record<Name, string> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return Object.fromEntries(names.map((name) => [name, keptSecret(folder, name)])) as Record<Name, string>;
}

function keptSecret(folder: string, name: RequiredSecret): string {
  const file = join(folder, name);
  if (!existsSync(file)) {
    writeFileSync(`${file}.new`, `${generateSecret(name)}\n`, { mode: 0o600, flush: true });
    renameSync(`${file}.new`, file);
  }
  const secret = readFileSync(file, "utf8").trim();
  if (secret === "") throw new InputError(`${file} is empty. Restore it, or delete it to have a new one generated.`);
  return secret;
}
