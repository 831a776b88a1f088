// Plays wrangler against an account that is a JSON file. It knows only the commands that a deployment needs.
import { readFileSync, writeFileSync } from "node:fs";

const file = process.env.STAND_IN_ACCOUNT;
const account = JSON.parse(readFileSync(file, "utf8"));
const command = process.argv.slice(2).join(" ");
account.calls.push(command);
process.on("exit", () => writeFileSync(file, JSON.stringify(account)));

function refuse(message) {
  console.error(`\u001b[31m✘ [ERROR]\u001b[0m ${message}\n\n  More on another line.\n`);
  process.exit(1);
}

const [, kind, verb, target] = /^(d1|r2 bucket|queues) (info|create) (.+)$/.exec(command) ?? [];
const exists = account.resources.includes(`${kind} ${target}`);

if (account.failing && new RegExp(account.failing).test(command)) refuse("The stand-in was told to fail.");
else if (verb === "info") process.exitCode = exists ? 0 : 1;
else if (verb === "create" && exists) refuse("That name already exists.");
else if (verb === "create") account.resources.push(`${kind} ${target}`);
else if (command === "deploy") account.secrets ??= {};
else if (command.startsWith("secret") && !account.secrets) refuse('Worker "assay" not found.');
else if (command === "secret bulk") Object.assign(account.secrets, JSON.parse(readFileSync(0, "utf8")));
else if (command === "secret list --format json")
  console.log(JSON.stringify(Object.keys(account.secrets).map((name) => ({ name, type: "secret_text" }))));
else if (!["whoami --json", "deploy --dry-run", "d1 migrations apply DB --remote --force"].includes(command))
  refuse(`Unknown command: ${command}`);
