import { useLocation } from "wouter";

/** A run's id at the end of any page's path opens its report over that page: `/runs/evr_…`, `/suites/evs_…/evr_…`. */
export function splitReportPath(location: string): { page: string; runId: string | undefined } {
  const [, page = location, runId] = /^(\/.+)\/(evr_\w+)$/.exec(location) ?? [];
  return { page, runId };
}

export function useReportHref(): (runId: string) => string {
  const { page } = splitReportPath(useLocation()[0]);
  return (runId) => `${page}/${runId}`;
}
