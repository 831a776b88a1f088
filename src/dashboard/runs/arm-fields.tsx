import { CloseButton, Group, NativeSelect, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { MAX_CANDIDATES } from "../../core/limits.ts";
import { ModelForm } from "../settings/model-form.tsx";
import { AddButton, DialogButton } from "../ui/buttons.tsx";
import { FieldGroup } from "../ui/form.tsx";
import { ModelPicker, Picker } from "../ui/pickers.tsx";
import { type ArmDraft, isStored, newArm, STORED_ANSWERS } from "./arm-draft.ts";
import type { Fields } from "./run-form.tsx";

/** `stored` are the choices of stored answers. */
export function ArmFields({ form, stored }: Fields & { stored: string[] }) {
  const { arms } = form.values;
  const isSwitchTest = arms[0]?.source === STORED_ANSWERS && arms.length > 1;
  return (
    <FieldGroup legend="Answers">
      <Text size="xs" c="dimmed">
        {isSwitchTest
          ? "A candidate against the stored answers is a certified switch test. It needs a trusted judge, or a spot check."
          : "The baseline is what runs today. Add a candidate to test a change against it."}
      </Text>
      {arms.map((arm, position) => (
        <Arm key={arm.key} {...{ form, stored, arm, position }} />
      ))}
      <Group gap="xs">
        {arms.length <= MAX_CANDIDATES && (
          <AddButton onClick={() => form.insertListItem("arms", newArm())}>Add a candidate</AddButton>
        )}
        <DialogButton label="Connect a model" scope="admin" variant="default" size="xs">
          {(close) => <ModelForm onDone={close} />}
        </DialogButton>
      </Group>
    </FieldGroup>
  );
}

const SYSTEM_MODES = [
  { value: "", label: "Replace it, unless that loses something" },
  { value: "replace", label: "Replace it" },
  { value: "prepend", label: "Keep it, after this one" },
];

function Arm({ form, stored, arm, position }: Fields & { stored: string[]; arm: ArmDraft; position: number }) {
  const name = position === 0 ? "Baseline" : `Candidate ${position}`;
  const field = (key: keyof ArmDraft) => form.getInputProps(`arms.${position}.${key}`);
  return (
    <div>
      <Group gap="xs" wrap="nowrap" align="flex-start">
        <ModelPicker
          label={name}
          placeholder={stored.length > 0 ? "A model, or stored answers" : "A model"}
          required
          flex={1}
          others={stored.filter((choice) => position === 0 || choice !== STORED_ANSWERS)}
          {...field("source")}
          onChange={(source) => {
            // A stored arm has no field for its name, so one that it came with must not outlive its choice.
            const label = isStored(arm) || isStored({ ...arm, source }) ? "" : arm.label;
            form.setFieldValue(`arms.${position}`, { ...arm, source, label });
          }}
        />
        {position > 0 && (
          <CloseButton mt={28} aria-label={`Remove ${name}`} onClick={() => form.removeListItem("arms", position)} />
        )}
      </Group>
      {!isStored(arm) && (
        <details className="folded">
          <summary>{arm.system || arm.template_id ? "It has its own prompt" : "Give it its own prompt"}</summary>
          <Stack gap="xs">
            <Textarea
              label={`${name}'s system prompt`}
              description="It may use a case's variables, as in {{topic}}."
              rows={3}
              resize="vertical"
              {...field("system")}
            />
            <div className="fields">
              <TextInput label={`${name}'s name in results`} placeholder="The model's" {...field("label")} />
              {form.values.dataset_id && (
                <Picker label={`${name}'s template`} of="/v1/templates" none="The run's" {...field("template_id")} />
              )}
            </div>
            {arm.system && (
              <NativeSelect label="If a case has a system prompt" data={SYSTEM_MODES} {...field("system_mode")} />
            )}
          </Stack>
        </details>
      )}
    </div>
  );
}
