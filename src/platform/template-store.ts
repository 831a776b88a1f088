import { and, eq, type SQL } from "drizzle-orm";
import { ApiError, invalid } from "./errors.ts";
import { knownRows, loader } from "./rows.ts";
import { templates, templateVersions } from "./schema/publishing.ts";
import type { Tenant } from "./tenant.ts";

export type TemplateRow = typeof templates.$inferSelect;
export type TemplateVersionRow = typeof templateVersions.$inferSelect;

export const loadTemplate = loader(templates, "template");

export function versionsOf(tenant: Tenant, templateId: string): SQL | undefined {
  return and(eq(templateVersions.workspace_id, tenant.workspaceId), eq(templateVersions.template_id, templateId));
}

export async function loadTemplateVersion(
  tenant: Tenant,
  id: string,
  which: number | "latest" | "published",
  param: string | null = null,
): Promise<{ template: TemplateRow; version: TemplateVersionRow }> {
  const template = await loadTemplate(tenant, id, param);
  const number = which === "latest" ? template.version : which === "published" ? template.published_version : which;
  if (number === null) {
    throw invalid(`${id} has no published version. Publish one with POST /v1/templates/${id}/publish.`, param);
  }
  const [version] =
    knownRows(tenant, templateVersions, (row) => row.template_id === id && row.version === number) ??
    (await tenant.db
      .select()
      .from(templateVersions)
      .where(and(versionsOf(tenant, id), eq(templateVersions.version, number))));
  if (!version)
    throw new ApiError("not_found", `${id} has no version ${number}. Its latest is ${template.version}.`, param);
  return { template, version };
}
