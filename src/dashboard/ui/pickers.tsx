import {
  Autocomplete,
  type AutocompleteProps,
  defaultOptionsFilter,
  NativeSelect,
  type NativeSelectProps,
  TagsInput,
  type TagsInputProps,
} from "@mantine/core";
import { Link } from "wouter";
import type { ItemOf } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useAll, useGet } from "../data.ts";
import { TRUST } from "../judges/calibration.ts";
import { useReportHref } from "../report/address.ts";
import { runTitle } from "../report/wording.ts";
import { useSession } from "../session/session.ts";
import { moment } from "./format.ts";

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
  const problem = error ? "The choices could not be loaded." : select.error;
  return <NativeSelect {...select} data={[{ value: "", label: none }, ...choicesOf(data)]} error={problem} />;
}

/** Two objects of one name are told apart by their sizes and dates. */
export function choicesOf(items: ItemOf<PickerProps["of"]>[]) {
  const namesakes = Map.groupBy(items, ({ name }) => name);
  return items.map((item) => {
    const isAmbiguous = namesakes.get(item.name)?.length !== 1;
    const details = [
      "trust" in item && TRUST[item.trust].label.toLowerCase(),
      isAmbiguous && "case_count" in item && counted(item.case_count, "case"),
      isAmbiguous && `${moment(item.created_at)}, …${item.id.slice(-4)}`,
    ].filter(Boolean);
    return { value: item.id, label: details.length > 0 ? `${item.name} (${details.join(", ")})` : item.name };
  });
}

function useModelNames(): string[] {
  return useAll("/v1/models", {}).data?.map(({ name }) => name) ?? [];
}

/** Takes any text, because `auto` and `openai/NAME` need no pin. */
export function ModelPicker({ others = [], ...props }: AutocompleteProps & { others?: string[] }) {
  const choices = [...new Set([...others, ...useModelNames()])];
  // A choice that is complete must not hide the rest.
  const filter: AutocompleteProps["filter"] = (input) =>
    choices.includes(input.search) ? input.options : (defaultOptionsFilter(input) as typeof input.options);
  return <Autocomplete {...props} data={choices} filter={filter} />;
}

export function ModelsPicker(props: TagsInputProps) {
  return <TagsInput {...props} data={useModelNames()} />;
}

/** Where each kind of object is read and shown, by the prefix of its id. */
const KINDS = {
  ds: ["/v1/evals/datasets/{id}", "/datasets/"],
  evs: ["/v1/evals/suites/{id}", "/suites/"],
  tpl: ["/v1/templates/{id}", "/templates/"],
  crt: ["/v1/criteria/{id}", "/judges/"],
  evr: ["/v1/evals/{id}", "/runs/"],
  apr: ["/v1/approvals/{id}", "/approvals/"],
  mon: ["/v1/monitors/{id}", "/monitors/"],
  prj: ["/v1/projects/{id}", null],
} as const;

const NAME_CACHE_MS = 60_000;

const kindOf = (id: string) => Object.entries(KINDS).find(([prefix]) => id.startsWith(`${prefix}_`))?.[1];

/** The name of an object of which only the id is at hand. The id stands in until it is known, or if it is gone. */
export function useName(id: string): string {
  const [path] = kindOf(id) ?? [];
  const request = useSession().can("evals:read") && path ? { params: { id } } : null;
  const { data } = useGet(path ?? KINDS.prj[0], request, { staleTime: NAME_CACHE_MS });
  if (!data) return id;
  if ("requester" in data)
    return `the request for ${data.promotion ? "a change of model or routing" : `version ${data.template_version}`}`;
  return "arms" in data ? `${runTitle(data)}, ${moment(data.created_at)}` : data.name;
}

/** A run's report opens over the page in view. */
export function NamedLink({ id }: { id: string }) {
  const name = useName(id);
  const reportHref = useReportHref();
  const [, page] = kindOf(id) ?? [];
  if (!page) return name;
  return <Link href={page === "/runs/" ? reportHref(id) : page + id}>{name}</Link>;
}
