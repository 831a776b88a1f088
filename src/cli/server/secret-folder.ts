import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../core/input.ts";
import { generateSecret, type RequiredSecret } from "../../core/secrets.ts";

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
