import { z } from "zod";
import { Message } from "../chat.ts";
import { DEFAULT_DISAGREEMENT, DEFAULT_MARGIN, MAX_CRITIQUE_LENGTH, MAX_LABELS_PER_CALL } from "../limits.ts";
import { CriterionSnapshot, Verdict } from "../run/criterion.ts";
import { Warning } from "../run/spec.ts";
import { chosenId, Name, ProjectId, queryNumber, resource } from "./fields.ts";
import { Concurrency, Instructions } from "./runs.ts";

const Settings = z.strictObject({
  name: Name.describe("The name of its score."),
  judge_prompt: Instructions.describe("What a good answer is. It is a template over the case's variables."),
  judge_model: Name.describe("One pinned model, never `auto`."),
  population: Name.nullable().describe(
    "The tag of the traffic that the judge is measured on. Null takes all of the project's logs.",
  ),
});

export const NewCriterion = Settings.extend({
  id: chosenId("crt"),
  project_id: ProjectId,
  population: Settings.shape.population.default(null),
});
export const CriterionChanges = Settings.extend({ id: Name, project_id: Name }).partial();

export const Agreement = z.object({
  labellers: z.int(),
  shared: z.int().describe("Logs that several of them labelled."),
  disputed: z.int().describe("Of those, the ones on which they differ."),
  disputed_request_ids: z.array(z.string()).describe("The newest 20. `labels?disputed=true` lists all."),
  rate: z.number().nullable().describe("How often two labels of one log agree. Null if none is shared."),
  kappa: z.number().nullable().describe("Fleiss's: 1 is full agreement, and 0 is chance."),
});
export type Agreement = z.infer<typeof Agreement>;

export const Criterion = resource("assay.criterion")
  .extend({
    project_id: z.string(),
    ...CriterionSnapshot.omit({ id: true }).shape,
    calibrating: z.boolean(),
    calibration_run_id: z.string().nullable().describe("The latest calibration, which is a run like any other."),
    warnings: z.array(Warning).describe("About the labels of the calibration that stands."),
    calibration_error: Warning.nullable().describe("Why the latest calibration failed, if it did."),
    agreement: Agreement.describe("Among the current labels of the population's logs."),
  })
  .meta({ id: "Criterion" });
export type Criterion = z.infer<typeof Criterion>;

export const Certificate = CriterionSnapshot.pick({
  trust: true,
  judge_model: true,
  population: true,
  calibration: true,
})
  .extend({ criterion_id: z.string(), issued_at: z.string() })
  .meta({ id: "Certificate" });
export type Certificate = z.infer<typeof Certificate>;

export const Calibrate = z.strictObject({
  dataset_id: Name.optional().describe(
    "Its cases that have an `output` and a `label` are graded. Default: the labelled logs of the population.",
  ),
  spot_check_id: Name.optional().describe("A spot check that is done. The labels of those that it extends count too."),
  template_id: Name.optional().describe("Renders the dataset's inputs into the prompts that the judge is shown."),
  concurrency: Concurrency.optional(),
});
export type Calibrate = z.infer<typeof Calibrate>;

const NewLabel = z.strictObject({
  request_id: Name,
  verdict: Verdict,
  critique: z.string().max(MAX_CRITIQUE_LENGTH).nullish(),
});
export type NewLabel = z.infer<typeof NewLabel>;
export const NewLabels = z.strictObject({ labels: z.array(NewLabel).min(1).max(MAX_LABELS_PER_CALL) });

export const LabelCounts = z
  .object({ pass: z.int(), fail: z.int() })
  .describe("Labelled logs of the population. One passes only if most of its labellers say so.");

export const Label = z
  .object({
    request_id: z.string(),
    verdict: Verdict,
    critique: z.string().nullable(),
    actor: z.string(),
    created_at: z.string(),
  })
  .meta({ id: "Label" });

export const Disagreement = z
  .object({
    source_id: z.string().describe("The log's request id, or the case's id."),
    request_id: z.string().nullable(),
    label: Verdict,
    verdict: Verdict.describe("The judge's."),
    prompt: z.array(Message).nullable().describe("Null, as is `answer`, if neither the run nor a dataset has it."),
    answer: z.string().nullable(),
    reason: z.string().nullable().describe("The judge's. Null without request logging."),
    critique: z.string().nullable(),
  })
  .meta({ id: "Disagreement" });
export type Disagreement = z.infer<typeof Disagreement>;

export const PowerQuery = z.strictObject({
  margin: queryNumber(z.number().gt(0).lt(1)).default(DEFAULT_MARGIN),
  disagreement: queryNumber(z.number().min(0).max(1)).default(DEFAULT_DISAGREEMENT),
});

export const Power = z
  .object({
    ...{ margin: z.number(), disagreement: z.number() },
    required_samples: z.int().nullable(),
    reason: z.string().nullable().describe("Why `required_samples` is null."),
  })
  .meta({ id: "Power" });
