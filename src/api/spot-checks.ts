import { eq } from "drizzle-orm";
import { MAX_LABEL_BODY_BYTES } from "../core/limits.ts";
import { listOf, PageQuery } from "../core/schemas/fields.ts";
import {
  GivenSpotLabel,
  NewSpotCheck,
  NewSpotLabels,
  SpotCheck,
  SpotCheckDryRun,
  SpotCheckProgress,
  SpotItem,
  SpotItemQuery,
} from "../core/schemas/spot-checks.ts";
import { loadRun } from "../engine/run-row.ts";
import { listRows, page } from "../platform/rows.ts";
import { type SpotCheckRow, spotChecks } from "../platform/schema/spot-checks.ts";
import { streamOf } from "../runs/evidence.ts";
import { dryDraw, getSpotCheck, startSpotCheck } from "../runs/spot-checks.ts";
import { dealItems, labelItems, listItems, listSpotLabels, loadForLabelling, sheetOf } from "../runs/spot-items.ts";
import { route } from "./http/route.ts";

const forLabellers = { method: "get", scope: "content:read", orScope: "label", response: listOf(SpotItem) } as const;

export const spotCheckRoutes = [
  route(
    {
      method: "post",
      path: "/v1/evals/{id}/spot_checks",
      summary: "Draw a random sample of a run for people to label",
      idempotent: true,
      scope: "evals:write",
      body: NewSpotCheck,
      status: 201,
      response: SpotCheck,
      otherResponses: { 200: SpotCheckDryRun },
    },
    async ({ caller, params, body }) =>
      body.dry_run
        ? Response.json(await dryDraw(caller, params.id, body))
        : getSpotCheck(caller, await startSpotCheck(caller, params.id, body)),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/spot_checks",
      summary: "List a run's spot checks",
      scope: "evals:read",
      query: PageQuery,
      response: listOf(SpotCheck),
    },
    async ({ caller, params, query }) => {
      const present = (rows: SpotCheckRow[]) => Array.fromAsync(rows, ({ id }) => getSpotCheck(caller, id));
      return listRows(caller, spotChecks, query, present, eq(spotChecks.run_id, (await loadRun(caller, params.id)).id));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/spot_checks/{id}",
      summary: "Get a spot check",
      scope: "evals:read",
      response: SpotCheck,
    },
    ({ caller, params }) => getSpotCheck(caller, params.id),
  ),
  route(
    {
      ...forLabellers,
      path: "/v1/spot_checks/{id}/items",
      summary: "List the items that await a label",
      query: SpotItemQuery,
      mediaTypes: ["text/csv"],
    },
    async ({ caller, params, query }) => {
      const checked = await loadForLabelling(caller, params.id);
      if (query.format === "json") return listItems(caller, checked, query);
      const headers = {
        "content-type": "text/csv; charset=utf-8",
        "content-disposition": `attachment; filename="${checked.check.id}.csv"`,
        "cache-control": "no-store",
      };
      return new Response(streamOf(sheetOf(caller, checked)), { headers });
    },
  ),
  route(
    {
      ...forLabellers,
      path: "/v1/spot_checks/{id}/items/next",
      summary: "Take items that no other labeller has in hand",
      query: PageQuery.pick({ limit: true }),
    },
    async ({ caller, params, query }) =>
      page(await dealItems(caller, await loadForLabelling(caller, params.id), query.limit)),
  ),
  route(
    {
      method: "post",
      path: "/v1/spot_checks/{id}/labels",
      summary: "Label items",
      idempotent: true,
      scope: "label",
      body: NewSpotLabels,
      maxBodyBytes: MAX_LABEL_BODY_BYTES,
      status: 201,
      response: SpotCheck.partial().extend(SpotCheckProgress.shape).describe("Only its progress without `evals:read`."),
    },
    async ({ caller, params, body }) => {
      await labelItems(caller, params.id, body.labels);
      const check = await getSpotCheck(caller, params.id);
      return caller.permissions.has("evals:read") ? check : SpotCheckProgress.parse(check);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/spot_checks/{id}/labels",
      summary: "List the labels of a spot check that is done",
      scope: "content:read",
      query: PageQuery,
      response: listOf(GivenSpotLabel),
    },
    ({ caller, params, query }) => listSpotLabels(caller, params.id, query),
  ),
];
