import { TagsInput, Text, TextInput } from "@mantine/core";
import { useLocation } from "wouter";
import type { Suite } from "../../client/index.ts";
import { type Once, readForEdit, useAll } from "../data.ts";
import { AssertionFields, assertionsOf, draftOf } from "../runs/assertion-fields.tsx";
import { useSession } from "../session/session.ts";
import { FieldGroup, Form, PercentInput, useEditForm } from "../ui/form.tsx";
import { exactHundredths, rateOf } from "../ui/format.ts";
import { ModelPicker, ModelsPicker, Picker } from "../ui/pickers.tsx";

/** Creates a suite, or edits the one that it is given. */
export function SuiteForm({ suite, onDone }: { suite?: Suite; onDone(): void }) {
  const session = useSession();
  const [, navigate] = useLocation();
  const projectId = suite?.project_id ?? session.projectId;
  const { data: judges = [] } = useAll("/v1/criteria", { query: { project_id: projectId } });
  const { form, body, changesFrom } = useEditForm(suite, { draftOf: draftOfSuite, bodyOf: settingsOf });
  const { metrics, assertions } = form.values;
  const metricNames = metrics.map(({ name }) => name);
  const offered = new Set(["exact_match", "pii_leak", "assertions", ...judges.map(({ name }) => `rubric_${name}`)]);

  async function submit(once: Once) {
    const { api } = session;
    if (!suite) {
      const { id } = await api.post("/v1/evals/suites", { body: { ...body, project_id: projectId }, ...once });
      return navigate(`/suites/${id}`);
    }
    const params = { id: suite.id };
    const { current, headers } = await readForEdit(api, "/v1/evals/suites/{id}", { params });
    await api.patch("/v1/evals/suites/{id}", { params, headers, body: changesFrom(current) });
  }
  const pathOf = (param: string) =>
    param.replace(
      /^promote_if\.(.+?)(?:\.(min|max))?$/,
      (_, name, bound = "min") => `metrics.${metricNames.indexOf(name)}.${bound}`,
    );
  const setMetrics = (names: string[]) =>
    form.setFieldValue(
      "metrics",
      names.map((name) => metrics.find((each) => each.name === name) ?? { name, min: "", max: "" }),
    );

  return (
    <Form label={suite ? "Save" : "Create the suite"} form={form} pathOf={pathOf} submit={submit} onDone={onDone}>
      <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
      <div className="fields">
        <Picker
          label="Dataset"
          required
          of="/v1/evals/datasets"
          projectId={projectId}
          none="Choose one"
          {...form.getInputProps("dataset_id")}
        />
        <Picker
          label="Template"
          of="/v1/templates"
          projectId={projectId}
          none="None"
          {...form.getInputProps("template_id")}
        />
      </div>
      <ModelsPicker label="Models" description="Each must meet every threshold." {...form.getInputProps("models")} />
      <TagsInput
        label="Metrics"
        description="Type rubric_NAME to have a model judge each case's rubric."
        data={[...offered]}
        data-path="metrics"
        error={form.errors.metrics}
        value={metricNames}
        onChange={setMetrics}
      />
      {metricNames.some((name) => name.startsWith("rubric_") && !offered.has(name)) && (
        <ModelPicker label="Judging model" placeholder="The project's" {...form.getInputProps("judge_model")} />
      )}
      {(metricNames.includes("assertions") || assertions.length > 0) && <AssertionFields form={form} />}
      <FieldGroup legend="Thresholds">
        {metrics.map(({ name }, position) => (
          <div key={name} className="fields">
            <PercentInput label={`${name} at least`} {...form.getInputProps(`metrics.${position}.min`)} />
            <PercentInput label={`${name} at most`} {...form.getInputProps(`metrics.${position}.max`)} />
          </div>
        ))}
        <Text size="xs" c="dimmed">
          A suite without a threshold never passes.
        </Text>
      </FieldGroup>
    </Form>
  );
}

function draftOfSuite(suite: Suite | undefined) {
  const percent = (rate: number | undefined) => (rate === undefined ? "" : exactHundredths(rate));
  return {
    name: suite?.name ?? "",
    dataset_id: suite?.dataset_id ?? "",
    template_id: suite?.template_id ?? "",
    judge_model: suite?.judge_model ?? "",
    models: suite?.models ?? [],
    assertions: suite?.assertions.map(draftOf) ?? [],
    metrics: (suite?.metrics ?? ["exact_match"]).map((name) => {
      const { min, max } = suite?.promote_if[name] ?? {};
      return { name, min: percent(min), max: percent(max) };
    }),
  };
}

function settingsOf({ metrics, assertions, template_id, judge_model, ...rest }: ReturnType<typeof draftOfSuite>) {
  const bounded = metrics.filter(({ min, max }) => min !== "" || max !== "");
  return {
    ...rest,
    template_id: template_id || null,
    judge_model: judge_model || null,
    assertions: assertionsOf(assertions),
    metrics: metrics.map(({ name }) => name),
    promote_if: Object.fromEntries(bounded.map(({ name, min, max }) => [name, { min: rateOf(min), max: rateOf(max) }])),
  };
}
