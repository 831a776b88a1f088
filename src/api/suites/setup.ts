import { and, eq } from "drizzle-orm";
import { type FrozenRun, type Metric, STORED } from "../../core/run/frozen-run.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import { AUTO } from "../../core/run/model-pin.ts";
import { invalid } from "../../platform/errors.ts";
import { criteria } from "../../platform/schema/criteria.ts";
import type { ProjectRow } from "../../platform/schema/tenancy.ts";
import type { Acting } from "../../platform/tenant.ts";
import { Planner } from "../evals/planning/planner.ts";
import { RUBRIC_PREFIX, type SuiteSettings } from "./schema.ts";

/** What a suite's names stand for, in the form in which a run freezes it. */
export type Setup = Pick<FrozenRun, "arms" | "metrics" | "model_pins" | "routing_policy_id">;

/**
 * Resolves a suite's judges and models as they are today. Saving a suite, running it and asking whether its last run
 * still counts all go through here. Give `planner` to start a run from the result.
 */
export async function resolveSuite(
  acting: Acting,
  project: ProjectRow,
  suite: SuiteSettings,
  planner = new Planner(acting, project),
): Promise<Setup> {
  const model_pins: ModelPin[] = [];
  const metrics: Metric[] = [];
  for (const name of suite.metrics) {
    const metric = await resolveMetric(acting, project, suite, planner, name);
    if (metric.judge_model) model_pins.push(await planner.addJudge(metric.judge_model));
    metrics.push(metric);
  }
  for (const [position, model] of suite.models.entries()) {
    const param = `models[${position}]`;
    if (model === STORED && suite.template_id !== null) {
      throw invalid(
        `${STORED} answers were not written from the template, so they cannot test it. Name a model.`,
        param,
      );
    }
    model_pins.push(...(await planner.addArm(model, param, suite.routing_policy_id)));
  }
  const routing_policy_id = suite.models.includes(AUTO) ? (suite.routing_policy_id ?? project.routing_policy_id) : null;
  return { arms: planner.arms, metrics, model_pins, routing_policy_id };
}

async function resolveMetric(
  { db, workspaceId }: Acting,
  project: ProjectRow,
  suite: SuiteSettings,
  planner: Planner,
  name: string,
): Promise<Metric> {
  if (!name.startsWith(RUBRIC_PREFIX)) return { name, judge_model: null, criterion: null };
  const criterionName = name.slice(RUBRIC_PREFIX.length);
  const [criterion, namesake] = await db
    .select()
    .from(criteria)
    .where(
      and(
        eq(criteria.workspace_id, workspaceId),
        eq(criteria.project_id, project.id),
        eq(criteria.name, criterionName),
      ),
    )
    .limit(2);
  if (criterion && namesake) {
    throw invalid(`Criteria ${criterion.id} and ${namesake.id} could both judge ${name}. Rename one.`, "metrics");
  }
  if (criterion) {
    return { name, judge_model: criterion.judge_model, criterion: await planner.addCriterion(criterion, "metrics") };
  }
  const judge_model = suite.judge_model ?? project.judge_model;
  if (judge_model) return { name, judge_model, criterion: null };
  throw invalid(
    `${name} needs a judge. Set judge_model on the suite or the project, or create a criterion called ${criterionName}.`,
    "judge_model",
  );
}
