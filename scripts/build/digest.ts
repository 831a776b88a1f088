import { createHash } from "node:crypto";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";

/** A digest of the names and contents of the project's files that match `patterns`. */
export function digestOfFiles(patterns: string[], exclude: string[] = []): string {
  const hash = createHash("sha256");
  for (const file of globSync(patterns, { cwd: PACKAGE_ROOT, exclude }).sort()) {
    const content = readFileSync(join(PACKAGE_ROOT, file));
    hash.update(`${file} ${content.length}\n`).update(content);
  }
  return hash.digest("hex").slice(0, 24);
}
