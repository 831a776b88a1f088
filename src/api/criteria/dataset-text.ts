import type { FrozenRun } from "../../core/run/frozen-run.ts";
import { finalAnswer } from "../../core/scoring/final-answer.ts";
import { compileTemplate } from "../../core/templates/render.ts";
import { readCases } from "../../platform/dataset-store.ts";
import { MAX_SAMPLE_PAGE_BYTES } from "../../platform/limits.ts";
import { findRow, type Page, page } from "../../platform/rows.ts";
import { datasets } from "../../platform/schema/datasets.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import { loadTemplateVersion } from "../../platform/template-store.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { promptOf, type Render, storedReply } from "../evals/planning/samples.ts";
import type { Disagreement } from "./schema.ts";

/**
 * A dataset is always kept, so it supplies the prompts and answers that its calibration did not keep.
 * `samples` line up with the page's items, and give the cursor if the text ends the page early.
 */
export async function withDatasetText(
  tenant: Tenant,
  { dataset_id, frozen }: RunRow,
  found: Page<Disagreement>,
  samples: { index: number }[],
): Promise<Page<Disagreement>> {
  if (found.data.every(({ prompt }) => prompt !== null)) return found;
  const dataset = await findRow(tenant, datasets, dataset_id ?? "");
  // An erased dataset's id may have gone to another.
  if (!dataset || dataset.digest !== frozen.dataset_digest) return found;
  const templates = await templatesOf(tenant, frozen);

  const data: Disagreement[] = [];
  let bytes = 0;
  for await (const cases of readCases(tenant, dataset, { from: samples[0]?.index })) {
    for (const each of cases) {
      const item = found.data[data.length];
      if (item?.source_id !== each.id) continue;
      if (bytes > MAX_SAMPLE_PAGE_BYTES) return page(data, samples[data.length]?.index);
      const prompt = promptOf(each, frozen.template_id, templates, true);
      const answer = finalAnswer(storedReply(each), { hasTools: Boolean(each.tools?.length), stored: true }).text;
      bytes += JSON.stringify(prompt).length + answer.length;
      if (data.push({ ...item, prompt, answer }) === found.data.length) return { ...found, data };
    }
  }
  return found;
}

async function templatesOf(tenant: Tenant, { template_id, template_version }: FrozenRun): Promise<Map<string, Render>> {
  if (template_id === null || template_version === null) return new Map();
  const { version } = await loadTemplateVersion(tenant, template_id, template_version);
  return new Map([[template_id, compileTemplate(version.messages)]]);
}
