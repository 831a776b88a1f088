// What a compiled runtime (scripts/build/) and the code that starts it agree on.

/** workerd's compiled configurations. The first has only the database, so nothing is served until it is migrated. */
export const CONFIG_FILES = { migrate: "migrate.bin", serve: "serve.bin" } as const;

/** A JSON file of `Directories`, beside the configurations. */
export const DIRECTORIES_FILE = "directories.json";

/** A JSON list of the names of the migrations, in order. */
export const MIGRATIONS_FILE = "migrations.json";

/** For each configuration, the folder of each of its disk services. */
export type Directories = Record<keyof typeof CONFIG_FILES, Directory[]>;

export interface Directory {
  service: string;
  /** Under the data folder. */
  path: string;
}

/** Stored data is filed under this name, so it does not follow wrangler.toml's. */
export const WORKER_NAME = "assay";

/** The name by which Miniflare's simulators call the Worker. */
export const WORKER_SERVICE = `core:user:${WORKER_NAME}`;

/** The static assets, from the package's root, as in wrangler.toml. They are read from there, not compiled in. */
export const DASHBOARD_FOLDER = "dist/dashboard";
export const ASSETS_SERVICE = "assets";

export const SOCKETS = { api: "api", control: "control" } as const;

/** The variable that holds the control socket's key, which is new for each process. */
export const CONTROL_KEY = "ASSAY_CONTROL_KEY";

export type ControlTask = "migrate" | "scheduled";

export interface Migration {
  name: string;
  statements: string[];
}
