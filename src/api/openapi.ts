import { z } from "zod";
import { ErrorBody } from "./http/error-response.ts";
import type { Route } from "./http/route.ts";

type JsonSchema = z.core.JSONSchema.BaseSchema;
type Describe = (schema: z.ZodType) => JsonSchema;
type Described = Partial<Route> & Pick<Route, "path" | "summary" | "response">;

const Health = z.object({ status: z.literal("ok") });

export function openApiDocument(routes: Record<string, Route[]>): object {
  const schemas: Record<string, JsonSchema> = {};
  const describe: Describe = (schema) => {
    // Inside a wrapper, a schema with an id becomes a reference. Handlers return a response schema's input too.
    const { properties, $defs } = z.toJSONSchema(z.object({ schema }), { io: "input", unrepresentable: "any" });
    Object.assign(schemas, $defs);
    return properties?.schema as JsonSchema;
  };
  const paths: Record<string, Record<string, object>> = { "/health": { get: healthOperation(describe) } };
  for (const [tag, group] of Object.entries(routes)) {
    for (const route of group) {
      paths[route.path] = { ...paths[route.path], [route.method]: operation(route, tag, describe) };
    }
  }
  const document = {
    openapi: "3.1.0",
    info: { title: "Assay", version: "1" },
    security: [{ key: [] }],
    paths,
    components: { securitySchemes: { key: { type: "http", scheme: "bearer" } }, schemas },
  };
  return JSON.parse(JSON.stringify(document).replaceAll('"#/$defs/', '"#/components/schemas/'));
}

/** It needs no key, so it is not one of the routes. */
function healthOperation(describe: Describe): object {
  const spec = { path: "/health", summary: "Check that the server is ready, and can write", response: Health };
  return { ...operation(spec, "Health", describe), security: [] };
}

function operation(route: Described, tag: string, describe: Describe): object {
  const { path, summary, scope, orScope, query, headers, body, form, encodedBody, error = ErrorBody } = route;
  const media = (type: string, schema: z.ZodType) => ({ [type]: { schema: describe(schema) } });
  const parameters = (place: string, shape: z.ZodObject["shape"] = {}) =>
    Object.entries(shape).map(([name, schema]) => ({
      name,
      in: place,
      required: !schema.safeParse(undefined).success,
      schema: describe(schema),
    }));

  const pathShape = Object.fromEntries([...path.matchAll(/{(\w+)}/g)].map(([, name]) => [name, z.string()]));
  const otherMedia = Object.assign({}, ...(route.mediaTypes ?? []).map((type) => media(type, z.string())));
  const encoded = encodedBody && { ...media("application/json", encodedBody), ...otherMedia };
  const content = form ? media("multipart/form-data", form) : (encoded ?? (body && media("application/json", body)));
  const results = Object.entries({ [route.status ?? 200]: route.response, ...route.otherResponses });
  const responses = results.map(([status, schema]) => [
    status,
    { description: summary, content: { ...media("application/json", schema), ...otherMedia } },
  ]);
  return {
    summary,
    description: scope ? `Scope: \`${scope}\`${orScope ? ` or \`${orScope}\`` : ""}.` : "Needs no key.",
    tags: [tag],
    parameters: [
      ...parameters("path", pathShape),
      ...parameters("query", query?.shape),
      ...parameters("header", headers?.shape),
    ],
    requestBody: content && { content, required: !body?.safeParse({}).success },
    responses: {
      ...Object.fromEntries(responses),
      default: { description: "An error", content: media("application/json", error) },
    },
  };
}
