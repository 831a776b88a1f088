import { Link } from "wouter";
import { useGet } from "../data/queries.ts";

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
