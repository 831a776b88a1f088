import type { Context, MiddlewareHandler } from "hono";
import { z } from "zod";
import { addTracedLogs, loggingProject } from "../../content/import-logs.ts";
import { DEFAULT_PROJECT_ID } from "../../core/schemas/fields.ts";
import { CallHeaders, originOf } from "../chat/routes.ts";
import type { ErrorBody } from "../http/error-response.ts";
import { type AppEnv, route } from "../http/route.ts";
import { isProtobuf, readSpans, TraceExport } from "./export.ts";
import { encodePartialSuccess, encodeStatus } from "./protobuf.ts";
import { ValueBudget } from "./span.ts";
import { type Rejection, rowsOfSpans } from "./span-rows.ts";

const PROTOBUF = "application/x-protobuf";
const MAX_REASONS = 5;

const ExportResult = z.object({
  partialSuccess: z
    .object({ rejectedSpans: z.string(), errorMessage: z.string() })
    .optional()
    .describe("How many model calls could not be logs, and what to do about it. The others were stored."),
});

const Status = z
  .object({ code: z.int(), message: z.string() })
  .describe("google.rpc.Status, in the request's encoding.");

export const traceRoute = route(
  {
    method: "post",
    path: "/v1/traces",
    summary: "Log the model calls in OpenTelemetry traces",
    scope: "inference",
    headers: z.object({
      "X-Assay-Project": CallHeaders.shape["X-Assay-Project"].describe("Default: `prj_default`."),
      "X-Assay-Tag": CallHeaders.shape["X-Assay-Tag"].describe("Default: each span's `service.name`."),
    }),
    encodedBody: TraceExport,
    mediaTypes: [PROTOBUF],
    response: ExportResult,
    error: Status,
  },
  async ({ caller, http }) => {
    const { projectId = DEFAULT_PROJECT_ID, tag } = originOf(http);
    const project = await loggingProject(caller, projectId, "X-Assay-Project");
    const { rows, rejections } = await readRows(http, tag);
    await addTracedLogs(caller, project, rows);
    const rejected = rejections.length;
    const errorMessage = explain(rejections);
    if (!isProtobuf(http)) return rejected ? { partialSuccess: { rejectedSpans: String(rejected), errorMessage } } : {};
    const body = rejected ? encodePartialSuccess(rejected, errorMessage) : null;
    return new Response(body, { headers: { "content-type": PROTOBUF } });
  },
);

/** Apart from the handler, so that the spans can be freed while their logs are stored. */
async function readRows(http: Context, tag: string | null) {
  const budget = new ValueBudget();
  return rowsOfSpans(await readSpans(http, budget), tag, budget);
}

function explain(rejections: Rejection[]): string {
  const groups = [...Map.groupBy(rejections, ({ reason }) => reason)].slice(0, MAX_REASONS);
  const lines = groups.map(([reason, [first, ...others]]) => {
    return `Span ${first?.spanId}${others.length > 0 ? ` and ${others.length} more` : ""}: ${reason}`;
  });
  return lines.join("\n");
}

/** google.rpc.Code by HTTP status. */
const RPC_CODES: Record<number, number> = { 400: 3, 401: 16, 403: 7, 404: 5, 409: 9, 413: 8, 429: 8 };
const UNAVAILABLE = 14;

/**
 * Rewrites an error as OTLP's. An exporter sends a batch again only after a 429, 502, 503 or 504, and a repeat adds
 * nothing. So whatever may pass with time is a 503.
 */
export const inOtlpForm: MiddlewareHandler<AppEnv> = async (http, next) => {
  await next();
  if (http.res.status < 400 || http.req.method !== "POST") return;
  const { error } = await http.res.json<z.infer<typeof ErrorBody>>();
  const status = http.res.status >= 500 || error.code === "conflict" ? 503 : http.res.status;
  const code = RPC_CODES[status] ?? UNAVAILABLE;
  const message = `${error.code}: ${error.message} (request_id ${error.request_id})`;
  const body = isProtobuf(http) ? encodeStatus(code, message) : JSON.stringify({ code, message });
  http.res = new Response(body, { status, headers: http.res.headers });
  if (isProtobuf(http)) http.res.headers.set("content-type", PROTOBUF);
};
