import { type Context, Hono } from "hono";
import { getMimeType } from "hono/utils/mime";
import type { AppEnv } from "./http/route.ts";

/**
 * The dashboard and the API reference. Their files pass through the Worker, here and on Cloudflare alike, so that
 * each page gets a nonce of its own and no API request passes through a router of assets.
 */
export const pages = new Hono<AppEnv>();

pages.get("/", (http) => page(http, "/index.html"));
pages.get("/docs", (http) => page(http, "/docs.html"));

pages.get("/assets/:name", async (http) => {
  const name = http.req.param("name");
  const file = /^[\w-]+\.\w+$/.test(name) ? await readAsset(http, `/assets/${name}`) : undefined;
  if (!file?.ok) return http.notFound();
  const headers = {
    "content-type": getMimeType(http.req.path) ?? "application/octet-stream",
    // Each name holds a hash of the file.
    "cache-control": "public, max-age=31536000, immutable",
  };
  return new Response(file.body, { headers });
});

async function page(http: Context<AppEnv>, path: string): Promise<Response> {
  const file = await readAsset(http, path);
  if (!file.ok) throw new Error(`The static assets lack ${path}.`);
  const nonce = crypto.randomUUID();
  return http.html((await file.text()).replace("{nonce}", nonce), 200, {
    "content-security-policy": contentSecurityPolicy(nonce).join("; "),
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
  });
}

function readAsset({ env }: Context<AppEnv>, path: string): Promise<Response> {
  return env.ASSETS.fetch(`http://assets${path}`);
}

/** The nonce admits the style sheets that the UI libraries write. No inline script is ever admitted. */
function contentSecurityPolicy(nonce: string): string[] {
  return [
    "default-src 'none'",
    "script-src 'self'",
    `style-src 'self' 'nonce-${nonce}'`,
    "img-src 'self' data:",
    "font-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ];
}
