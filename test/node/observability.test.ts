import { expect, it } from "vitest";
import { unstable_readConfig } from "wrangler";
import { WRANGLER_TOML } from "../../scripts/wrangler.ts";

it("has Cloudflare keep the Worker's own log, and no request's headers or query string", () => {
  expect(unstable_readConfig({ config: WRANGLER_TOML }).observability).toEqual({
    enabled: true,
    redact_query_string: true,
    logs: { enabled: true, invocation_logs: false },
    traces: { enabled: false },
  });
});
