import { z } from "zod";
import { MAX_PAGE_SIZE } from "../core/limits.ts";
import { Name } from "../core/schemas/fields.ts";
import { sum } from "../core/stats/sum.ts";
import { saveUnsavedUsage } from "../gateway/call-records.ts";
import { NO_RUN, type Sums, sumUsage } from "../gateway/usage-store.ts";
import { loadProject } from "../platform/tenant.ts";
import { route } from "./http/route.ts";

const TIME_RULE = "Must be an ISO 8601 date, or a time with its zone, such as 2026-03-01T00:00:00Z. Write a + as %2B";
const Time = z
  .union([
    z.iso.datetime({ offset: true, error: TIME_RULE }),
    z.iso.datetime({ offset: true, precision: z.TimePrecision.Minute }),
    z.iso.date(),
  ])
  .transform(Date.parse);

const UsageQuery = z
  .strictObject({
    since: Time.optional().describe(
      "Inclusive. A production call counts when it ended, and a run's calls when the run was created. Usage past a project's retention counts at the start of its UTC day.",
    ),
    until: Time.optional().describe("Exclusive."),
    project_id: Name.optional().describe("Default: every project."),
  })
  .refine(({ since = -Infinity, until = Infinity }) => since <= until, {
    path: ["until"],
    error: "Must not be before since",
  });

const Total = z
  .object({
    calls: z.int(),
    input_tokens: z.int(),
    output_tokens: z.int(),
    cost_usd: z.number().nullable().describe("Null if there are `unpriced_calls`."),
    unpriced_calls: z
      .int()
      .describe(
        "Calls to a model without a price, whose tokens the provider did not report, or that broke off, timed out or were cancelled.",
      ),
    priced_cost_usd: z.number().describe("The cost of the other calls."),
  })
  .meta({ id: "UsageTotal" });

const Usage = z.object({
  object: z.literal("assay.usage"),
  production: Total,
  eval: Total,
  by_run: z.array(Total.extend({ eval_run_id: z.string() })).describe("The latest 1,000 runs, newest first."),
  by_model: z.array(Total.extend({ model: z.string() })),
});

function totalOf(groups: Sums[]): z.infer<typeof Total> {
  const summed = (field: keyof Sums) => sum(groups, (group) => group[field]);
  const [unpriced_calls, priced_cost_usd] = [summed("unpriced_calls"), summed("priced_cost_usd")];
  const counts = {
    calls: summed("calls"),
    input_tokens: summed("input_tokens"),
    output_tokens: summed("output_tokens"),
  };
  return { ...counts, cost_usd: unpriced_calls > 0 ? null : priced_cost_usd, unpriced_calls, priced_cost_usd };
}

export const usageRoutes = [
  route(
    {
      method: "get",
      path: "/v1/usage",
      summary: "Total the calls, tokens and cost of production and of evals",
      scope: "evals:read",
      query: UsageQuery,
      response: Usage,
    },
    async ({ caller, query }) => {
      if (query.project_id) await loadProject(caller, query.project_id, "project_id");
      await saveUnsavedUsage(caller.env);
      const { production, evals } = await sumUsage(caller, query);
      const ofRuns = evals.filter(({ eval_run_id }) => eval_run_id !== NO_RUN);
      const byRun = [...Map.groupBy(ofRuns, ({ eval_run_id }) => String(eval_run_id))].slice(0, MAX_PAGE_SIZE);
      const byModel = [...Map.groupBy([...production, ...evals], ({ model }) => model)].sort(([a], [b]) =>
        a < b ? -1 : 1,
      );
      return {
        object: "assay.usage" as const,
        production: totalOf(production),
        eval: totalOf(evals),
        by_run: byRun.map(([eval_run_id, sums]) => ({ eval_run_id, ...totalOf(sums) })),
        by_model: byModel.map(([model, sums]) => ({ model, ...totalOf(sums) })),
      };
    },
  ),
];
