import { existsSync, readdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fail } from "./fail.js";
import { install, USER_CACHE } from "./install.js";

const CONDA_NODE = 24;

/** wrangler needs 22.19. Node 23 is out of support, and lacks what 22.19 was given later. */
function isNewEnough() {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  return major >= 24 || (major === 22 && minor >= 19);
}

/** The path of a Node that can run Assay: this one, or else one from conda-forge. It is put first on the PATH. */
export async function useCurrentNode() {
  const node = isNewEnough() ? process.execPath : await condaNode();
  process.env.PATH = dirname(node) + delimiter + process.env.PATH;
  return node;
}

async function condaNode() {
  const folder = join(USER_CACHE, `node-${CONDA_NODE}`);
  // conda records a package after all its files are in place, so an interrupted install has no record.
  const records = join(folder, "conda-meta");
  await install({
    what: `Node ${CONDA_NODE}`,
    folder,
    isDone: () => existsSync(records) && readdirSync(records).some((name) => name.startsWith("nodejs-")),
    installer: () => [
      findConda(),
      ...["create", "--yes", "--quiet", "--prefix", folder],
      ...["--override-channels", "--channel", "conda-forge", `nodejs=${CONDA_NODE}`],
    ],
  });
  return join(folder, "bin", "node");
}

function findConda() {
  const { PATH = "", MAMBA_EXE, CONDA_EXE } = process.env;
  const onPath = ["micromamba", "mamba", "conda"].flatMap((name) =>
    PATH.split(delimiter).map((dir) => join(dir, name)),
  );
  // Often they are shell functions, and these variables say where the programs are.
  return (
    [...onPath, MAMBA_EXE, CONDA_EXE].find((path) => path && existsSync(path)) ??
    fail(
      `Node ${process.versions.node} is too old for Assay. Install Node ${CONDA_NODE} from nodejs.org, or micromamba to have it fetched.`,
    )
  );
}
