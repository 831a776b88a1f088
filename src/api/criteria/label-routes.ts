import { z } from "zod";
import { MAX_LABEL_BODY_BYTES } from "../../platform/limits.ts";
import { page } from "../../platform/rows.ts";
import { Deleted, listOf, PageQuery } from "../http/fields.ts";
import { route } from "../http/route.ts";
import { presentLogs } from "../logs/present.ts";
import { Log } from "../logs/schema.ts";
import { addLabels, labelCounts, listLabels, withdrawLabel } from "./labels.ts";
import { Label, LabelCounts, NewLabels } from "./schema.ts";
import { loadCriterion } from "./standing.ts";
import { unlabelledLogs } from "./unlabelled.ts";

export const labelRoutes = [
  route(
    {
      method: "post",
      path: "/v1/criteria/{id}/labels",
      summary: "Label logs",
      scope: "evals:write",
      body: NewLabels,
      maxBodyBytes: MAX_LABEL_BODY_BYTES,
      status: 201,
      response: z.object({
        labelled: z.int(),
        outside_population: z.int().describe("Labels on logs that lack the population's tag. Calibration skips them."),
        counts: LabelCounts,
      }),
    },
    async ({ caller, params, body }) => {
      const criterion = await loadCriterion(caller, params.id);
      return { ...(await addLabels(caller, criterion, body.labels)), counts: await labelCounts(caller, criterion) };
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/labels",
      summary: "List labels",
      scope: "content:read",
      query: PageQuery,
      response: listOf(Label).extend({ counts: LabelCounts }),
    },
    async ({ caller, params, query }) => {
      const criterion = await loadCriterion(caller, params.id);
      return { ...(await listLabels(caller, criterion, query)), counts: await labelCounts(caller, criterion) };
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/criteria/{id}/labels/next",
      summary: "Draw unlabelled logs at random",
      scope: "content:read",
      query: PageQuery.pick({ limit: true }),
      response: listOf(Log),
    },
    async ({ caller, params, query }) => {
      const criterion = await loadCriterion(caller, params.id);
      return page(await presentLogs(caller, await unlabelledLogs(caller, criterion, query.limit)));
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/criteria/{id}/labels/{request_id}",
      summary: "Withdraw a label",
      scope: "evals:write",
      response: Deleted,
    },
    async ({ caller, params }) => {
      await withdrawLabel(caller, await loadCriterion(caller, params.id), params.request_id);
      return { id: params.request_id, deleted: true as const };
    },
  ),
];
