import { createRequire } from "node:module";
import { dirname } from "node:path";

const require = createRequire(import.meta.url);
const MANIFEST = "assay-evals/package.json";

/** The folder of package.json, in a checkout and in the installed package alike. */
export const PACKAGE_ROOT = dirname(require.resolve(MANIFEST));

export const VERSION: string = require(MANIFEST).version;
