import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { validate } from "../core/input.ts";
import { Deleted, listOf, PageQuery, QueryFlag } from "../core/schemas/fields.ts";
import { Model, ModelName, NewModel } from "../core/schemas/models.ts";
import { OverrideQuery } from "../core/schemas/serving.ts";
import { deletion, loadModel, newPin, toPin } from "../gateway/pins.ts";
import { invalid } from "../platform/errors.ts";
import { listRows } from "../platform/rows.ts";
import { type ModelRow, models } from "../platform/schema/models.ts";
import { commitChange } from "../publishing/changes.ts";
import { repinning, stage, unstage } from "../publishing/staging.ts";
import { route } from "./http/route.ts";
import { promotionRoutes } from "./promotions.ts";

function present(row: ModelRow): z.infer<typeof Model> {
  const { id, created_at, updated_at, encrypted_key, staged } = row;
  return {
    id,
    object: "assay.model",
    created_at,
    updated_at,
    ...toPin(row),
    has_api_key: encrypted_key !== null,
    staged,
  };
}

const show = async (caller: Caller, name: string) => present(await loadModel(caller, name));

const PinQuery = OverrideQuery.extend({
  stage: QueryFlag.describe("Keeps the live pin, and stages this one to be tested and promoted."),
});

const editable = { table: models, schema: Model };

export const modelRoutes = [
  route(
    {
      method: "put",
      path: "/v1/models/{name}",
      summary: "Pin a name to an upstream model",
      editable,
      scope: "admin",
      query: PinQuery,
      body: NewModel,
      response: Model,
    },
    async ({ caller, params, query, body }) => {
      const { name } = validate(z.object({ name: ModelName }), params);
      if (query.stage && query.override)
        throw invalid("A staged change serves nothing, so it needs no override. Remove one of the two.", "override");
      const next = await newPin(caller, name, body);
      if (query.stage) await stage(caller, next);
      else
        await commitChange(caller, { kind: "model", name, pin: next.pin }, query.override, () =>
          repinning(caller, next),
        );
      return show(caller, name);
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
    ({ caller, params }) => show(caller, params.name),
  ),
  route(
    {
      method: "delete",
      path: "/v1/models/{name}",
      summary: "Delete a model",
      editable,
      scope: "admin",
      query: OverrideQuery,
      response: Deleted,
    },
    async ({ caller, params: { name }, query }) => {
      await commitChange(caller, { kind: "model", name, pin: null }, query.override, () => deletion(caller, name));
      return { id: name, deleted: true as const };
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/models/{name}/staged",
      summary: "Discard a model's staged change",
      editable,
      scope: "admin",
      response: Model,
    },
    async ({ caller, params: { name } }) => {
      await unstage(caller, await loadModel(caller, name));
      return show(caller, name);
    },
  ),
  ...promotionRoutes({
    kind: "model",
    path: "/v1/models/{name}",
    noun: "a staged pin",
    response: Model,
    editable,
    show,
  }),
];
