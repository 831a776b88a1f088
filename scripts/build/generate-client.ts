// Writes the client's types from the OpenAPI document. They are not committed: the type check and the package build
// each run this first, so they cannot be out of date, and nothing needs them at run time.
import { writeFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { compile } from "json-schema-to-typescript";

// The routes are only described here, never served, so the Workers runtime's own module need only load.
const WORKERS_STAND_IN = "data:text/javascript,export class DurableObject {}; export function waitUntil() {}";
registerHooks({
  resolve: (specifier, context, next) =>
    specifier === "cloudflare:workers" ? { url: WORKERS_STAND_IN, shortCircuit: true } : next(specifier, context),
});

// A computed path keeps the Worker, whose globals differ from Node's, out of this file's type check.
const source = (path: string) => new URL(`../../src/${path}`, import.meta.url);
const { routes } = await import(source("api/routes.ts").href);
const { openApiDocument } = await import(source("api/openapi.ts").href);

const types = await compile(openApiDocument(routes), "Assay", {
  bannerComment: "// Generated from the OpenAPI document by `npm run generate:client`.",
  ignoreMinAndMaxItems: true,
});
writeFileSync(source("client/api.generated.ts"), types);
