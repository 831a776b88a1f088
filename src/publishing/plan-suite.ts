import type { Caller } from "../access/caller.ts";
import { digestOf } from "../core/digest.ts";
import { calibrationFault, checksOf } from "../core/gate/checks.ts";
import { MAX_ANSWERS } from "../core/limits.ts";
import { AUTO } from "../core/run/model-pin.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { criterionOf, type Scorer } from "../core/scorers/scorers.ts";
import { judgedScorers } from "../core/spot/sample.ts";
import type { Launch } from "../engine/launch.ts";
import { specOf } from "../engine/run-row.ts";
import { loadRoutingPolicy } from "../gateway/routing.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { readAhead } from "../platform/read-ahead.ts";
import { requireSameProject } from "../platform/rows.ts";
import type { SuiteRow } from "../platform/schema/publishing.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { planRun } from "../runs/plan.ts";
import { datasetSource } from "../runs/sources.ts";
import { authorOf, launcherOf, repeatedMessages, selfCalibration } from "./review-warnings.ts";
import { findStagedPins } from "./staging.ts";
import type { NewSuiteRun } from "./suite-schema.ts";
import { isLockedOut, latestRun, pinSeries, policySeries, resolveSuite, seriesOf } from "./suites.ts";

/** Turns a suite into the engine's plan. */
export async function planSuiteRun(
  launcher: Caller,
  suite: SuiteRow,
  { models = suite.models, template_version, staged, routing_policy_id, ...options }: NewSuiteRun,
): Promise<Launch> {
  const { id, name, template_id, promote_if, max_output_tokens } = suite;
  const caller = await readAhead(launcher, { ...suite, arms: models, template_version });
  const [project, dataset] = await Promise.all([loadProject(caller, suite.project_id), datasetOf(caller, suite)]);
  if (dataset.case_count * models.length > MAX_ANSWERS) {
    throw invalid(`Cases × models is over ${MAX_ANSWERS}. Split the models or the dataset among suites.`, "models");
  }
  if (template_version && !template_id) {
    throw invalid(`Suite ${id} has no template. Remove template_version.`, "template_version");
  }
  if (staged === false && routing_policy_id)
    throw invalid("A run with routing_policy_id is always staged. Remove staged.", "staged");
  const asked = { ...suite, models, routing_policy_id: routing_policy_id ?? suite.routing_policy_id };
  const trial =
    staged || routing_policy_id ? await trialOf(caller, project, asked, { template_version, routing_policy_id }) : null;
  const setup = await resolveSuite(caller, project, asked, trial ?? { template_version });
  const { scorers, template_version: version } = setup;
  if (isLockedOut(caller, project)) await requireSameCriteria(caller, suite, scorers);
  const gate = project.spot_check_required && judgedScorers(scorers).length > 0 ? { spot_check: true as const } : null;
  for (const check of gate ? [] : checksOf({ scorers, promote_if, gate })) {
    const fault = calibrationFault(check);
    if (fault)
      throw new ApiError(
        "judge_not_trusted",
        `The suite's threshold on ${check.check} could not be met. ${fault}`,
        "metrics",
      );
  }

  const tested = template_id && version && (await loadTemplateVersion(caller, template_id, version)).version;
  const parties = [...(tested ? [authorOf(tested)] : []), launcherOf(caller)];
  const choices = {
    ...options,
    name,
    gate,
    promote_if,
    max_output_tokens,
    suite: { id, name, version: 0, ...(trial && { staged: trial.names }) },
  };
  const launch = await planRun(caller, setup, datasetSource(caller, dataset), {
    ...choices,
    series: trial?.series ?? seriesOf(template_id, version),
  });
  // The warnings share the round trip of the launch's own last reads.
  async function complete(): Promise<RunSpec> {
    const [spec, ...warnings] = await Promise.all([
      launch.complete(),
      tested && !trial ? repeatedMessages(caller, id, tested) : [],
      selfCalibration(caller, scorers, parties),
    ]);
    return { ...spec, warnings: spec.warnings.concat(...warnings) };
  }
  return { ...launch, complete };
}

/** What a staged run tries: the policy that it was given, or else the staged pins and the suite's own policy. */
async function trialOf(
  tenant: Tenant,
  project: ProjectRow,
  suite: SuiteRow,
  asked: Pick<NewSuiteRun, "template_version" | "routing_policy_id">,
) {
  const { id, template_id, models } = suite;
  if (!template_id) throw invalid(`A staged run tests a published template, and suite ${id} has none.`, "staged");
  const { version } = (await loadTemplateVersion(tenant, template_id, "published", "staged")).version;
  if ((asked.template_version ?? version) !== version)
    throw invalid(
      `A staged run tests the published version, which is ${version}. Remove template_version.`,
      "template_version",
    );

  const policyId = suite.routing_policy_id ?? project.routing_policy_id;
  const isFollowed = models.includes(AUTO) || asked.routing_policy_id !== undefined;
  const policy = policyId && isFollowed ? await loadRoutingPolicy(tenant, policyId, "routing_policy_id") : null;
  if (policy) requireSameProject(policy, project.id, "routing_policy_id");
  const pins = asked.routing_policy_id ? [] : await findStagedPins(tenant, [...models, ...(policy?.models ?? [])]);
  const policyIds = policy && policy.id !== project.routing_policy_id ? [policy.id] : [];
  if (pins.length + policyIds.length === 0) {
    const cause = asked.routing_policy_id
      ? `${policyId} is the project's policy already`
      : `No model of suite ${id} has a staged change`;
    throw invalid(
      `${cause}. Stage a pin with PUT /v1/models/{name}?stage=true, or give another routing_policy_id.`,
      "staged",
    );
  }
  return {
    template_version: version,
    pins: new Map(pins.map((pin) => [pin.name, pin])),
    names: [...pins.map(({ name }) => name), ...policyIds],
    series: [
      ...pins.map((pin) => pinSeries(template_id, version, pin)),
      ...policyIds.map((each) => policySeries(template_id, version, each)),
    ],
  };
}

async function datasetOf(tenant: Tenant, suite: SuiteRow) {
  const dataset = await loadDataset(tenant, suite.dataset_id, "dataset_id");
  requireSameProject(dataset, suite.project_id, "dataset_id");
  if (dataset.digest === suite.dataset_digest) return dataset;
  throw new ApiError(
    "conflict",
    `${dataset.id} now holds other cases than when suite ${suite.id} chose it. To adopt them, PATCH the suite's dataset_id.`,
  );
}

/** Anyone who writes evals may edit a criterion, which would otherwise be a way to change a locked suite. */
async function requireSameCriteria(tenant: Tenant, suite: SuiteRow, scorers: Scorer[]): Promise<void> {
  const judging = (scorer: Scorer) => {
    const criterion = criterionOf(scorer);
    return digestOf(criterion && [criterion.id, criterion.judge_prompt, criterion.judge_model]);
  };
  const latest = await latestRun(tenant, suite.id);
  const before = latest ? specOf(latest).scorers : [];
  const changed = scorers.find(
    (metric) =>
      Object.hasOwn(suite.promote_if, metric.name) &&
      before.some((earlier) => earlier.name === metric.name && judging(earlier) !== judging(metric)),
  );
  if (!changed) return;
  throw new ApiError(
    "forbidden",
    `The criterion that judges ${changed.name} was added, edited or renamed since suite ${suite.id} last ran. Under evals_required that changes the suite, so an admin must start its next run.`,
  );
}
