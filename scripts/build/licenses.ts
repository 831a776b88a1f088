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

function licenseOf(folder: string): string {
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  const { name, version, license = "see below" } = JSON.parse(read("package.json"));
  // Swagger UI's bundle has a file with the notices of the libraries in it.
  const texts = readdirSync(folder).filter((file) => /^(licen[sc]e|notice|swagger-ui-bundle\.js\.LICENSE)/i.test(file));
  return [`${name} ${version} (${license})\n`, ...texts.map(read)].join("\n");
}
