// What a compiled runtime (scripts/build/) and the code that starts it agree on.

/** workerd's compiled configuration. */
export const CONFIG_FILE = "serve.bin";

/** A JSON file of a `Manifest`, beside the configuration. */
export const MANIFEST_FILE = "manifest.json";

export interface Manifest {
  /** The folder of each disk service. */
  directories: Directory[];
  /** In order. */
  migrations: Migration[];
}

export interface Directory {
  service: string;
  /** Under the data folder. */
  path: string;
}

export interface Migration {
  name: string;
  sql: string;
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
