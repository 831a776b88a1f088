import { Hono } from "hono";
import { isSigningSeed } from "../audit/signing-keys.ts";
import { missingSecrets } from "../platform/env.ts";
import { ApiError } from "../platform/errors.ts";
import { canWrite } from "../platform/health.ts";
import { inAnthropicsForm } from "./chat/messages.ts";
import { discardBody, errorResponse } from "./http/error-response.ts";
import type { AppEnv } from "./http/route.ts";
import { openApiDocument } from "./openapi.ts";
import { pages } from "./pages.ts";
import { routes } from "./routes.ts";
import { inOtlpForm } from "./traces/route.ts";

export const app = new Hono<AppEnv>();

app.use("/v1/messages/*", inAnthropicsForm);
app.use("/v1/traces", inOtlpForm);
app.use(async (http, next) => {
  const requestId = `req_${crypto.randomUUID().replaceAll("-", "")}`;
  http.set("requestId", requestId);
  const missing = missingSecrets(http.env);
  if (missing.length > 0) throw new ApiError("not_configured", `Set the secrets ${missing.join(", ")} on this Worker.`);
  if (!isSigningSeed(http.env.ASSAY_SIGNING_KEY)) {
    throw new ApiError(
      "not_configured",
      "ASSAY_SIGNING_KEY must be 32 bytes in base64. Use `openssl rand -base64 32`.",
    );
  }
  await next();
  http.res.headers.set("x-request-id", requestId);
  http.res.headers.set("x-content-type-options", "nosniff");
});

app.get("/health", async (http) => {
  if (await canWrite(http.env)) return http.json({ status: "ok" });
  throw new ApiError(
    "storage_unavailable",
    "The database or the bucket refuses writes. Check whether the disk is full.",
  );
});

let openApiJson: string | undefined;
app.get("/openapi.json", (http) => {
  openApiJson ??= JSON.stringify(openApiDocument(routes));
  return http.body(openApiJson, 200, { "content-type": "application/json" });
});

// The first match wins, and "{" sorts after every letter: /v1/evals/datasets comes before /v1/evals/{id}.
const inMatchOrder = Object.values(routes)
  .flat()
  .sort((a, b) => (a.path < b.path ? -1 : 1));
for (const { method, path, handle } of inMatchOrder) app.on(method, path.replaceAll(/{(\w+)}/g, ":$1"), handle);

app.route("/", pages);

app.notFound(({ req }) => {
  throw new ApiError("not_found", `There is no route ${req.method} ${req.path}. /docs lists them all.`);
});
app.onError(async (error, http) => {
  await discardBody(http.req.raw);
  return errorResponse(error, http.get("requestId"));
});
