import { CloseButton, Group, NativeSelect, TextInput } from "@mantine/core";
import type { UseFormReturnType } from "@mantine/form";
import { randomId } from "@mantine/hooks";
import type { Assertion } from "../../client/index.ts";
import { AddButton } from "../ui/buttons.tsx";
import { asText } from "../ui/format.ts";

/** What each type's value is, for those that take one. */
const VALUES: Record<Assertion["type"], string | null> = {
  completed: null,
  contains: "Text",
  not_contains: "Text",
  regex_match: "Pattern",
  json_valid: null,
  json_schema: "A JSON Schema",
  min_length: "Characters",
  max_length: "Characters",
  tool_called: "The tool's name",
  no_tool_call: null,
};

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
    if (!VALUES[type]) return { type };
    return { type, value: type.endsWith("_length") && /^\d+$/.test(value.trim()) ? Number(value) : value };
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
                required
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
