// npm runs `prepare` for `npm pack` and for an install from git, which need dist/, but also for a plain `npm install`
// in the checkout, which does not.
import { run } from "./run.js";

const { npm_command = "", npm_config_global, npm_config_local_prefix } = process.env;
const installsThisCheckout =
  ["install", "ci"].includes(npm_command) && npm_config_global !== "true" && npm_config_local_prefix === process.cwd();

if (!installsThisCheckout) {
  process.exitCode = await run(process.execPath, ["scripts/launcher/launch.js", "scripts/build/package.ts"]);
}
