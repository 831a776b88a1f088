import {
  Autocomplete,
  type AutocompleteProps,
  NativeSelect,
  type NativeSelectProps,
  TagsInput,
  type TagsInputProps,
} from "@mantine/core";
import { Link } from "wouter";
import { useAll, useGet } from "../data.ts";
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

const PATHS = {
  datasets: "/v1/evals/datasets/{id}",
  suites: "/v1/evals/suites/{id}",
  templates: "/v1/templates/{id}",
} as const;

/** The name of an object of which only the id is at hand. Until it is known, the id stands in. */
export function useName(kind: keyof typeof PATHS, id: string): string {
  return useGet(PATHS[kind], { params: { id } }).data?.name ?? id;
}

export function NamedLink({ kind, id }: { kind: keyof typeof PATHS; id: string }) {
  return <Link href={`/${kind}/${id}`}>{useName(kind, id)}</Link>;
}
