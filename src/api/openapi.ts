import { OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import { z } from "zod";
import { ErrorBody } from "./http/error-response.ts";
import type { Route } from "./http/route.ts";

export function openApiDocument(routes: Record<string, Route[]>) {
  const describer = new OpenAPIHono();
  describer.openAPIRegistry.registerComponent("securitySchemes", "key", { type: "http", scheme: "bearer" });
  for (const [tag, group] of Object.entries(routes)) {
    for (const route of group) describer.openAPIRegistry.registerPath(describe(route, tag));
  }
  return describer.getOpenAPI31Document({
    openapi: "3.1.0",
    info: { title: "Assay", version: "1" },
    security: [{ key: [] }],
  });
}

function describe(route: Route, tag: string): RouteConfig {
  const { method, path, summary, scope, query, headers, body, form } = route;
  const paramNames = [...path.matchAll(/{(\w+)}/g)].map(([, name]) => name);
  const content = form ? { "multipart/form-data": { schema: form } } : body && { "application/json": { schema: body } };
  const otherMedia = Object.fromEntries((route.mediaTypes ?? []).map((type) => [type, { schema: z.string() }]));
  const results = Object.entries({ [route.status ?? 200]: route.response, ...route.otherResponses });
  const responses = results.map(([status, schema]) => [
    status,
    { description: summary, content: { "application/json": { schema }, ...otherMedia } },
  ]);
  return {
    method,
    path,
    summary,
    description: `Scope: \`${scope}\`.`,
    tags: [tag],
    request: {
      params: z.object(Object.fromEntries(paramNames.map((name) => [name, z.string()]))),
      query,
      headers,
      body: content && { content, required: !body?.safeParse({}).success },
    },
    responses: {
      ...Object.fromEntries(responses),
      default: { description: "An error", content: { "application/json": { schema: ErrorBody } } },
    },
  };
}
