import { z } from "zod";
import { validate } from "../core/input.ts";
import { Deleted, listOf, PageQuery } from "../core/schemas/fields.ts";
import { Model, ModelName, NewModel } from "../core/schemas/models.ts";
import { deleteModel, loadModel, pinModel, toPin } from "../gateway/pins.ts";
import { listRows } from "../platform/rows.ts";
import { type ModelRow, models } from "../platform/schema/models.ts";
import { route } from "./http/route.ts";

function present(row: ModelRow): z.infer<typeof Model> {
  const { id, created_at, updated_at, encrypted_key } = row;
  return { id, object: "assay.model", created_at, updated_at, ...toPin(row), has_api_key: encrypted_key !== null };
}

const editable = { table: models, schema: Model };

export const modelRoutes = [
  route(
    {
      method: "put",
      path: "/v1/models/{name}",
      summary: "Pin a name to an upstream model",
      editable,
      scope: "admin",
      body: NewModel,
      response: Model,
    },
    async ({ caller, params, body }) => {
      const { name } = validate(z.object({ name: ModelName }), params);
      await pinModel(caller, name, body);
      return present(await loadModel(caller, name));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/models",
      summary: "List models",
      keyHeader: "x-api-key",
      scope: "any",
      query: PageQuery,
      response: listOf(Model),
    },
    ({ caller, query }) => listRows(caller, models, query, (rows) => rows.map(present)),
  ),
  route(
    { method: "get", path: "/v1/models/{name}", summary: "Get a model", editable, scope: "any", response: Model },
    async ({ caller, params }) => present(await loadModel(caller, params.name)),
  ),
  route(
    {
      method: "delete",
      path: "/v1/models/{name}",
      summary: "Delete a model",
      editable,
      scope: "admin",
      response: Deleted,
    },
    async ({ caller, params }) => {
      await deleteModel(caller, params.name);
      return { id: params.name, deleted: true as const };
    },
  ),
];
