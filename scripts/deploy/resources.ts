import type { Unstable_Config } from "wrangler";
import { wrangler, wranglerSucceeds } from "./wrangler-cli.ts";

interface Resource {
  /** wrangler's command for this kind, which has the subcommands `info` and `create`. */
  kind: string[];
  name: string;
  flags: string[];
}

/** Creates each database, bucket and queue of wrangler.toml that the account lacks. */
export function provision(config: Unstable_Config): void {
  for (const resource of resourcesOf(config)) {
    console.log(`${resource.kind.join(" ")} ${resource.name}: ${ensure(resource)}`);
  }
}

function resourcesOf({ d1_databases, r2_buckets, queues }: Unstable_Config): Resource[] {
  const queueNames = new Set([
    ...(queues.producers ?? []).map(({ queue }) => queue),
    ...(queues.consumers ?? []).flatMap(({ queue, dead_letter_queue }) => [queue, dead_letter_queue]),
  ]);
  return [
    ...d1_databases.map(({ database_name }) => ({ kind: ["d1"], name: database_name, flags: [] })),
    ...r2_buckets.map(({ bucket_name, jurisdiction }) => ({
      kind: ["r2", "bucket"],
      name: bucket_name,
      flags: jurisdiction ? ["--jurisdiction", jurisdiction] : [],
    })),
    ...[...queueNames].map((name) => ({ kind: ["queues"], name, flags: [] })),
  ].filter((resource): resource is Resource => resource.name !== undefined);
}

function ensure({ kind, name, flags }: Resource): "exists" | "created" {
  if (wranglerSucceeds([...kind, "info", name, ...flags])) return "exists";
  try {
    wrangler([...kind, "create", name, ...flags]);
    return "created";
  } catch (error) {
    // `info` also reads usage figures, so it fails for a token that may not see analytics.
    if (/already (exists|taken)/.test((error as Error).message)) return "exists";
    throw error;
  }
}
