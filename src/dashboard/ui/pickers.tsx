// Menus of the workspace's objects, for forms. Each takes what a form's `getInputProps` gives.
import {
  Autocomplete,
  type AutocompleteProps,
  NativeSelect,
  type NativeSelectProps,
  TagsInput,
  type TagsInputProps,
} from "@mantine/core";
import { useAll } from "../data/queries.ts";
import { useSession } from "../session/session.ts";

interface PickerProps extends NativeSelectProps {
  of: "/v1/evals/datasets" | "/v1/criteria" | "/v1/templates";
  /** Default: the project in view. */
  projectId?: string;
  /** What choosing nothing means. */
  none: string;
}

export function Picker({ of, projectId, none, ...select }: PickerProps) {
  const session = useSession();
  const { data = [], error } = useAll(of, { query: { project_id: projectId ?? session.projectId } });
  const choices = data.map((item) => ({
    value: item.id,
    label: "trust" in item ? `${item.name} (${item.trust.replace("_", " ")})` : item.name,
  }));
  return <NativeSelect {...select} data={[{ value: "", label: none }, ...choices]} error={error?.message} />;
}

function useModelNames(): string[] {
  return useAll("/v1/models", {}).data?.map(({ name }) => name) ?? [];
}

/** Takes any text, because `auto` and `openai/NAME` need no pin. */
export function ModelPicker(props: AutocompleteProps) {
  return <Autocomplete {...props} data={useModelNames()} />;
}

export function ModelsPicker(props: TagsInputProps) {
  return <TagsInput {...props} data={useModelNames()} />;
}
