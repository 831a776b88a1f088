// A second Worker in the local runtime, for what Cloudflare and wrangler do in a deployment: migrations and the cron.
import { CONTROL_KEY, type ControlTask, type Migration } from "./layout.ts";

interface ControlEnv {
  [CONTROL_KEY]: string;
  DB: D1Database;
  MIGRATIONS: Migration[];
  WORKER: { scheduled(event: { cron: string }): Promise<{ outcome: string }> };
}

const TASKS: Record<ControlTask, (env: ControlEnv) => Promise<void>> = {
  async migrate({ DB, MIGRATIONS }) {
    const [, done] = await DB.batch<{ name: string }>([
      DB.prepare(`create table if not exists d1_migrations (
        id integer primary key autoincrement, name text unique, applied_at timestamp not null default current_timestamp)`),
      DB.prepare("select name from d1_migrations"),
    ]);
    const applied = new Set(done?.results.map(({ name }) => name));
    const [unknown] = applied.difference(new Set(MIGRATIONS.map(({ name }) => name)));
    if (unknown)
      throw new Error(`A newer Assay wrote this data (migration ${unknown}). Upgrade, or use another folder.`);

    for (const { name, statements } of MIGRATIONS.filter(({ name }) => !applied.has(name))) {
      const record = DB.prepare("insert into d1_migrations (name) values (?)").bind(name);
      await DB.batch([...statements.map((statement) => DB.prepare(statement)), record]);
    }
  },

  async scheduled({ WORKER }) {
    const { outcome } = await WORKER.scheduled({ cron: "* * * * *" });
    if (outcome !== "ok") throw new Error(`The scheduled handler ended with "${outcome}".`);
  },
};

export default {
  async fetch(request, env) {
    if (!(await holdsKey(request, env))) return new Response(null, { status: 401 });
    try {
      await TASKS[new URL(request.url).pathname.slice(1) as ControlTask](env);
      return new Response();
    } catch (error) {
      return new Response((error as Error).message, { status: 500 });
    }
  },
} satisfies ExportedHandler<ControlEnv>;

async function holdsKey(request: Request, env: ControlEnv): Promise<boolean> {
  const digest = (text: string) => crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  const claimed = await digest(request.headers.get("authorization") ?? "");
  return crypto.subtle.timingSafeEqual(claimed, await digest(env[CONTROL_KEY]));
}
