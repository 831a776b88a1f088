import { NativeSelect, NumberInput, Text, TextInput } from "@mantine/core";
import type { UseFormReturnType } from "@mantine/form";
import { useLocation } from "wouter";
import { AssayError, type Monitor } from "../../client/index.ts";
import { distrustOf } from "../../core/gate/wording.ts";
import { MIN_PERIOD_LOGS } from "../../core/limits.ts";
import { type Once, readForEdit, useGet } from "../data.ts";
import { thresholdName } from "../report/wording.ts";
import { AssertionFields, draftOf as assertionDraft, assertionsOf } from "../runs/assertion-fields.tsx";
import { useSession } from "../session/session.ts";
import { LoggingOffer } from "../settings/settings-page.tsx";
import { ApiText } from "../ui/errors.tsx";
import { FieldGroup, Form, PercentInput, useEditForm } from "../ui/form.tsx";
import { exactHundredths, numberOf, rateOf } from "../ui/format.ts";
import { ModelPicker, Picker } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";
import { schedule } from "./wording.ts";

const MEANINGS = {
  min_pass_rate: "Allows for the judge's mistakes.",
  min_observed_pass_rate: "Takes the judge's word.",
  min_assertion_pass_rate: "Answers that pass every assertion.",
};

const PERIODS = ["15m", "1h", "6h", "1d", "1w"];

/** Creates a monitor, or edits the one that it is given. */
export function MonitorForm({ monitor, onDone }: { monitor?: Monitor; onDone(): void }) {
  const { api, can, projectId } = useSession();
  const [, navigate] = useLocation();
  const { form, body, changesFrom } = useEditForm(monitor, { draftOf, bodyOf });
  async function submit(once: Once) {
    if (!monitor) {
      const run = { ...body.run, baseline_model: "__stored__", project_id: projectId };
      const created = { ...body, run, webhook_url: body.webhook_url ?? undefined };
      const { id } = await api.post("/v1/monitors", { body: created, ...once });
      return navigate(`/monitors/${id}`);
    }
    const params = { id: monitor.id };
    const { current, headers } = await readForEdit(api, "/v1/monitors/{id}", { params });
    // The run is replaced whole, so it repeats what the form has no field for.
    const { run, ...changes } = changesFrom(current);
    if (run && !fitsForm(current)) throw new AssayError(`Nothing was saved. ${SET_BY_API}`);
    await api.patch("/v1/monitors/{id}", {
      params,
      headers,
      body: { ...changes, run: run && { ...current.run, ...run } },
    });
  }
  const periods = [...new Set([...PERIODS, monitor?.every ?? "1h"])].map((value) => ({
    value,
    label: schedule(value),
  }));
  return (
    <Form
      label={monitor ? "Save" : "Create the monitor"}
      form={form}
      pathOf={(param) => param.replace(/^run\.(sample_filters\.)?/, "")}
      submit={submit}
      onDone={onDone}
    >
      <div className="fields">
        <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
        <NativeSelect label="Check" data={periods} {...form.getInputProps("every")} />
      </div>
      {!monitor || fitsForm(monitor) ? (
        <RunFields form={form} projectId={monitor?.project_id} />
      ) : (
        <Notice tone="info">{SET_BY_API}</Notice>
      )}
      <TextInput
        label="Webhook"
        description={
          can("admin")
            ? "It is told when an alert or a fault starts and ends. Slack's incoming webhooks can show it."
            : "Only an admin can see or set where alerts are sent."
        }
        type="url"
        placeholder={monitor?.has_webhook && !can("admin") ? "Set" : "None"}
        disabled={!can("admin")}
        {...form.getInputProps("webhook_url")}
      />
      <LoggingOffer />
    </Form>
  );
}

const SET_BY_API = "This monitor checks more than this form can show, so change its checks through the API.";

/** Whether the form has a field for each of its scores and thresholds. */
function fitsForm({ run }: Monitor): boolean {
  const { baseline_model, candidate_models, metrics, criterion_ids, criteria, gate } = run;
  const hasOtherScores = Boolean(candidate_models?.length || metrics?.length || criterion_ids || criteria);
  return baseline_model === "__stored__" && !hasOtherScores && !gate?.scores;
}

function RunFields({ form, projectId }: { form: UseFormReturnType<Draft>; projectId?: string }) {
  const { criterion_id: id, gate } = form.values;
  const judge = useGet("/v1/criteria/{id}", id ? { params: { id } } : null).data;
  const distrust = judge && gate.min_pass_rate !== "" && distrustOf(judge);
  const thresholds = thresholdsFor(form.values);
  return (
    <>
      <FieldGroup legend="Logs">
        <div className="fields">
          <TextInput label="Tag" placeholder="Any" {...form.getInputProps("tag")} />
          <ModelPicker label="Model that answered" placeholder="Any" {...form.getInputProps("model")} />
        </div>
        <div className="fields">
          <NumberInput
            label="Most samples in a period"
            placeholder="1,000"
            allowDecimal={false}
            {...form.getInputProps("sample_count")}
          />
          <NumberInput label="A period's cost cap, in USD" placeholder="None" {...form.getInputProps("max_cost_usd")} />
        </div>
        <Text size="xs" c="dimmed">
          It reads the logs that arrive from now on. A period stays open until it has {MIN_PERIOD_LOGS}.
        </Text>
      </FieldGroup>
      <FieldGroup legend="Checks">
        <Picker
          label="Judge"
          of="/v1/criteria"
          projectId={projectId}
          none="None"
          {...form.getInputProps("criterion_id")}
        />
        <AssertionFields form={form} />
      </FieldGroup>
      <FieldGroup legend="Thresholds">
        <Text size="xs" c="dimmed">
          {thresholds.length > 0 ? "Set at least one." : "Choose a judge or add an assertion first."}
        </Text>
        <div className="fields">
          {thresholds.map((name) => (
            <PercentInput
              key={name}
              label={thresholdName(name)}
              description={MEANINGS[name]}
              placeholder="At least"
              {...form.getInputProps(`gate.${name}`)}
            />
          ))}
        </div>
        {distrust && (
          <Notice>
            A corrected rate needs a trusted judge, so each period would be refused. <ApiText text={distrust} />
          </Notice>
        )}
      </FieldGroup>
    </>
  );
}

type Draft = ReturnType<typeof draftOf>;

const thresholdsFor = ({ criterion_id, assertions }: Draft) => [
  ...(criterion_id ? (["min_pass_rate", "min_observed_pass_rate"] as const) : []),
  ...(assertions.length > 0 ? (["min_assertion_pass_rate"] as const) : []),
];

function draftOf(monitor: Monitor | undefined) {
  const { sample_filters, sample_count, max_cost_usd, criterion_id, assertions = [], gate } = monitor?.run ?? {};
  const percent = (rate: number | undefined) => (rate === undefined ? "" : exactHundredths(rate));
  return {
    name: monitor?.name ?? "",
    every: monitor?.every ?? "1h",
    webhook_url: monitor?.webhook_url ?? "",
    tag: sample_filters?.tag ?? "",
    model: sample_filters?.model ?? "",
    sample_count: sample_count ?? "",
    max_cost_usd: max_cost_usd ?? "",
    criterion_id: criterion_id ?? "",
    assertions: assertions.map(assertionDraft),
    gate: {
      min_pass_rate: percent(gate?.min_pass_rate),
      min_observed_pass_rate: percent(gate?.min_observed_pass_rate),
      min_assertion_pass_rate: percent(gate?.min_assertion_pass_rate),
    },
  };
}

function bodyOf(draft: Draft) {
  const given = (text: string) => text.trim() || undefined;
  return {
    name: draft.name,
    every: draft.every,
    webhook_url: given(draft.webhook_url) ?? null,
    run: {
      sample_filters: { tag: given(draft.tag), model: given(draft.model) },
      sample_count: numberOf(draft.sample_count),
      max_cost_usd: numberOf(draft.max_cost_usd),
      criterion_id: given(draft.criterion_id),
      assertions: assertionsOf(draft.assertions),
      gate: Object.fromEntries(thresholdsFor(draft).map((name) => [name, rateOf(draft.gate[name])])),
    },
  };
}
