import { eraseDataset, uploadDataset } from "../content/datasets.ts";
import { Dataset, presentDataset, UploadedDataset, UploadParts } from "../content/schema.ts";
import { Case } from "../core/cases/schema.ts";
import { MAX_CASE_PAGE_BLOCKS } from "../core/limits.ts";
import { Deleted, listOf, PageQuery, ProjectPageQuery } from "../core/schemas/fields.ts";
import { loadDataset, readCases } from "../platform/dataset-store.ts";
import { listRows, matching, page } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { route } from "./http/route.ts";

export const datasetRoutes = [
  route(
    {
      method: "post",
      path: "/v1/evals/datasets",
      summary: "Upload a dataset",
      idempotent: true,
      scope: "evals:write",
      form: UploadParts,
      status: 201,
      response: UploadedDataset,
    },
    ({ caller, http }) => uploadDataset(caller, http.req.raw),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/datasets",
      summary: "List datasets",
      scope: "evals:read",
      query: ProjectPageQuery,
      response: listOf(Dataset),
    },
    ({ caller, query }) =>
      listRows(
        caller,
        datasets,
        query,
        (rows) => rows.map(presentDataset),
        matching(datasets.project_id, query.project_id),
      ),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/datasets/{id}",
      summary: "Get a dataset",
      scope: "evals:read",
      response: Dataset,
    },
    async ({ caller, params }) => presentDataset(await loadDataset(caller, params.id)),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/datasets/{id}/cases",
      summary: "List a dataset's cases as they were understood",
      scope: "content:read",
      query: PageQuery,
      response: listOf(Case),
    },
    async ({ caller, params, query: { limit, cursor: from = 0 } }) => {
      const dataset = await loadDataset(caller, params.id);
      const blocks: Case[][] = [];
      for await (const cases of readCases(caller, dataset, { from, to: from + limit })) {
        // Large cases make a page shorter than its limit.
        if (blocks.push(cases) === MAX_CASE_PAGE_BLOCKS) break;
      }
      const cases = blocks.flat();
      return page(cases, from + cases.length < dataset.case_count ? from + cases.length : null);
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/evals/datasets/{id}",
      summary: "Erase a dataset and every copy of its cases",
      scope: "evals:write",
      response: Deleted,
    },
    async ({ caller, params: { id } }) => {
      await eraseDataset(caller, id);
      return { id, deleted: true as const };
    },
  ),
];
