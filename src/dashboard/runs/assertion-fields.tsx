import { CloseButton, Group, NativeSelect, TextInput } from "@mantine/core";
import type { UseFormReturnType } from "@mantine/form";
import { randomId } from "@mantine/hooks";
import type { Assertion } from "../../client/index.ts";
import { parseJson } from "../../core/answers/values.ts";
import { AddButton } from "../ui/buttons.tsx";
import { asText } from "../ui/format.ts";

/** What each type's value is, for those that take one. */
const VALUES: Record<Assertion["type"], string | null> = {
  completed: null,
  contains: "Text",
  not_contains: "Text",
  contains_any: '["one", "or another"]',
  contains_all: '["one", "and another"]',
  equals: "Text",
  starts_with: "Text",
  regex_match: "Pattern",
  json_valid: null,
  json_schema: "A JSON Schema",
  contains_json: "A JSON Schema, or nothing",
  min_length: "Characters",
  max_length: "Characters",
  max_latency_ms: "Milliseconds",
  tool_called: "The tool's name",
  no_tool_call: null,
  javascript: "output.length < 100",
};

const JSON_VALUED = ["min_length", "max_length", "max_latency_ms", "contains_any", "contains_all"];

export interface AssertionDraft {
  key: string;
  type: Assertion["type"];
  value: string;
  /** What it was made from. Text cannot tell the number 5 from the string "5". */
  stored: Assertion;
}

const textOf = ({ value }: Assertion) => asText(value ?? "");

export const draftOf = (stored: Assertion): AssertionDraft => ({
  key: randomId(),
  type: stored.type,
  value: textOf(stored),
  stored,
});

export function assertionsOf(drafts: AssertionDraft[]): Assertion[] {
  return drafts.map(({ type, value, stored }) => {
    if (type === stored.type && value === textOf(stored)) return stored;
    // Editing its value keeps its `not` and `ignore_case`.
    const { value: _, ...kept } = type === stored.type ? stored : { type, value };
    if (!VALUES[type] || value === "") return kept;
    const isJson = JSON_VALUED.includes(type);
    return { ...kept, value: (isJson ? parseJson(value) : undefined) ?? value };
  });
}

/** The form's `assertions`. */
export function AssertionFields<Values extends { assertions: AssertionDraft[] }>({
  form,
}: {
  form: UseFormReturnType<Values>;
}) {
  const drafts = form.values.assertions;
  const onChange = (assertions: AssertionDraft[]) => form.setValues({ assertions } as Partial<Values>);
  return (
    <>
      {drafts.map((draft, position) => {
        const name = `Assertion ${position + 1}`;
        const edit = (change: Partial<AssertionDraft>) => onChange(drafts.with(position, { ...draft, ...change }));
        const hint = VALUES[draft.type];
        return (
          <Group key={draft.key} gap="xs" wrap="nowrap" align="flex-start">
            <NativeSelect
              aria-label={name}
              data={Object.keys(VALUES)}
              value={draft.type}
              onChange={({ target }) => edit({ type: target.value as Assertion["type"] })}
            />
            {hint && (
              <TextInput
                aria-label={`${name}'s value`}
                placeholder={hint}
                required={draft.type !== "contains_json"}
                flex={1}
                data-path={`assertions.${position}`}
                error={form.errors[`assertions.${position}`]}
                value={draft.value}
                onChange={({ target }) => edit({ value: target.value })}
              />
            )}
            <CloseButton mt={4} aria-label={`Remove ${name}`} onClick={() => onChange(drafts.toSpliced(position, 1))} />
          </Group>
        );
      })}
      <AddButton onClick={() => onChange([...drafts, draftOf({ type: "completed" })])}>Add an assertion</AddButton>
    </>
  );
}
