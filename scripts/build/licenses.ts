import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";

const PACKAGE_FOLDER = /^node_modules\/(.+\/node_modules\/)?(@[^/]+\/)?[^/]+/;

/** The licence of each package that one of the bundled `files` belongs to. */
export function licensesOf(files: string[]): string {
  const folders = new Set(files.flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []));
  return [...folders]
    .sort()
    .map((folder) => licenseOf(join(PACKAGE_ROOT, folder)))
    .join(`\n${"-".repeat(80)}\n\n`);
}

/** The folders of all that a package depends on, for one that comes with those already bundled. */
export function dependenciesOf(name: string): string[] {
  const found = execFileSync("npm", ["query", "--no-global", `[name="${name}"] *`], {
    cwd: PACKAGE_ROOT,
    maxBuffer: Infinity,
  });
  return JSON.parse(found.toString()).map(({ location }: { location: string }) => location);
}

function licenseOf(folder: string): string {
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  const { name, version, license = "see below" } = JSON.parse(read("package.json"));
  const texts = readdirSync(folder).filter((file) => /^(licen[sc]e|notice)/i.test(file));
  return [`${name} ${version} (${license})\n`, ...texts.map(read)].join("\n");
}
