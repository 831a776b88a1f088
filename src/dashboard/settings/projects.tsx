import { Checkbox, NativeSelect, NumberInput, TagsInput, TextInput } from "@mantine/core";
import type { Project } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { RETENTION } from "../../core/limits.ts";
import { type Once, readForEdit, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form, useEditForm } from "../ui/form.tsx";
import { numberOf } from "../ui/format.ts";
import { Captioned, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { ModelPicker } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";
import { REGIONS } from "./model-form.tsx";

const SAFEGUARDS = [
  ["dual_control", "Dual control", "A second person must approve each publish."],
  [
    "evals_required",
    "Evals required",
    "A template is published and served only with the version and models that passed.",
  ],
  ["spot_check_required", "Spot checks", "A certified run or a judged suite passes only on people's labels."],
  ["redact_pii", "Redaction", "Personal data leaves for a provider only as placeholders."],
] as const;

export function Projects() {
  const isAdmin = useSession().can("admin");
  const projects = usePages("/v1/projects", {});
  const add = (
    <DialogButton label="New project" scope="admin">
      {(close) => <ProjectForm onDone={close} />}
    </DialogButton>
  );
  const edit = (project: Project) => (
    <DialogButton
      label="Edit"
      title={`Edit ${project.name}`}
      aria-label={`Edit ${project.name}`}
      scope="admin"
      variant="default"
      size="xs"
    >
      {(close) => <ProjectForm project={project} onDone={close} />}
    </DialogButton>
  );
  return (
    <Section title="Projects" about="Each has its own region, data and rules for publishing." actions={add}>
      <Paged query={projects} empty={null}>
        {(rows) => (
          <DataTable
            name="Projects"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Project", cell: ({ name, id }) => <Captioned caption={id}>{name}</Captioned> },
              { title: "Region", cell: ({ region }) => region },
              ...SAFEGUARDS.map(([field, title]) => ({
                title,
                cell: (project: Project) => (project[field] ? "On" : "Off"),
              })),
              { title: "Retention", cell: ({ retention_days: days }) => (days ? counted(days, "day") : "No limit") },
              isAdmin && { title: "Actions", end: true, cell: edit },
            ]}
          />
        )}
      </Paged>
    </Section>
  );
}

function ProjectForm({ project, onDone }: { project?: Project; onDone(): void }) {
  const { api } = useSession();
  const { form, body, changesFrom } = useEditForm(project, { draftOf, bodyOf });
  async function submit(once: Once) {
    if (!project) return api.post("/v1/projects", { body, ...once });
    const params = { id: project.id };
    const { current, headers } = await readForEdit(api, "/v1/projects/{id}", { params });
    return api.patch("/v1/projects/{id}", { params, headers, body: changesFrom(current) });
  }
  const days = body.retention_days;
  const isShortened = project && days !== null && days < (project.retention_days ?? Infinity);
  return (
    <Form label="Save" form={form} submit={submit} onDone={onDone}>
      <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
      {!project && (
        <NativeSelect
          label="Region"
          description="Where its content is stored. It never changes."
          data={REGIONS}
          {...form.getInputProps("region")}
        />
      )}
      {SAFEGUARDS.map(([field, label, description]) => (
        <Checkbox
          key={field}
          label={label}
          description={description}
          {...form.getInputProps(field, { type: "checkbox" })}
        />
      ))}
      {form.values.redact_pii && (
        <TagsInput
          label="Further terms to redact"
          description="Such as the names of clients. Press Enter after each."
          splitChars={[]}
          {...form.getInputProps("pii_terms")}
        />
      )}
      {project && ["redact_pii", "pii_terms"].some(form.isDirty) && (
        <Notice>A change of redaction voids this project's calibrations and its suites' passes.</Notice>
      )}
      <ModelPicker
        label="Judging model"
        description="For a rubric, where the run or the suite names none."
        placeholder="None"
        {...form.getInputProps("judge_model")}
      />
      <NumberInput
        label="Retention, in days"
        description={`Logs, their labels and runs' content are erased at this age. Runs' results are deleted ${RETENTION.furtherDaysOfResults} days later. Datasets are kept.`}
        placeholder="No limit"
        allowDecimal={false}
        {...form.getInputProps("retention_days")}
      />
      {isShortened && (
        // Its key makes another number need another tick.
        <Checkbox
          key={days}
          required
          color="red.9"
          label={`I understand that saving erases what is older than ${counted(days, "day")}`}
          description="This starts within minutes, and cannot be undone."
        />
      )}
    </Form>
  );
}

function bodyOf(draft: ReturnType<typeof draftOf>) {
  return { ...draft, judge_model: draft.judge_model || null, retention_days: numberOf(draft.retention_days) ?? null };
}

function draftOf(project: Project | undefined) {
  const {
    name = "",
    region = "global",
    dual_control = true,
    evals_required = false,
    spot_check_required = false,
    redact_pii = true,
    judge_model,
    pii_terms,
    retention_days,
  } = project ?? {};
  const safeguards = { dual_control, evals_required, spot_check_required, redact_pii };
  return {
    name,
    region,
    ...safeguards,
    judge_model: judge_model ?? "",
    pii_terms: pii_terms ?? [],
    retention_days: retention_days ?? "",
  };
}
