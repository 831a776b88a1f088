import { z } from "zod";
import { commit } from "../../audit/commit.ts";
import { byId, listRows, loader, rowExists } from "../../platform/rows.ts";
import { keys, SCOPES } from "../../platform/schema/tenancy.ts";
import { Deleted, listOf, Name, PageQuery, resource } from "../http/fields.ts";
import { route } from "../http/route.ts";
import { issueKey } from "./issue.ts";

const NewKey = z.strictObject({ actor: Name, scopes: z.array(z.enum(SCOPES)).min(1).max(SCOPES.length) });
const Key = resource("assay.key")
  .extend({ ...NewKey.shape, issued_by: z.string() })
  .meta({ id: "Key" });

const loadKey = loader(keys, "key");

function present({ id, created_at, actor, scopes, issued_by }: Omit<z.infer<typeof Key>, "object">) {
  return { id, object: "assay.key" as const, created_at, actor, scopes, issued_by };
}

export const keyRoutes = [
  route(
    {
      method: "post",
      path: "/v1/keys",
      summary: "Issue a key",
      scope: "admin",
      body: NewKey,
      status: 201,
      response: Key.extend({ secret: z.string().describe("Shown only here.") }),
    },
    async ({ caller, body }) => {
      const { secret, key, row } = issueKey(caller, body.actor, body.scopes);
      await commit(caller, {
        event: { type: "key.created", subject: key.id, data: body },
        writes: [caller.db.insert(keys).values(row)],
      });
      return { ...present(key), secret };
    },
  ),
  route(
    { method: "get", path: "/v1/keys", summary: "List keys", scope: "admin", query: PageQuery, response: listOf(Key) },
    ({ caller, query }) => listRows(caller, keys, query, (rows) => rows.map(present)),
  ),
  route(
    { method: "get", path: "/v1/keys/{id}", summary: "Get a key", scope: "admin", response: Key },
    async ({ caller, params }) => present(await loadKey(caller, params.id)),
  ),
  route(
    { method: "delete", path: "/v1/keys/{id}", summary: "Revoke a key", scope: "admin", response: Deleted },
    async ({ caller, params }) => {
      const { id, actor } = await loadKey(caller, params.id);
      await commit(caller, {
        event: { type: "key.revoked", subject: id, data: { actor } },
        guard: rowExists(keys, byId(caller, keys, id)),
        writes: [caller.db.delete(keys).where(byId(caller, keys, id))],
      });
      return { id, deleted: true as const };
    },
  ),
];
