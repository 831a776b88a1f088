import { join } from "node:path";
import { PACKAGE_ROOT } from "../package.ts";

/** `#runtime` in the installed package, which ships it compiled. A checkout uses scripts/build/cached-runtime.ts. */
export async function runtimeFolder(): Promise<string> {
  return join(PACKAGE_ROOT, "dist", "runtime");
}
