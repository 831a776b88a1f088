import { join, resolve } from "node:path";
import { Command } from "commander";
import { unstable_readConfig } from "wrangler";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { runProgram } from "../../src/cli/program.ts";
import { keptSecrets } from "../../src/cli/server/data-folder.ts";
import { InputError } from "../../src/core/input.ts";
import { REQUIRED_SECRETS } from "../../src/core/secrets.ts";
import { WRANGLER_TOML } from "../wrangler.ts";
import { provision } from "./resources.ts";
import { wrangler, wranglerInView, wranglerSucceeds } from "./wrangler-cli.ts";

await runProgram(
  new Command("npm run deploy --")
    .description("Deploy Assay to your Cloudflare account. Safe to repeat: each step does only what is missing.")
    .option("--secrets <folder>", "where generated secrets are kept", join(PACKAGE_ROOT, ".assay-secrets"))
    .action(deploy),
);

function deploy(options: { secrets: string }): void {
  const config = unstable_readConfig({ config: WRANGLER_TOML });
  if (!wranglerSucceeds(["whoami", "--json"])) {
    throw new InputError(
      "wrangler cannot sign in to Cloudflare. Run `npm run wrangler -- login`, or set CLOUDFLARE_API_TOKEN.",
    );
  }
  // Code that does not build must not get as far as migrating the database.
  wrangler(["deploy", "--dry-run"]);
  provision(config);
  for (const { binding } of config.d1_databases) {
    wranglerInView(["d1", "migrations", "apply", binding, "--remote", "--force"]);
  }
  wranglerInView(["deploy"]);
  setAbsentSecrets(resolve(options.secrets));
}

/**
 * This comes last because only a Worker that exists can list its secrets. A failed listing is then always an error,
 * and is never taken for "none yet". Until it has them, the Worker refuses to serve.
 */
function setAbsentSecrets(folder: string): void {
  const listed: { name: string }[] = JSON.parse(wrangler(["secret", "list", "--format", "json"]));
  const absent = REQUIRED_SECRETS.filter((name) => !listed.some((secret) => secret.name === name));
  if (absent.length === 0) {
    console.log("The Worker has all its secrets. None was changed.");
    return;
  }
  wrangler(["secret", "bulk"], JSON.stringify(keptSecrets(folder, absent)));
  console.log(`Set ${absent.join(", ")}.`);
  console.log(`Cloudflare never shows a secret again. The only copies are in ${folder}: back them up.`);
}
