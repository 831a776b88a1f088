import type { NewSuite, Report, Suite, SuiteRun } from "./api.generated.ts";
import type { BodyOf, QueryOf } from "./route-types.ts";
import type { Routes } from "./routes.ts";
import { longPoll, type StartOptions, startingOnce, type WaitOptions } from "./waiting.ts";

type SuiteRunRequest = BodyOf<"post", "/v1/evals/suites/{id}/runs"> & { suite_id: string };
type ReportQuestion = Omit<QueryOf<"get", "/v1/evals/reports/{id}">, "format">;

export function suites(api: Routes) {
  return {
    create: (body: NewSuite): Promise<Suite> => api.post("/v1/evals/suites", { body }),

    get: (id: string): Promise<Suite> => api.get("/v1/evals/suites/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals/suites">) => api.list("/v1/evals/suites", { query }),
  };
}

/** A suite's run is an ordinary run too: its id works with `evals.gate`, `evals.samples` and `evals.evidence`. */
export function suiteRuns(api: Routes) {
  return {
    /** Starts a run of a suite, and does not wait for it. */
    create: ({ suite_id: id, ...body }: SuiteRunRequest, options: StartOptions = {}): Promise<SuiteRun> =>
      api.post("/v1/evals/suites/{id}/runs", { params: { id }, body, ...startingOnce(options) }),

    get: (id: string): Promise<SuiteRun> => api.get("/v1/evals/runs/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals/runs">) => api.list("/v1/evals/runs", { query }),

    /** Resolves when the run has ended in any way: look at its `status`. */
    wait: (id: string, options: WaitOptions<SuiteRun> = {}): Promise<SuiteRun> =>
      longPoll(
        (wait) => api.get("/v1/evals/runs/{id}", { params: { id }, query: { wait }, signal: options.signal }),
        ({ status }) => status === "running",
        options,
      ),
  };
}

export function reports(api: Routes) {
  return {
    /** Makes the report of a suite's completed run. */
    create: (runId: string): Promise<Report> => api.post("/v1/evals/runs/{id}/report", { params: { id: runId } }),

    get: (id: string, query?: ReportQuestion): Promise<Report> =>
      api.get("/v1/evals/reports/{id}", { params: { id }, query }),

    async pdf(id: string, query?: ReportQuestion): Promise<Uint8Array> {
      const request = { params: { id }, query: { ...query, format: "pdf" as const } };
      return new Uint8Array(await (await api.raw("get", "/v1/evals/reports/{id}", request)).arrayBuffer());
    },
  };
}
