// Usage: npm run bench [-- NAME...]. Runs benchmarks of this folder, each in a process of its own.

import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { basename, join } from "node:path";
import { Argument, Command } from "commander";

const names = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".ts") && file !== basename(import.meta.filename))
  .map((file) => basename(file, ".ts"));

new Command("npm run bench --")
  .addArgument(new Argument("[names...]").choices(names).default(["throughput", "latency", "scale", "routes"]))
  .action((chosen: string[]) => {
    console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`);
    for (const name of chosen) {
      const { status } = spawnSync(process.execPath, [join(import.meta.dirname, `${name}.ts`)], { stdio: "inherit" });
      if (status !== 0) process.exit(status ?? 1);
    }
  })
  .parse();
