import type { SampleLineage } from "../../core/run/lineage.ts";
import { inList, type Page, type PageQuery, page } from "../../platform/rows.ts";
import type { CriterionRow } from "../../platform/schema/criteria.ts";
import { logs } from "../../platform/schema/logs.ts";
import { loadWorkspace } from "../../platform/tenancy.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { listSamples } from "../evals/samples.ts";
import { withDatasetText } from "./dataset-text.ts";
import { listLabels } from "./labels.ts";
import type { Disagreement } from "./schema.ts";
import { standingOf } from "./standing.ts";

function isDisagreement({ label, arms: [arm] }: SampleLineage): boolean {
  return Boolean(arm?.verdict) && arm?.verdict !== label;
}

/** The labelled items that the judge got wrong in the current calibration. */
export async function listDisagreements(
  tenant: Tenant,
  criterion: CriterionRow,
  query: PageQuery,
): Promise<Page<Disagreement>> {
  const { measured } = await standingOf(tenant, criterion);
  if (!measured) return page([]);
  const { request_logging: withContent } = await loadWorkspace(tenant);
  const samples = await listSamples(tenant, measured, { ...query, withContent, keep: isDisagreement });
  const isOfLogs = measured.dataset_id === null;
  const ofTheseLogs = inList(
    logs.id,
    samples.data.map(({ source_id }) => source_id),
  );
  const labelled = isOfLogs ? (await listLabels(tenant, criterion, { limit: query.limit }, ofTheseLogs)).data : [];
  const critiques = new Map(labelled.map(({ request_id, critique }) => [request_id, critique]));
  const data = samples.data.flatMap(({ source_id, label, prompt = null, arms: [arm] }) => {
    if (!label || !arm?.verdict) return [];
    const { verdict, answer = null, reason = null } = arm;
    const critique = critiques.get(source_id) ?? null;
    return { source_id, request_id: isOfLogs ? source_id : null, label, verdict, prompt, answer, reason, critique };
  });
  const found = { ...samples, data };
  return isOfLogs ? found : withDatasetText(tenant, measured, found, samples.data);
}
