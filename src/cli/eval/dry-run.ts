import type { NewRun } from "../../client/index.ts";
import type { ServerOptions } from "../options.ts";
import { note, print, printJson } from "../output/terminal.ts";
import { isCalibrated } from "./calibration.ts";
import type { Judge } from "./criterion.ts";
import type { Job } from "./inputs.ts";

export async function showDryRun(
  { client, file }: Job,
  body: NewRun,
  judge: Judge | undefined,
  { json }: ServerOptions,
) {
  const willCalibrate = judge?.labels !== undefined && !(await isCalibrated(client, judge));
  if (willCalibrate) note("The judge is not calibrated on these labels yet. A real run does that first.");
  const dryRun = await file.at("", () => client.evals.dryRun(body));
  // The server does not know of the calibration to come, and foresees a refusal.
  const warnings = dryRun.warnings.filter(({ code }) => !(willCalibrate && code === "judge_not_trusted"));
  if (json) return printJson({ ...dryRun, warnings });

  const { sample_count, required_samples, estimated_cost_usd, null_reasons } = dryRun;
  for (const { message } of warnings) note(`warning: ${message}`);
  const cost = estimated_cost_usd === null ? null_reasons.estimated_cost_usd : `$${estimated_cost_usd.toFixed(4)}`;
  print(
    `Samples: ${sample_count}${required_samples === null ? "" : ` (equally good models need ${required_samples})`}`,
    `Estimated cost, without calibration: ${cost}`,
    "Nothing was run.",
  );
}
