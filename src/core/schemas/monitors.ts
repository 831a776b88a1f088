import { z } from "zod";
import { Gate, GateCheck } from "../gate/schema.ts";
import { KB, MAX_PERIOD_DAYS, MIN_PERIOD_LOGS } from "../limits.ts";
import { AGE, chosenId, millisecondsOf, Name, resource } from "./fields.ts";
import { NewRun } from "./runs.ts";

const EVERY_RULE = `Must be from 1m to ${MAX_PERIOD_DAYS}d, such as 30m, 1h, 1d or 1w`;

const Every = z
  .string()
  .regex(AGE, { error: EVERY_RULE, abort: true })
  .refine((age) => millisecondsOf(age) > 0 && millisecondsOf(age) <= millisecondsOf(`${MAX_PERIOD_DAYS}d`), EVERY_RULE)
  .describe("The length of a period, such as `1h` or `1d`.");

const WebhookUrl = z
  .url({ protocol: /^https?$/, error: "Must be an http or https URL", abort: true })
  .max(2 * KB)
  .refine((text) => !URL.parse(text)?.username && !URL.parse(text)?.password, "Must hold no user name or password");

const Settings = z.strictObject({
  name: Name,
  every: Every,
  run: NewRun.describe(
    "A run over logs, with a `gate`. It takes no dataset, template, `since`, `until`, `stop_early`, `reuse` or spot check.",
  ),
  webhook_url: WebhookUrl.nullable()
    .optional()
    .describe("Needs `admin`. Another address gets a new `webhook_secret`, and null removes both."),
});

export const NewMonitor = Settings.extend({ id: chosenId("mon") }).meta({ id: "NewMonitor" });
export type NewMonitor = z.infer<typeof NewMonitor>;

export const MonitorChanges = Settings.extend({ id: Name }).partial();
export type MonitorChanges = z.infer<typeof MonitorChanges>;

export const MonitorState = z
  .enum(["ok", "unknown", "alerting", "broken"])
  .describe(
    "`ok`: the last gate passed, within three periods. `alerting`: it failed at the strict level or twice in a row, and has not passed since. `broken`: it was refused, or no traffic came for three periods. Otherwise `unknown`.",
  );
export type MonitorState = z.infer<typeof MonitorState>;

const Time = z.string().nullable();

export const Monitor = resource("assay.monitor")
  .extend({
    project_id: z.string(),
    name: z.string(),
    every: z.string(),
    run: NewRun.describe("An arm's `system` is left out of a list, and without `content:read`."),
    revision: z.int().describe("Counts its edits."),
    created_by: z.string(),
    state: MonitorState,
    reason: z.string().describe("Why it is in that state."),
    state_since: z.string(),
    alerting_since: Time.describe("Set until a period passes, even while the monitor is `broken`."),
    measured_at: Time.describe("When a gate was last decided."),
    next_check_at: z.string(),
    running_run_id: z.string().nullable().describe("The run that is in progress."),
    waiting_logs: z
      .int()
      .nullable()
      .describe(
        `Set if the last check found under ${MIN_PERIOD_LOGS} logs of recent calls. Those of one conversation count once.`,
      ),
    has_webhook: z.boolean(),
    webhook_url: z.string().nullable().describe("Null without the scope `admin`."),
    webhook_secret: z.string().nullable().describe("Verifies the signatures. Null without the scope `admin`."),
    webhook_error: z.string().nullable().describe("Why the oldest alert has not been delivered."),
  })
  .meta({ id: "Monitor" });
export type Monitor = z.infer<typeof Monitor>;

export const PeriodCheck = GateCheck.pick({
  ...{ check: true, score: true, model: true, measure: true, bound: true },
  ...{ required: true, actual: true, ci: true, decision: true },
});
export type PeriodCheck = z.infer<typeof PeriodCheck>;

export const MonitorRun = resource("assay.monitor.run")
  .extend({
    period: z.int().describe("Counts from 1."),
    since: z.string().describe("It covers the logs that arrived from this time until `created_at`."),
    run_id: z.string().nullable().describe("Null if the run could not start. The run may have been deleted since."),
    sample_count: z.int(),
    decision: Gate.shape.decision,
    reason: z.string(),
    state: MonitorState.nullable().describe("The monitor's state after it. Null while it is `pending`."),
    checks: z.array(PeriodCheck).describe("The gate's first 20 checks that are not of a slice."),
  })
  .meta({ id: "MonitorRun" });
export type MonitorRun = z.infer<typeof MonitorRun>;
