import { and, desc, lt } from "drizzle-orm";
import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { validate } from "../core/input.ts";
import { MAX_TEMPLATE_BYTES } from "../core/limits.ts";
import { listOf, PageQuery, ProjectPageQuery, queryNumber } from "../core/schemas/fields.ts";
import { listRows, matching, page } from "../platform/rows.ts";
import { templates, templateVersions } from "../platform/schema/publishing.ts";
import { loadTemplate, loadTemplateVersion, versionsOf } from "../platform/template-store.ts";
import { clearOverrides } from "../publishing/overrides.ts";
import {
  NewTemplate,
  NewVersion,
  presentTemplates,
  presentVersion,
  Template,
  TemplateSummary,
  Version,
  VersionSummary,
  visibleMessages,
} from "../publishing/template-schema.ts";
import { addVersion, createTemplate } from "../publishing/templates.ts";
import { route } from "./http/route.ts";

const VersionParam = z.object({ version: queryNumber(z.int()) });

/** Shows the template as it stood when `which` was its latest version. */
export async function showTemplate(
  caller: Caller,
  id: string,
  which: number | "latest",
): Promise<z.infer<typeof Template>> {
  const { template, version } = await loadTemplateVersion(caller, id, which);
  const [summary] = await presentTemplates(caller, [{ ...template, version: version.version }]);
  return { ...(summary as z.infer<typeof TemplateSummary>), messages: visibleMessages(caller, version) };
}

export const editable = { table: templates, schema: Template };

export const templateRoutes = [
  route(
    {
      method: "post",
      path: "/v1/templates",
      summary: "Create a template",
      idempotent: true,
      scope: "evals:write",
      body: NewTemplate,
      maxBodyBytes: MAX_TEMPLATE_BYTES,
      status: 201,
      response: Template,
    },
    async ({ caller, body }) => showTemplate(caller, await createTemplate(caller, body), 1),
  ),
  route(
    {
      method: "get",
      path: "/v1/templates",
      summary: "List templates",
      scope: "evals:read",
      query: ProjectPageQuery,
      response: listOf(TemplateSummary),
    },
    ({ caller, query }) =>
      listRows(
        caller,
        templates,
        query,
        (rows) => presentTemplates(caller, rows),
        matching(templates.project_id, query.project_id),
      ),
  ),
  route(
    {
      method: "get",
      path: "/v1/templates/{id}",
      summary: "Get a template",
      editable,
      scope: "evals:read",
      response: Template,
    },
    async ({ caller, params: { id } }) => {
      const template = await showTemplate(caller, id, "latest");
      if (template.serving?.status !== "overridden") return template;
      await clearOverrides(caller, id);
      return showTemplate(caller, id, "latest");
    },
  ),
  route(
    {
      method: "post",
      path: "/v1/templates/{id}/versions",
      summary: "Add a version to a template",
      idempotent: true,
      editable,
      scope: "evals:write",
      body: NewVersion,
      maxBodyBytes: MAX_TEMPLATE_BYTES,
      status: 201,
      response: Template,
    },
    async ({ caller, params, body }) => showTemplate(caller, params.id, await addVersion(caller, params.id, body)),
  ),
  route(
    {
      method: "get",
      path: "/v1/templates/{id}/versions",
      summary: "List a template's versions",
      scope: "evals:read",
      query: PageQuery,
      response: listOf(VersionSummary),
    },
    async ({ caller, params, query: { limit, cursor } }) => {
      const template = await loadTemplate(caller, params.id);
      const { version, created_at, actor, digest } = templateVersions;
      const rows = await caller.db
        .select({ version, created_at, actor, digest })
        .from(templateVersions)
        .where(and(versionsOf(caller, template.id), cursor === undefined ? undefined : lt(version, cursor)))
        .orderBy(desc(version))
        .limit(limit);
      const oldest = rows.at(-1)?.version ?? 1;
      return page(
        rows.map((row) => presentVersion(template, row)),
        oldest > 1 ? oldest : null,
      );
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/templates/{id}/versions/{version}",
      summary: "Get a version of a template",
      scope: "evals:read",
      response: Version,
    },
    async ({ caller, params }) => {
      const { template, version } = await loadTemplateVersion(
        caller,
        params.id,
        validate(VersionParam, params).version,
      );
      return { ...presentVersion(template, version), messages: visibleMessages(caller, version) };
    },
  ),
];
