import { Button, CloseButton, Group, NativeSelect, TextInput } from "@mantine/core";
import { randomId } from "@mantine/hooks";
import { PlusIcon } from "@primer/octicons-react";
import type { Assertion } from "../../client/index.ts";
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
}

export const draftOf = ({ type, value }: Assertion): AssertionDraft => ({
  key: randomId(),
  type,
  value: asText(value ?? ""),
});

export const assertionsOf = (drafts: AssertionDraft[]): Assertion[] =>
  drafts.map(({ type, value }) => (VALUES[type] ? { type, value } : { type }));

export function AssertionFields({
  drafts,
  onChange,
}: {
  drafts: AssertionDraft[];
  onChange(drafts: AssertionDraft[]): void;
}) {
  return (
    <>
      {drafts.map((draft, position) => {
        const name = `Assertion ${position + 1}`;
        const edit = (change: Partial<AssertionDraft>) => onChange(drafts.with(position, { ...draft, ...change }));
        const hint = VALUES[draft.type];
        return (
          <Group key={draft.key} gap="xs" wrap="nowrap">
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
                value={draft.value}
                onChange={({ target }) => edit({ value: target.value })}
              />
            )}
            <CloseButton aria-label={`Remove ${name}`} onClick={() => onChange(drafts.toSpliced(position, 1))} />
          </Group>
        );
      })}
      <Button
        variant="default"
        size="xs"
        mr="auto"
        leftSection={<PlusIcon size={14} />}
        onClick={() => onChange([...drafts, draftOf({ type: "completed" })])}
      >
        Add an assertion
      </Button>
    </>
  );
}
