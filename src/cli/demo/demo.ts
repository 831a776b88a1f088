import { renameSync } from "node:fs";
import { type Assay, orNull } from "../../client/index.ts";
import { startDeskModels } from "../../simulator/support-desk.ts";
import { createWorkspace, openWorkspace, readKey } from "../local-workspace.ts";
import { print } from "../output/terminal.ts";
import { secretFile } from "../server/data-folder.ts";
import type { Server } from "../server/start.ts";
import { promoteContractTemplate } from "./contracts.ts";
import { MODELS, pinModels } from "./setup.ts";
import { curlLine, tellStory } from "./story.ts";

/** Runs the demo unless it has finished in this data folder, and keeps its simulated models up until the process ends. */
export async function openDemo(server: Server, dataDir: string): Promise<void> {
  const keyFile = secretFile(dataDir, "DEMO_KEY");
  const finished = await openWorkspace(server.url, keyFile);
  await (finished ? reviveModels(finished) : runDemo(server, keyFile));
  print(`Open the demo in the dashboard: ${server.url}/#key=${readKey(keyFile)}`);
}

/** The key gets its final name last, so a demo that was cut short starts again, in a new workspace. */
async function runDemo({ url, adminKey }: Server, keyFile: string): Promise<void> {
  const draftFile = `${keyFile}.unfinished`;
  const abandoned = await openWorkspace(url, draftFile);
  if (abandoned) await cancelRuns(abandoned);

  const client = await createWorkspace(url, adminKey, "Demo (simulated)", draftFile);
  await pinModels(client, (await startDeskModels()).url);
  const stopped = await tellStory(client);
  await promoteContractTemplate(client);
  renameSync(draftFile, keyFile);
  print("", "Ask the gate yourself:", `  ${curlLine(url, readKey(keyFile), stopped)}`, "");
}

async function cancelRuns(client: Assay): Promise<void> {
  const runs = await Array.fromAsync(client.evals.list({ status: "RUNNING" }), ({ id }) => id);
  for await (const { calibrating, calibration_run_id } of client.list("/v1/criteria")) {
    if (calibrating && calibration_run_id) runs.push(calibration_run_id);
  }
  // A run that ends meanwhile refuses the cancel.
  await Promise.allSettled(runs.map((id) => client.evals.cancel(id)));
}

/** Starts the models at the address that they are pinned to. If its port is taken, the pins move. */
async function reviveModels(client: Assay): Promise<void> {
  const judge = await client.get("/v1/models/{name}", { params: { name: MODELS.judge } }).catch(orNull);
  const earlierUrl = judge?.base_url;
  const { url } = await startDeskModels(earlierUrl);
  if (url === earlierUrl) return;

  const criteria = await Array.fromAsync(client.list("/v1/criteria"));
  await pinModels(client, url);
  // Moving a judge voids its calibration, so each is measured again as it was before.
  for (const { id, judge_model, calibration_run_id } of criteria) {
    if (judge_model !== MODELS.judge || !calibration_run_id) continue;
    const { sample_filters, template_id } = await client.evals.get(calibration_run_id);
    await client.criteria.calibrate(id, {
      dataset_id: sample_filters.dataset_id,
      template_id: template_id ?? undefined,
    });
    await client.criteria.wait(id);
  }
}
