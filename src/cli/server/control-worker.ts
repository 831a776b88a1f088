// A second Worker in the local runtime, which fires the cron as Cloudflare does in a deployment.
import { CONTROL_KEY } from "./layout.ts";

interface ControlEnv {
  [CONTROL_KEY]: string;
  WORKER: { scheduled(event: { cron: string }): Promise<{ outcome: string }> };
}

export default {
  async fetch(request, env) {
    if (!(await holdsKey(request, env))) return new Response(null, { status: 401 });
    const { outcome } = await env.WORKER.scheduled({ cron: "* * * * *" });
    return outcome === "ok" ? new Response() : new Response(`The cron ended with "${outcome}".`, { status: 500 });
  },
} satisfies ExportedHandler<ControlEnv>;

async function holdsKey(request: Request, env: ControlEnv): Promise<boolean> {
  const digest = (text: string) => crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  const claimed = await digest(request.headers.get("authorization") ?? "");
  return crypto.subtle.timingSafeEqual(claimed, await digest(env[CONTROL_KEY]));
}
