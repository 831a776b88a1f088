import { finalAnswer } from "../core/answers/final-answer.ts";
import { MAX_PAGE_SIZE, MAX_SAMPLE_PAGE_BYTES } from "../core/limits.ts";
import { STORED } from "../core/run/model-pin.ts";
import type { SampleRecord } from "../core/run/records.ts";
import type { RunSpec } from "../core/run/spec.ts";
import type { Disagreement } from "../core/schemas/criteria.ts";
import { listSamples } from "../engine/read-samples.ts";
import { calibrationStatusOf } from "../judges/calibration-status.ts";
import { listLabels } from "../judges/labels.ts";
import { readCases } from "../platform/dataset-store.ts";
import { findRow, inList, type Page, type PageQuery, page } from "../platform/rows.ts";
import { datasets, logs } from "../platform/schema/content.ts";
import type { CriterionRow, RunRow } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { loadProject, loadWorkspace } from "../platform/tenant.ts";
import { CaseRenderer, storedAnswer } from "./render-case.ts";
import { resolveSetup } from "./setup.ts";
import { datasetSource } from "./sources.ts";

function isDisagreement(_: RunSpec, { label, arms: [arm] }: SampleRecord): boolean {
  return Boolean(arm?.verdict) && arm?.verdict !== label;
}

/** The labelled items that the judge got wrong in the current calibration. */
export async function listDisagreements(
  tenant: Tenant,
  criterion: CriterionRow,
  query: PageQuery,
): Promise<Page<Disagreement>> {
  const { measured } = await calibrationStatusOf(tenant, criterion);
  if (!measured) return page([]);
  const { request_logging: withContent } = await loadWorkspace(tenant);
  const samples = await listSamples(tenant, measured, { ...query, withContent, keep: isDisagreement });
  const isOfLogs = measured.dataset_id === null && measured.copied_from === null;
  const ofTheseLogs = inList(
    logs.id,
    samples.data.map(({ source_id }) => source_id),
  );
  const labelled = isOfLogs ? (await listLabels(tenant, criterion, { limit: MAX_PAGE_SIZE }, ofTheseLogs)).data : [];
  const critiques = new Map(labelled.flatMap(({ request_id, critique }) => (critique ? [[request_id, critique]] : [])));
  const data = samples.data.flatMap(({ source_id, label, prompt = null, arms: [arm] }) => {
    if (!label || !arm?.verdict) return [];
    const { verdict, answer = null, reason = null } = arm;
    const critique = critiques.get(source_id) ?? null;
    return { source_id, request_id: isOfLogs ? source_id : null, label, verdict, prompt, answer, reason, critique };
  });
  const found = { ...samples, data };
  return isOfLogs ? found : withDatasetText(tenant, measured, found, samples.data);
}

/**
 * A dataset is always kept, so it supplies the prompts and answers that its calibration did not keep.
 * `samples` line up with the page's items, and give the cursor if the text ends the page early.
 */
async function withDatasetText(
  tenant: Tenant,
  run: RunRow,
  found: Page<Disagreement>,
  samples: { index: number }[],
): Promise<Page<Disagreement>> {
  if (found.data.every(({ prompt }) => prompt !== null)) return found;
  const dataset = await findRow(tenant, datasets, run.dataset_id ?? "");
  const { dataset_digest, template_id, template_version } = run.frozen;
  // An erased dataset's id may have gone to another.
  if (!dataset || dataset.digest !== dataset_digest) return found;
  const request = {
    arms: [{ arm: STORED, param: "dataset_id" }],
    template_id,
    template_version: template_version ?? undefined,
  };
  const renderer = new CaseRenderer(
    await resolveSetup(tenant, await loadProject(tenant, run.project_id), request),
    datasetSource(tenant, dataset),
  );

  const data: Disagreement[] = [];
  let bytes = 0;
  for await (const cases of readCases(tenant, dataset, { from: samples[0]?.index })) {
    for (const each of cases) {
      const item = found.data[data.length];
      if (item?.source_id !== each.id) continue;
      if (bytes > MAX_SAMPLE_PAGE_BYTES) return page(data, samples[data.length]?.index);
      const prompt = renderer.prompt(each, template_id);
      const answer = finalAnswer(storedAnswer(each.output ?? ""), {
        hasTools: Boolean(each.tools?.length),
        stored: true,
        prompt,
      }).text;
      bytes += JSON.stringify(prompt).length + answer.length;
      if (data.push({ ...item, prompt, answer }) === found.data.length) return { ...found, data };
    }
  }
  return found;
}
